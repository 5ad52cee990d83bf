// What slow, paused, frozen and dead peers cost the others.
#include "peer/simulator/job.hpp"
#include "tests/cpp/group_helpers.hpp"

namespace gossip::simulation {
namespace {

constexpr std::size_t small = 4096;

void add_one_a_round(Job& job) {
  for (Job::Worker& worker : job.workers) worker.drift = 1;
}

TEST_CASE("peers of one speed miss no overlapped round", "[core]") {
  const std::uint32_t seed = GENERATE(seeds(8));
  CAPTURE(seed);
  Group group(config_for(seed), 4, small, seed);
  Job job(group, 200ms);
  for (Rank rank = 0; rank < 4; ++rank) job.workers[rank].work += rank * 1ms;
  group.run_for(3min);
  for (Rank rank = 0; rank < 4; ++rank) CHECK(group.counters(rank).swaps_missed == 0);
}

TEST_CASE("a peer ten times slower takes part, and costs the others under 10%", "[core]") {
  const std::uint32_t seed = GENERATE(seeds(16));
  const auto [mode, work] = GENERATE(table<Mode, Time>(
      {{Mode::overlapped, 100ms}, {Mode::overlapped, 400ms}, {Mode::blocking, 400ms}}));
  CAPTURE(seed, mode, work.count());
  Config config = config_for(seed);
  config.mode = mode;
  Group group(config, 4, small, seed);
  Job job(group, work);
  add_one_a_round(job);
  const Rank slow = seed % 4;
  job.workers[slow].work *= 10;
  group.run_for(1200 * work);
  for (Rank rank = 0; rank < 4; ++rank) {
    CAPTURE(rank);
    if (rank != slow) CHECK(job.workers[rank].rounds >= 1080);
    CHECK_THAT(group.trainer(rank).model[0], WithinRel(group.trainer(0).model[0], 0.03));
  }
  CHECK(group.counters(slow).swaps_completed >= job.workers[slow].rounds * 8 / 10);
}

TEST_CASE("F5: a peer back from a long pause takes the group's model and gives nothing", "[core]") {
  const std::uint32_t seed = GENERATE(seeds(16));
  const Time before_the_pause = GENERATE(Time(0s), Time(2s));
  CAPTURE(seed, before_the_pause.count());
  Group group(config_for(seed), 4, small, seed);
  Job job(group, 100ms);
  add_one_a_round(job);
  group.run_for(before_the_pause);
  group.trainer(1).frozen_until = group.now() + 1min;
  group.run_for(59s);
  const double before = group.trainer(0).model[0];
  group.run_for(3s);
  // Mixed in as an equal, it would set everyone back by about 140.
  for (Rank rank = 0; rank < 4; ++rank) CHECK(group.trainer(rank).model[0] > before + 20);
}

TEST_CASE("F5: what the others learn during a pause survives their finishing first", "[core]") {
  const std::uint32_t seed = GENERATE(seeds(16));
  CAPTURE(seed);
  Config config = config_for(seed);
  config.mode = static_cast<Mode>(seed / 8);
  Group group(config, 4, small, seed);
  Job job(group, 100ms);
  for (Job::Worker& worker : job.workers) worker.last_round = 200;
  for (const Rank rank : {0U, 1U, 2U}) job.workers[rank].drift = 1;
  group.run_for(2s);
  job.workers[3].pause = 2min;
  group.run_for(5min);
  require_one_model(group, {0, 1, 2, 3});
  CHECK(group.trainer(0).model[0] > 180);
}

TEST_CASE("F6: the peer that trains longest keeps its place through a new daemon", "[core]") {
  Group group({}, 3, small, 1);
  Job job(group, 100ms);
  add_one_a_round(job);
  for (Rank rank = 0; rank < 3; ++rank) job.workers[rank].last_round = rank < 2 ? 100 : 500;
  group.run_for(45s);
  job.resume(2);
  group.replace_daemon(2, 100ms);
  group.run_for(1min);
  CHECK_THAT(group.trainer(0).model[0], WithinAbs(501, 1));
}

TEST_CASE("a ring closes around trainers that run but take no steps", "[core]") {
  Group group({.topology = {TopologyKind::ring}}, 6, small, 1);
  Job job(group, 100ms);
  for (const Rank rank : {0U, 3U}) job.workers[rank].pause = 1h;
  group.run_for(10s);
  group.trainer(1).model[0] += 4;
  group.run_for(10s);
  for (const Rank rank : {1U, 2U, 4U, 5U}) {
    CHECK_THAT(group.trainer(rank).model[0], WithinAbs(1, 1e-6));
  }
}

TEST_CASE("a killed peer adds no wait, and a frozen one costs one patience, once", "[core]") {
  enum class Fate : std::uint8_t { killed_trainer, killed_host, frozen_trainer, frozen_host };
  const std::uint32_t seed = GENERATE(seeds(32));
  const Mode mode = GENERATE(Mode::overlapped, Mode::blocking);
  const Fate fate =
      GENERATE(Fate::killed_trainer, Fate::killed_host, Fate::frozen_trainer, Fate::frozen_host);
  CAPTURE(seed, mode, fate);
  Config config = config_for(seed);
  config.mode = mode;
  const auto waits_after = [&](bool fault) {
    Group group(config, 8, small, seed);
    Job job(group, 400ms);
    group.run_for(2s + (seed * 13ms));
    if (fault && fate == Fate::killed_trainer) group.kill_trainer(3);
    if (fault && fate == Fate::killed_host) group.kill_host(3);
    if (fault && fate == Fate::frozen_trainer) group.trainer(3).frozen_until = group.now() + 1h;
    if (fault && fate == Fate::frozen_host) group.freeze(3, 1h);
    group.run_for(20s);
    job.workers.erase(job.workers.begin() + 3);
    return std::ranges::max(job.workers, {}, &Job::Worker::waited).waited;
  };
  const Time cost = waits_after(true) - waits_after(false);
  CAPTURE(cost.count());
  // A blocking round also waits for the random delays of the network, which differ between runs.
  const Time noise = mode == Mode::blocking ? 400ms : 30ms;
  CHECK(cost <= (fate >= Fate::frozen_trainer ? config.patience : 0s) + noise);
}

TEST_CASE("a peer that only counted its rounds more slowly is not stale", "[core]") {
  const std::uint64_t pace = 100'000'000;
  CHECK_FALSE(core::is_stale({.absence = 2 * pace, .pace = pace}, {.pace = pace / 2}));
  CHECK(core::is_stale({.absence = 600 * pace, .pace = pace}, {.pace = pace}));
  CHECK_FALSE(
      core::is_stale({.absence = 600 * pace, .pace = pace}, {.absence = 500 * pace, .pace = pace}));
}

}  // namespace
}  // namespace gossip::simulation

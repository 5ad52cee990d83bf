#include "tests/cpp/catch.hpp"
#include "tests/cpp/simulated_group.hpp"

namespace gossip::simulation {
namespace {

using namespace std::chrono_literals;

/// Trains in overlapped mode. Between two rounds, each peer works for its own time and adds 1.
class Job {
 public:
  Job(Group& group, std::vector<Time> work)
      : work(std::move(work)),
        rounds(group.size()),
        group_(group),
        due_(group.size(), group.now()) {
    for (Rank rank = 0; rank < group.size(); ++rank) group.attach(rank, 0);
    group.settle();
  }

  void run_for(Time duration) {
    for (const Time end = group_.now() + duration; group_.now() < end; group_.run_for(1ms)) {
      for (Rank rank = 0; rank < group_.size(); ++rank) {
        if (due_[rank] <= group_.now()) reach_round(rank);
      }
    }
  }

  void pause(Rank rank, Time duration) { due_[rank] += duration; }

  std::vector<Time> work;
  std::vector<int> rounds;

 private:
  void reach_round(Rank rank) {
    Trainer& trainer = group_.trainer(rank);
    if (trainer.waits) {
      group_.call(rank, Hurry());
      return;
    }
    for (double& value : trainer.model) value += 1;
    group_.call(rank, trainer.begin_round(false));
    due_[rank] = group_.now() + work[rank];
    ++rounds[rank];
  }

  Group& group_;
  std::vector<Time> due_;
};

Config config_for(std::uint32_t seed) {
  return {.topology = {static_cast<TopologyKind>(seed % 4), seed}};
}

TEST_CASE("peers of one speed miss no overlapped round", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 4U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, 1, seed);
  Job job(group, {200ms, 201ms, 202ms, 203ms});
  job.run_for(3min);
  for (Rank rank = 0; rank < 4; ++rank) CHECK(group.counters(rank).swaps_missed == 0);
}

TEST_CASE("a peer ten times slower takes part, and costs the others under 10%", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 8U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, 1, seed);
  std::vector<Time> work(4, 100ms);
  const Rank slow = seed / 2;
  work[slow] = 1s;
  Job job(group, work);
  job.run_for(2min);
  for (Rank rank = 0; rank < 4; ++rank) {
    CAPTURE(rank);
    CHECK(job.rounds[rank] >= 0.9 * static_cast<double>(2min / work[rank]));
    CHECK_THAT(group.trainer(rank).model[0], WithinRel(group.trainer(0).model[0], 0.02));
  }
  CHECK(static_cast<double>(group.counters(slow).swaps_completed) >= 0.8 * job.rounds[slow]);
}

TEST_CASE("a peer back from a long pause takes the group's model and gives nothing", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 16U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, 1, seed);
  Job job(group, std::vector<Time>(4, 100ms));
  job.run_for(2s);
  job.pause(1, 1min);
  job.run_for(59s);
  const double before = group.trainer(0).model[0];
  job.run_for(3s);
  // Mixed in as an equal, it would set everyone back by about 140.
  for (Rank rank = 0; rank < 4; ++rank) CHECK(group.trainer(rank).model[0] > before + 20);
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

#include "tests/cpp/group_helpers.hpp"

namespace gossip::simulation {
namespace {

TEST_CASE("peers that start in any order adopt the lowest rank's model", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 40U));
  CAPTURE(seed);
  Group group(config_for(seed), 1 + (seed % 7), shards(1 + (seed % 11)), seed);
  for (Rank turn = 0; turn < group.size(); ++turn) {
    const Rank rank = (turn + seed) % group.size();
    group.attach(rank, 100 + (rank * 50));
    group.run_for(seed % 3 == 0 ? Time(1min) : Time(100us));
  }
  group.settle();
  require_one_model(group, alive_in(group));
  CHECK(group.trainer(0).model.back() == 100 + (seed % 11));
}

TEST_CASE("without faults, rounds are exactly the topology's, at anyone's pace", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 64U));
  CAPTURE(seed);
  const Config config = config_for(seed);
  Group group(config, 2 + (seed % 9), shards(seed % 5 == 0 ? 40 : 3), seed);
  start_apart(group);
  const Ranks all = alive_in(group);
  std::vector<double> expected;
  for (const Rank rank : all) expected.push_back(group.trainer(rank).model.back());
  constexpr int rounds = 9;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const std::vector<double> before = expected;
    for (const Rank rank : all) {
      for (const auto& [other, weight] : neighbours(config.topology, all, rank, round)) {
        expected[rank] += weight * (before[other] - before[rank]);
      }
    }
  }
  run_rounds(group, all, rounds);
  for (const Rank rank : all) {
    REQUIRE_THAT(group.trainer(rank).model.back(), WithinAbs(expected[rank], 1e-12));
    REQUIRE(group.counters(rank).dropped_messages + group.counters(rank).swaps_missed == 0);
  }
}

TEST_CASE("more neighbours than inbox slots still get their turn", "[core]") {
  Group group({.topology = {TopologyKind::complete}, .same_host = SameHost::tcp}, inbox_slots + 3,
              shards(2), 1);
  start_apart(group);
  const double mean = mean_of(group, alive_in(group));
  average(group, alive_in(group));
  for (const Rank rank : alive_in(group))
    REQUIRE_THAT(group.trainer(rank).model.back(), WithinRel(mean, 1e-12));
}

TEST_CASE("a silent neighbour costs one patience, once, and is taken back", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 20U));
  CAPTURE(seed);
  Group group(config_for(seed), 2, shards(3), seed);
  start_apart(group);
  if (seed % 3 == 0) group.freeze(1, 10s);  // Otherwise only its trainer is busy elsewhere.

  const Time begun = group.now();
  average(group, {0});
  // The patience with a silent daemon may have begun before our round did.
  CHECK(group.now() - begun >= (seed % 3 == 0 ? 1400ms : 2000ms));
  for (int round = 0; round < 20; ++round) average(group, {0});
  CHECK(group.now() - begun < 2500ms);
  CHECK(group.trainer(0).round.missed == Ranks{1});

  group.run_for(10s);
  group.average(1);
  group.run_for(100ms);
  average(group, {0});
  CHECK(group.trainer(0).round.mixed_with == Ranks{1});
  CHECK(group.trainer(1).round.round == 21);
}

TEST_CASE("patience limits time without progress, not the length of a round", "[core]") {
  Group group({.same_host = SameHost::tcp}, 2, shards(40), 1);
  start_apart(group);
  group.wires.shard_time = 1500ms;
  const Time begun = group.now();
  average(group, {0, 1});
  CHECK(group.now() - begun > 60s);
  CHECK(group.trainer(0).times_mixed == std::vector(40, 1));
  require_one_model(group, {0, 1});
}

TEST_CASE("a round that is cut short resumes with the shards that it starved", "[core]") {
  Group group({.same_host = SameHost::tcp}, 2, shards(12), 1);
  start_apart(group);
  group.wires.shard_time = 1s;
  std::vector<int> times_mixed(12);
  for (int round = 0; round < 3; ++round) {
    group.average(0);
    group.average(1);
    group.run_for(4500ms);
    group.call(0, Cancel());
    group.settle();
    CHECK(group.trainer(0).round.missed == Ranks{1});
    std::ranges::transform(times_mixed, group.trainer(0).times_mixed, times_mixed.begin(),
                           std::plus());
    group.run_for(20s);
  }
  CHECK(times_mixed == std::vector(12, 1));
}

TEST_CASE("the graph closes around a peer that dies, and nobody waits for it", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 64U));
  CAPTURE(seed);
  Group group(config_for(seed), 4 + (seed % 3), shards(5), seed);
  start_apart(group);
  for (const Rank rank : alive_in(group)) group.average(rank);
  group.run_for(Time(seed * 50us));
  const Time death = group.now();
  seed % 3 == 0 ? group.kill_host(1) : group.kill_trainer(1);
  group.settle();
  const Ranks survivors = alive_in(group);
  group.run_for(50ms);
  const double mean = mean_of(group, survivors);
  run_rounds(group, survivors, 60);
  CHECK(group.now() - death < 2s + 60 * 30ms);
  for (const Rank rank : survivors)
    REQUIRE_THAT(group.trainer(rank).model.back(), WithinAbs(mean, 1e-3));
}

TEST_CASE("a meeting gives the survivors one model, whenever a peer dies or freezes", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 600U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  Group group(config_for(seed), 3 + (seed % 4), shards(1 + (random() % 9)), seed);
  start_apart(group);
  const Ranks all = alive_in(group);
  const auto victim = static_cast<Rank>(random() % group.size());
  Ranks survivors = all;
  std::erase(survivors, victim);
  const double with_victim = mean_of(group, all);
  const double without_victim = mean_of(group, survivors);

  for (const Rank rank : all)
    group.meet(rank, seed % 5 < 3 ? Phase::consensus : Phase::finish);
  group.run_for(Time(random() % 60'000'000));
  switch (random() % 3) {
    case 0: group.kill_host(victim); break;
    case 1: group.kill_trainer(victim); break;
    default: group.freeze(victim, 1h);
  }
  group.settle();
  require_one_model(group, survivors);
  CHECK_THAT(mean_of(group, survivors),
             WithinAbs(with_victim, 1e-12) || WithinAbs(without_victim, 1e-12));
}

TEST_CASE("peers with uneven step counts neither wait for each other nor lose the mean", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 64U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, shards(3), seed);
  start_apart(group);
  const Ranks all = alive_in(group);
  const double mean = mean_of(group, all);
  const Time begun = group.now();
  for (const Phase phase : {Phase::consensus, Phase::consensus, Phase::finish}) {
    for (Ranks training = all; !training.empty(); training.erase(training.begin())) {
      run_rounds(group, training, 2);
      group.meet(training.front(), phase);
    }
    group.settle();
    require_one_model(group, all);
    REQUIRE_THAT(mean_of(group, all), WithinAbs(mean, 1e-12));
  }
  CHECK(group.now() - begun < 2s);
}

TEST_CASE("a cancelled meeting names whom it waited for, and can be held later", "[core]") {
  Group group({}, 3, shards(2), 1);
  start_apart(group);
  group.meet(0, Phase::consensus);
  group.meet(1, Phase::consensus);
  group.run_for(1min);
  group.call(0, Cancel());
  group.run_for(1s);
  CHECK(std::exchange(group.trainer(0).failure, {}) == "rank 2 at host:3 (still training)");
  group.meet(0, Phase::consensus);
  group.meet(2, Phase::consensus);
  group.settle();
  require_one_model(group, {0, 1, 2});
}

TEST_CASE("a restarted peer copies a trained model, from a second donor if need be", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 100U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, shards(20), seed);
  start_apart(group);
  for (const Rank rank : alive_in(group)) group.meet(rank, Phase::consensus);
  group.settle();
  run_rounds(group, alive_in(group), 3);
  group.kill_host(2);
  group.run_for(Time(seed % 4 * 1ms));
  group.start_daemon(2);
  group.attach(2, -1000);
  group.run_for(Time(seed * 200us));
  group.kill_host(seed % 2 == 0 ? 3 : 0);
  group.settle();
  require_one_model(group, alive_in(group));

  group.run_for(50ms);
  run_rounds(group, alive_in(group), 20);
  CHECK(group.counters(2).swaps_completed > 0);
}

TEST_CASE("a broken connection or a new daemon leaves nobody out of a meeting", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 200U));
  CAPTURE(seed);
  Group group(config_for(seed), 3, shards(4), seed);
  start_apart(group);
  const Ranks all = alive_in(group);
  const double mean = mean_of(group, all);
  if (seed % 5 == 0) group.replace_daemon(0, 500ms);
  group.settle();
  for (const Rank rank : all) group.meet(rank, Phase::finish);
  group.run_for(Time(seed * 100us));
  if (seed % 5 != 0) group.reset_link(seed % 3, (seed + 1) % 3);
  group.settle();
  require_one_model(group, all);
  CHECK_THAT(mean_of(group, all), WithinAbs(mean, 1e-12));
}

TEST_CASE("a peer that leaves during start-up is waited for by all, and named", "[core]") {
  Group group({}, 3, shards(2), 1);
  group.attach(0, 0);
  group.attach(2, 2);
  group.run_for(1s);
  group.kill_trainer(2);
  group.run_for(1s);
  group.attach(1, 1);
  group.run_for(1min);
  group.call(0, Cancel());
  group.run_for(1s);
  CHECK(group.trainer(0).failure == "rank 2 at host:3 (no trainer yet)");
  group.attach(0, 0);
  group.attach(2, 2);
  group.settle();
  require_one_model(group, {0, 1, 2});
}

TEST_CASE("ranks that finished in an earlier group are not in a later one's graph", "[core]") {
  Group group({}, 4, shards(1), 1);
  start_apart(group);
  run_rounds(group, alive_in(group), 10);
  for (const Rank rank : alive_in(group)) group.meet(rank, Phase::finish);
  group.settle();
  for (const Rank rank : {2U, 3U}) {
    group.call(rank, Retire());
    group.kill_trainer(rank);
  }
  for (const Rank rank : {0U, 1U}) group.attach(rank, rank);
  group.settle();
  for (int round = 0; round < 4; ++round) {
    average(group, {0, 1});
    CHECK(group.trainer(0).round.mixed_with == Ranks{1});
  }
}

TEST_CASE("resuming at a shard that is slow to be published starves nothing", "[core]") {
  Group group({.same_host = SameHost::tcp}, 2, shards(12), 1);
  start_apart(group);
  group.wires.shard_time = 1s;
  group.average(0);
  group.average(1);
  group.run_for(8500ms);
  group.call(0, Cancel());
  group.call(1, Cancel());
  group.run_for(20s);
  group.wires.shard_time = {};

  for (const Rank rank : {0U, 1U}) {
    group.trainer(rank).begin_round();
    group.call(rank, BeginRound{0, true});
  }
  for (std::uint32_t count = 1; count <= 12; ++count) {
    group.run_for(1s);
    for (const Rank rank : {0U, 1U}) group.call(rank, Published{count});
  }
  group.settle();
  CHECK(group.trainer(0).times_mixed == std::vector(12, 1));
}

TEST_CASE("every peer hears of a mismatch, in any order of starting", "[core]") {
  const std::uint32_t seed = GENERATE(range(0U, 60U));
  CAPTURE(seed);
  Group group(config_for(seed), 4, shards(2), seed);
  for (Rank turn = 0; turn < group.size(); ++turn) {
    const Rank rank = (turn + seed) % group.size();
    group.attach(rank, 0, shards(rank == 2 ? 1 : 0));
    group.run_for(seed % 3 == 0 ? Time(1s) : Time(100us));
  }
  group.settle();
  for (const Rank rank : alive_in(group)) {
    CHECK_THAT(group.trainer(rank).failure, CONTAINS("float32[786432] on rank 2"));
  }
}

}  // namespace
}  // namespace gossip::simulation

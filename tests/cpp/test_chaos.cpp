// Whole jobs under seeded faults.
#include "peer/simulator/trial.hpp"
#include "tests/cpp/group_helpers.hpp"

namespace gossip::simulation {
namespace {

Findings chaos(std::uint32_t seed) {
  Config config = config_for(seed);
  config.mode = static_cast<Mode>(seed / 8 % 2);
  return run_trial(config, {.peers = 2 + (seed % 7),
                            .seed = seed,
                            .rounds = 80,
                            .churn = seed % 3 == 0 ? 0.3 : 0,
                            .chaos = true,
                            .model_bytes = seed % 5 == 0 ? shards(2) + 64 : 4096});
}

TEST_CASE("every promise holds under chaos, and the models agree after it", "[chaos]") {
  const std::uint32_t seed = GENERATE(seeds(500));
  CAPTURE(seed);
  CHECK(chaos(seed).rounds_to_agree.has_value());
}

TEST_CASE("a seed decides the whole run", "[chaos]") {
  CHECK(chaos(11).distance == chaos(11).distance);
  CHECK(chaos(11).distance != chaos(11 + (16 * 7 * 3 * 5)).distance);
}

TEST_CASE("a peer's traffic does not grow with the group", "[chaos][long]") {
  const auto traffic = [](Rank peers, double churn) {
    return run_trial({.same_host = SameHost::tcp}, {.peers = peers, .churn = churn})
        .membership_bytes_a_second;
  };
  CHECK(traffic(128, 0) < 1.25 * traffic(16, 0));
  CHECK(traffic(128, 0.1) < 2 * traffic(16, 0.1));
}

}  // namespace
}  // namespace gossip::simulation

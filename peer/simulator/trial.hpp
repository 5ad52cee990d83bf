#pragma once

#include <map>

#include "peer/core/events.hpp"
#include "topology/config.hpp"

namespace gossip::simulation {

/// A group starts, and trains while things go wrong. Then the faults and the training end, and
/// rounds go on until the models agree. Last, all finish.
struct Scenario {
  Rank peers = 0;
  std::uint64_t seed = 1;
  std::uint32_t rounds = 100;
  std::uint32_t step_milliseconds = 50;
  double churn = 0.1;
  double loss = 0;
  bool chaos = false;
  std::size_t model_bytes = 32 << 10;
};

struct Findings {
  std::map<std::string, int> faults;

  // While things went wrong:
  double share_of_swaps_completed = 0;
  double share_of_time_waited = 0;
  core::Time longest_wait{};
  double distance = 0;  ///< Of the models from their mean, in units of what one round's work adds.
  double membership_bytes_a_second = 0;  ///< Sent by one peer.
  double all_bytes_a_second = 0;

  /// From then until no model was further than a millionth of that unit from the mean.
  std::optional<std::uint32_t> rounds_to_agree;
  std::uint32_t rounds_allowed = 0;
};

/// Throws a std::logic_error that names the promise, if one is broken.
Findings run_trial(Config config, const Scenario& scenario);

}  // namespace gossip::simulation

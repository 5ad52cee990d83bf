#pragma once

#include <gossip/gossip.hpp>
#include <map>
#include <set>

#include "peer/client/settings.hpp"

namespace gossip::client {

/// Tells the trainer's user who is missing from its rounds, without a line for every round.
class Absences {
 public:
  explicit Absences(const Settings& settings) : settings_(settings) {}

  void note(const Report& round);

 private:
  const Settings& settings_;
  std::set<Rank> missing_;  ///< Those that we have said are.
  std::map<Rank, Clock::time_point> quiet_until_;
  std::uint64_t rounds_alone_ = 0;
  Clock::time_point last_warning_;
};

}  // namespace gossip::client

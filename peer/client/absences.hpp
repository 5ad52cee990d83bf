#pragma once

#include <gossip/gossip.hpp>
#include <map>
#include <set>

#include "peer/client/settings.hpp"
#include "proto/local_messages.hpp"

namespace gossip::client {

/// Tells the trainer's user who is missing from its rounds, without a line for every round.
class Absences {
 public:
  explicit Absences(const Settings& settings) : settings_(settings) {}

  void note(const RoundEnded& round);
  /// Throws if there have long been fewer peers than `min_peers`.
  void require_company() const;

 private:
  const Settings& settings_;
  std::set<Rank> missing_;  ///< Those that we have said are.
  std::map<Rank, Clock::time_point> quiet_until_;
  std::uint64_t rounds_alone_ = 0;
  Clock::time_point alone_since_;
  Clock::time_point last_warning_;
  bool others_finish_ = false;
  Rank present_ = 0;
  std::optional<Clock::time_point> too_few_since_;
};

}  // namespace gossip::client

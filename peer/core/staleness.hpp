#pragma once

#include <algorithm>
#include <utility>

#include "peer/core/events.hpp"

// A model is stale when the group has trained on for long without it. Mixed in as an equal, it
// would pull the others back, so its owner takes their model instead and gives nothing.

namespace gossip::core {

inline constexpr std::uint64_t stale_rounds = 16;

/// Keeps track of how regularly our own trainer has come to its rounds.
class Attendance {
 public:
  /// For a trainer that has the group's model now, and will go on with this round.
  Attendance(Time now, std::uint64_t next_round) : previous_(now), next_(next_round) {}

  /// Returns the time since the previous round began.
  Time begin_round(Time now) {
    const Time interval = now - std::exchange(previous_, now);
    pace_ = interval - std::exchange(waited_, {});
    longest_pause_ = std::max(longest_pause_, pace_);
    return interval;
  }

  void end_round(Time waited) { waited_ = waited; }

  /// Called for each number that a round takes.
  void take_number(std::uint64_t round) {
    skipped_ += round - next_;
    next_ = round + 1;
  }

  [[nodiscard]] std::uint64_t rounds_behind(std::uint64_t round) const { return round - next_; }

  /// The round that our model has come to, as opposed to those that we have only heard of.
  [[nodiscard]] std::uint64_t trained_until() const { return next_ - skipped_; }

  /// We have mixed with a neighbour that was there all along.
  void caught_up() {
    skipped_ = 0;
    longest_pause_ = {};
  }

  [[nodiscard]] Standing standing() const {
    const auto count = [](Time time) { return static_cast<std::uint64_t>(time.count()); };
    return {.absence = skipped_ > stale_rounds ? count(longest_pause_) : 0, .pace = count(pace_)};
  }

 private:
  Time previous_;
  std::uint64_t next_;
  std::uint64_t skipped_ = 0;
  Time longest_pause_{};
  Time pace_{};
  Time waited_{};
};

/// Skipped rounds alone do not tell: when a partition heals, the side that counted more slowly
/// skips many, and has trained all the while. Both peers of a swap come to the same answer.
constexpr bool is_stale(const Standing& peer, const Standing& neighbour) {
  return neighbour.absence == 0 && peer.absence / stale_rounds > neighbour.pace;
}

}  // namespace gossip::core

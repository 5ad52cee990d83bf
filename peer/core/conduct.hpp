#pragma once

#include "peer/core/staleness.hpp"

namespace gossip::core {

/// How often a daemon probes a peer, and repeats what may have been lost.
inline constexpr Time period = std::chrono::milliseconds(500);

/// A daemon's judgement of its own trainer. It judges, and not the neighbours, because only it can
/// tell a trainer that is busy elsewhere from one that waits for somebody else.
class Conduct {
 public:
  Conduct(std::chrono::milliseconds patience, Time now) : patience_(patience), last_sign_(now) {}

  [[nodiscard]] Condition condition() const {
    if (pulses_missed_ * period >= silence_limit(patience_)) return Condition::frozen;
    return condition_;
  }

  /// The trainer has just spoken, or waits for us.
  void on_sign(Time now) { last_sign_ = now; }
  void on_pulse() { pulses_missed_ = 0; }
  void on_period() { ++pulses_missed_; }

  /// Whether it has fallen out of step and is still elsewhere.
  [[nodiscard]] bool is_out(Time now) const {
    return condition() != Condition::steady && is_silent(now);
  }

  /// A neighbour has given up on a round that lies this far ahead of ours.
  void on_missed(Time now, std::uint64_t rounds_ahead) {
    if (!is_silent(now)) return;
    worsen(rounds_ahead > stale_rounds ? Condition::away : Condition::late);
  }

  void on_round() { condition_ = std::min(condition_, Condition::late); }

  void on_swap(const Standing& own, const Standing& theirs) {
    constexpr std::uint64_t jitter = Time(std::chrono::milliseconds(20)).count();
    if (condition_ == Condition::late && own.pace <= theirs.pace + (theirs.pace / 4) + jitter) {
      condition_ = Condition::steady;
    }
  }

  void worsen(Condition condition) { condition_ = std::max(condition_, condition); }
  void become(Condition condition) { condition_ = condition; }

 private:
  [[nodiscard]] bool is_silent(Time now) const { return now - last_sign_ >= patience_ / 2; }

  std::chrono::milliseconds patience_;
  Condition condition_ = Condition::steady;
  Time last_sign_;
  std::uint32_t pulses_missed_ = 0;
};

}  // namespace gossip::core

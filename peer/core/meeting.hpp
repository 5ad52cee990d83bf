#pragma once

#include "peer/core/attempt.hpp"

namespace gossip::core {

/// A start, a consensus or a finish: waits for the peers that should come, then makes attempts
/// until one gives all that are still alive the same result.
///
/// Nobody leads. A peer whose attempt fails raises its ballot, and the others follow the highest
/// ballot that they see. A peer concludes only when every attendee holds the result or is dead, so
/// none can leave while another still needs it for a new attempt.
class Meeting {
 public:
  Meeting(State& state, Phase phase);

  Exchange* exchange() { return attempt_ ? attempt_->exchange() : nullptr; }
  [[nodiscard]] bool has_result() const { return attempt_ && attempt_->has_result(); }

  /// Returns true once the meeting has concluded and the trainer has been told.
  bool advance();
  /// Gives up the current attempt.
  void abandon();

  /// The peers that hold things up.
  [[nodiscard]] std::vector<Rank> awaited();

 private:
  [[nodiscard]] bool attends(const Member& member) const;
  [[nodiscard]] bool expected(const Member& member) const;
  [[nodiscard]] std::vector<Rank> attendees() const;
  [[nodiscard]] std::vector<Rank> still_to_come() const;
  [[nodiscard]] std::vector<Rank> without_result() const;
  [[nodiscard]] std::uint64_t highest_ballot(const std::vector<Rank>& ranks) const;
  [[nodiscard]] bool attempt_is_doomed() const;
  void conclude(const Attempt& attempt);

  State& state_;
  Phase phase_;
  std::optional<Attempt> attempt_;
};

}  // namespace gossip::core

#pragma once

#include <set>

#include "peer/core/attempt.hpp"
#include "peer/core/call.hpp"

namespace gossip::core {

/// A donor hands over its step count just before any consensus that it calls at that step. The
/// joiner's loop begins after that call, so nobody must wait for it there.
void excuse_from_consensus(State& state);

/// A start, a consensus or a finish: waits for the peers that should come, then makes attempts
/// until one gives all that are still alive the same result.
///
/// Nobody leads. A peer whose attempt fails raises its ballot, and the others follow the highest
/// ballot that they see. A peer concludes only when every attendee holds the result or is dead, so
/// none can leave while another still needs it for a new attempt.
class Meeting final : public Call {
 public:
  Meeting(State& state, Phase phase);

  Exchange* exchange() override { return attempt_ ? attempt_->exchange() : nullptr; }
  [[nodiscard]] bool has_result() const { return attempt_ && attempt_->has_result(); }

  /// Whether this is a start, and not the trainer's first.
  [[nodiscard]] bool starts_again() const { return starts_again_; }

  std::optional<Phase> advance() override;
  Phase cancel() override;
  /// Gives up the current attempt.
  void abandon();

  /// Whether enough are here for a start. Two groups with different models must not both have it.
  [[nodiscard]] bool has_quorum() const;

  std::vector<Rank> awaited() override;

 private:
  [[nodiscard]] bool attends(const Member& member) const;
  [[nodiscard]] bool is_on_its_way(const Member& member) const;
  [[nodiscard]] std::vector<Rank> attendees() const;
  [[nodiscard]] std::vector<Rank> still_to_come() const;
  [[nodiscard]] std::vector<Rank> still_to_start() const;
  [[nodiscard]] std::uint64_t latest_consensus() const;
  [[nodiscard]] std::vector<Rank> without_result() const;
  [[nodiscard]] std::uint64_t highest_ballot(const std::vector<Rank>& ranks) const;
  [[nodiscard]] bool attempt_is_doomed() const;
  void note_holders();
  void conclude(const Attempt& attempt);

  State& state_;
  Phase phase_;
  bool starts_again_;
  std::optional<Attempt> attempt_;
  std::uint64_t number_ = 0;  ///< Of the latest consensus among its attendees, as it began.
  std::set<Rank> holders_;    ///< Those that have said that they hold its result.
};

}  // namespace gossip::core

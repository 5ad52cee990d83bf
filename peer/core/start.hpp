#pragma once

#include "peer/core/meeting.hpp"

namespace gossip::core {

/// Gets a new trainer the group's model: from a meeting if the group is starting, or as a copy from
/// one peer, the donor, if it trains already. Fails if a peer has different tensors.
class Start {
 public:
  enum class Outcome : std::uint8_t { pending, started, failed };

  explicit Start(State& state) : state_(state), meeting_(state, Phase::start) {}

  Exchange* exchange() { return copy_ ? &*copy_ : meeting_.exchange(); }

  /// Once this returns anything but `pending`, the trainer has been told.
  Outcome advance();
  void abandon();

  [[nodiscard]] std::vector<Rank> awaited();

 private:
  Outcome judge_strangers(const std::vector<Rank>& strangers);
  Outcome copy_from_one_of(const std::vector<Rank>& donors);

  State& state_;
  Meeting meeting_;
  std::optional<Exchange> copy_;
  std::size_t copies_tried_ = 0;
};

}  // namespace gossip::core

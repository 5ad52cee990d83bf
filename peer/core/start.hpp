#pragma once

#include "peer/core/copy.hpp"
#include "peer/core/meeting.hpp"

namespace gossip::core {

/// Gets a new trainer the group's model: from a meeting if the group is starting, or as a copy if
/// it trains already. Fails if a peer has different tensors, or if the group has finished.
///
/// Trainers that have loaded a checkpoint start again: they wait for the others that train, and do
/// not copy them.
class Start final : public Call {
 public:
  explicit Start(State& state) : state_(state), meeting_(state, Phase::start), copy_(state) {}

  std::optional<Phase> advance() override;
  Phase cancel() override;
  Exchange* exchange() override { return copy_.donor() ? copy_.exchange() : meeting_.exchange(); }
  std::vector<Rank> awaited() override {
    return copy_.donor() ? copy_.awaited() : meeting_.awaited();
  }
  void on_handover(Rank from, const Handover& handover) override {
    copy_.on_handover(from, handover);
  }
  void on_period() override { copy_.on_period(); }
  bool hurry() override;

 private:
  [[nodiscard]] std::vector<Rank> better_starters() const;
  std::optional<Phase> copy_from(const std::vector<Rank>& donors, bool they_train);
  std::optional<Phase> judge_strangers(const std::vector<Rank>& strangers);
  std::optional<Phase> fail(Failure failure, std::string reason);

  State& state_;
  Meeting meeting_;
  Copy copy_;
};

}  // namespace gossip::core

#pragma once

#include "peer/core/exchange.hpp"

namespace gossip::core {

/// The peers that train, and are in the best condition among those.
std::vector<Rank> best_donors(const State& state);

/// Of the healthy peers that wait in finish, the one that has trained longest.
std::optional<Rank> latest_finisher(const State& state);
/// Whether our model is stale beside that peer's. No round will put that right, as it has no more.
bool is_left_behind(const State& state);

/// Gets our trainer the step count, the extra state and the model of one other peer, the donor. If
/// that fails it begins again with another.
class Copy {
 public:
  explicit Copy(State& state) : state_(state) {}

  Exchange* exchange() { return exchange_ ? &*exchange_ : nullptr; }
  [[nodiscard]] std::optional<Rank> donor() const { return donor_; }
  [[nodiscard]] std::vector<Rank> awaited() const {
    return donor_ ? std::vector{*donor_} : std::vector<Rank>();
  }

  void on_handover(Rank from, const Handover& handover);
  void on_period();

  /// Returns what the donor handed over once the trainer has been told that all of it has come.
  std::optional<Handover> advance(const std::vector<Rank>& donors);
  void abandon();

 private:
  [[nodiscard]] bool is_hopeless(Rank donor, const std::vector<Rank>& donors) const;
  void fetch(Rank donor, Purpose purpose, ShardRange shards);

  State& state_;
  std::size_t tries_ = 0;
  std::optional<Rank> donor_;
  Enquiry enquiry_;
  Handover handover_;
  std::optional<Exchange> exchange_;  ///< From the handover on.
};

}  // namespace gossip::core

#pragma once

#include "peer/core/exchange.hpp"

namespace gossip::core {

/// The other side of a Copy. The model comes straight from the snapshot, so all that our trainer
/// has to do is save its extra state once.
class Donor {
 public:
  explicit Donor(State& state) : state_(state) {}

  void on_enquiry(Rank from, const Enquiry& enquiry);
  void on_parcel(const Parcel& parcel);
  /// Opens the exchange if it is the next part of this peer's copy.
  void on_offer(Rank from, ExchangeId id);
  Exchange* exchange_with(Rank peer);

  void advance();
  void nudge(Time since);
  void forget(Rank peer);
  /// For when our snapshot is no longer worth copying.
  void forget_all();

 private:
  struct Recipient {
    Enquiry enquiry;
    bool needs_parcel = false;
    bool needs_frozen = false;
    std::optional<Exchange> exchange;
  };

  [[nodiscard]] bool may_copy(Rank peer) const;
  [[nodiscard]] bool parcel_suits(const Recipient& recipient) const;
  void hand_over(Rank to, const Recipient& recipient);

  State& state_;
  std::map<Rank, Recipient> recipients_;
  std::optional<Parcel> parcel_;
};

}  // namespace gossip::core

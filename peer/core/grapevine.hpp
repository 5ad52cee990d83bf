#pragma once

#include <bit>
#include <deque>

#include "peer/core/state.hpp"

namespace gossip::core {

/// Chooses the rumours that ride on pings and acks. Their number is fixed, whatever the size of the
/// group: the freshest go first, and any room that is left goes round all the members, which in
/// time repairs whatever was missed.
class Grapevine {
 public:
  explicit Grapevine(const State& state) : state_(state), turn_(state.self) {}

  void spread(Rank subject) {
    constexpr std::size_t most_fresh = 64;
    std::erase_if(fresh_, [&](const Item& item) { return item.subject == subject; });
    fresh_.push_front({subject, 2 * static_cast<int>(std::bit_width(state_.members.size()))});
    if (fresh_.size() > most_fresh) fresh_.pop_back();
  }

  /// It has what we know of the listener too, so that it can put that right.
  Gossip compose(Occasion occasion, Rank listener, bool with_rumours) {
    constexpr std::size_t rumours = 3;
    Gossip gossip{occasion, {state_.rumour_about(state_.self), state_.rumour_about(listener)}};
    if (!with_rumours) return gossip;
    const std::size_t fresh = std::min(rumours - 1, fresh_.size());
    for (std::size_t count = 0; count < rumours; ++count) {
      const Rank subject = count < fresh ? next_fresh() : next_in_turn();
      if (state_.exists(subject)) gossip.rumours.push_back(state_.rumour_about(subject));
    }
    return gossip;
  }

 private:
  struct Item {
    Rank subject;
    int tellings_left;
  };

  Rank next_fresh() {
    const Item item = fresh_.front();
    fresh_.pop_front();
    if (item.tellings_left > 1) fresh_.push_back({item.subject, item.tellings_left - 1});
    return item.subject;
  }

  Rank next_in_turn() { return turn_ = (turn_ + 1) % static_cast<Rank>(state_.members.size()); }

  const State& state_;
  std::deque<Item> fresh_;
  Rank turn_;
};

}  // namespace gossip::core

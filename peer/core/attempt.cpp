#include "peer/core/attempt.hpp"

#include <algorithm>

#include "base/hash.hpp"

namespace gossip::core {
namespace {

std::uint64_t token_for(const Status& status, const std::vector<Rank>& attendees) {
  Digest digest;
  digest.add(status.ballot).add(static_cast<std::uint64_t>(status.phase));
  for (const Rank rank : attendees) digest.add(rank);
  return digest.value();
}

}  // namespace

Attempt::Attempt(State& state, std::vector<Rank> attendees)
    : state_(state), attendees_(std::move(attendees)), token_(token_for(state.status, attendees_)) {
  for (const Rank peer : attendees_) {
    first_round_ = std::max(first_round_, state_.members[peer].status.next_round);
  }
  const auto terms = std::ranges::count_if(
      attendees_, [&](Rank peer) { return peer != state_.self && contributes(peer); });
  state_.inbox.deliver({});
  state_.tell(
      Convened{share_of(state_.self), static_cast<std::uint32_t>(terms), contributes(state_.self)});
}

ShardRange Attempt::share_of(Rank peer) const {
  const auto place =
      static_cast<std::size_t>(std::ranges::lower_bound(attendees_, peer) - attendees_.begin());
  const auto boundary = [&](std::size_t index) {
    return static_cast<std::uint32_t>(index * state_.map.shards.size() / attendees_.size());
  };
  return {boundary(place), boundary(place + 1) - boundary(place)};
}

bool Attempt::contributes(Rank peer) const {
  return state_.status.phase != Phase::start || peer == attendees_.front();
}

Exchange& Attempt::open(Purpose purpose) {
  const auto flow = [&](Rank from, Rank to) {
    if (purpose == Purpose::gather) return share_of(from);
    return contributes(from) ? share_of(to) : ShardRange();
  };
  Exchange::Legs legs;
  for (const Rank peer : attendees_) {
    const Leg leg{.send = flow(state_.self, peer), .receive = flow(peer, state_.self)};
    if (peer != state_.self && leg.open()) legs.emplace(peer, leg);
  }
  return exchange_.emplace(state_, ExchangeId{purpose, token_}, std::move(legs));
}

void Attempt::advance() {
  if (!exchange_ && !state_.inbox.idle()) return;  // The trainer is still taking its snapshot.
  state_.published = state_.map.all().count;
  const auto finishes = [](Exchange& exchange) {
    exchange.advance();
    return !exchange.failed() && exchange.open_legs().empty();
  };
  Exchange& current = exchange_ ? *exchange_ : open(Purpose::reduce);
  if (!finishes(current)) return;
  has_result_ = current.id().purpose == Purpose::gather || finishes(open(Purpose::gather));
}

}  // namespace gossip::core

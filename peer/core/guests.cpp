#include "peer/core/guests.hpp"

#include <fmt/format.h>

namespace gossip::core {
namespace {

std::optional<Address> parsed(const std::string& text) try {
  return Address::parse(text);
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

void seat(State& state, Rank rank, const Address& address) {
  if (rank >= state.members.size()) {
    state.members.resize(rank + 1);
    state.config.peers.resize(rank + 1);
  }
  state.members[rank] = {};
  state.config.peers[rank] = address;
  state.severed.push_back(rank);
  state.effects.emplace_back(Dial{rank, address});
  state.log(Severity::info, fmt::format("{} joins the group as rank {}", address.text(), rank));
}

Welcome welcome_from(const State& state) {
  Welcome welcome{.settings = state.config.shared_settings()};
  for (Rank rank = 0; rank < state.members.size(); ++rank) {
    (rank < state.listed ? welcome.listed : welcome.guests)
        .push_back(state.exists(rank) ? state.config.peers[rank].text() : "");
  }
  return welcome;
}

}  // namespace

void on_application(State& state, const Envelope& envelope, const Application& application) {
  const std::optional<Address> address = parsed(application.address);
  const std::vector<Address>& peers = state.config.peers;
  const auto rank = static_cast<Rank>(std::ranges::find(peers, address) - peers.begin());
  if (envelope.job != state.config.job || !address || rank == state.self || rank >= max_peers) {
    ++state.counters.dropped_messages;
    return;
  }
  if (rank < peers.size()) {
    state.effects.emplace_back(Dial{rank, *address});
    state.effects.emplace_back(Send{rank, {}, welcome_from(state)});
    return;
  }
  const Rank lowest =
      state.us_and([](const Member& member) { return member.reachable() && !member.via; }).front();
  if (lowest == state.self) {
    seat(state, rank, *address);
  } else {
    state.effects.emplace_back(Forward{lowest});
  }
}

void welcome_back(State& state, Rank rank) {
  if (rank >= state.listed) state.effects.emplace_back(Send{rank, {}, welcome_from(state)});
}

// The two sides of a partition can give away the same rank. All then prefer the same one of the two
// guests, and the other is left on its own.
bool seat_guest(State& state, const Rumour& rumour, bool first_hand) {
  const std::optional<Address> address = parsed(rumour.address);
  if (!address || rumour.rank >= max_peers) return false;
  if (state.exists(rumour.rank)) {
    const Address& holder = state.config.peers[rumour.rank];
    if (holder == *address) return true;
    if (!first_hand || (state.members[rumour.rank].reachable() && holder < *address)) return false;
  }
  seat(state, rumour.rank, *address);
  return true;
}

}  // namespace gossip::core

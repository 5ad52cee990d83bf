#include "peer/core/addresses.hpp"

#include <fmt/format.h>

namespace gossip::core {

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

std::optional<Address> parse_address(const std::string& text) try {
  return Address::parse(text);
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

void introduce_others(State& state, Rank newcomer) {
  if (!state.config.learns_addresses() || state.self != 0) return;
  Gossip gossip{Occasion::news, {state.rumour_about(state.self)}};
  for (const Rank rank : state.others([](const Member&) { return true; })) {
    const Address& address = state.config.peers[rank];
    if (!address.empty()) gossip.rumours.push_back({.rank = rank, .address = address.text()});
  }
  state.effects.emplace_back(Send{newcomer, {}, std::move(gossip)});
}

bool learn_address(State& state, const Rumour& rumour, bool first_hand) {
  std::optional<Address> address = parse_address(rumour.address);
  if (!address || rumour.rank == 0 || rumour.rank == state.self) return true;
  // Peers on the host of rank 0 may know it only as "localhost".
  if (address->is_loopback()) address->host = state.config.peers.front().host;
  const Address& known = state.config.peers[rumour.rank];
  if (known == *address) return true;
  const Member& member = state.members[rumour.rank];
  const bool has_moved =
      first_hand && (!member.reachable() || rumour.status.incarnation > member.status.incarnation);
  if (!known.empty() && !has_moved) return !first_hand;
  seat(state, rumour.rank, *address);
  return true;
}

}  // namespace gossip::core

#include "peer/core/exchange.hpp"

#include <algorithm>

namespace gossip::core {
namespace {

/// Shards in flight on one leg: enough for 1 Gbit/s with a round trip of 130 ms.
constexpr std::uint32_t window = 16;

/// How far one leg of a reduction may run ahead of the slowest, since each shard in between holds
/// a wide running mean in the trainer.
constexpr std::uint32_t reduce_window = 4;

/// The longest stretch from `position` that does not wrap around.
ShardRange stretch(ShardRange range, std::uint32_t start, std::uint32_t position,
                   std::uint32_t count) {
  const std::uint32_t offset = (start + position) % range.count;
  return {range.first + offset, std::min(count, range.count - offset)};
}

bool is_weight(double value) { return value >= 0 && value <= 1; }

}  // namespace

Exchange::Exchange(State& state, ExchangeId id, Legs legs)
    : state_(state),
      id_(id),
      serial_(++state.exchanges_begun),
      standing_(state.attendance.standing()),
      legs_(std::move(legs)) {
  for (auto& [peer, leg] : legs_) {
    Member& member = state_.members[peer];
    leg.last_progress = state_.now;
    // A loan can overtake the news of the trainer that it comes from.
    if (member.borrowed.segment == member.status.segment) leg.in.segment = member.borrowed.segment;
    leg.in.news = leg.receive.count > 0;
    if (leg.in.news && leg.in.segment != 0 &&
        !std::exchange(member.borrowed.shared_with_trainer, true)) {
      state_.effects.emplace_back(ShareBorrowed{peer});
    }
    const auto offer = state_.offers.find(peer);
    if (offer != state_.offers.end() && offer->second.exchange == id_) {
      on_request(peer, offer->second);
      state_.offers.erase(offer);
    }
  }
}

std::vector<Rank> Exchange::open_legs() const {
  std::vector<Rank> peers;
  for (const auto& [peer, leg] : legs_) {
    if (leg.open()) peers.push_back(peer);
  }
  return peers;
}

bool Exchange::has_open_leg(ExchangeId id, Rank peer) const {
  return id == id_ && legs_.contains(peer) && legs_.at(peer).open();
}

bool Exchange::failed() const {
  return std::ranges::any_of(legs_, [](const auto& entry) { return entry.second.dropped; });
}

void Exchange::on_request(Rank from, const Request& request) {
  Leg& leg = legs_.at(from);
  if (!is_weight(request.weight) || request.start >= leg.send.count ||
      request.credit > leg.send.count || request.taken > leg.out.sent) {
    ++state_.counters.dropped_messages;
    return;
  }
  if (!leg.joined() || request.taken > leg.out.taken) leg.last_progress = state_.now;
  leg.join(state_.now);
  leg.standing = request.standing;
  // Peers whose views of the group differ may disagree. The smaller weight is safe for both.
  leg.weight = std::min(leg.weight, request.weight);
  leg.out.start = request.start;
  leg.out.in_place = request.segment == state_.status.segment;
  leg.out.allowed = std::max(leg.out.allowed, request.credit);
  leg.out.taken = std::max(leg.out.taken, request.taken);
  // It wants to read the memory of a trainer that we no longer have.
  if (request.segment != 0 && !leg.out.in_place) decline(from, 0);
}

void Exchange::on_shards(Rank from, const Shards& shards, std::size_t payload_bytes) {
  Leg& leg = legs_.at(from);
  const bool in_place = leg.in.segment != 0;
  const bool expected = is_weight(shards.weight) && shards.position == leg.in.arrived &&
                        shards.count > 0 && shards.count <= leg.in.granted - leg.in.arrived;
  const ShardRange range =
      expected ? stretch(leg.receive, leg.in.start, shards.position, in_place ? shards.count : 1)
               : ShardRange();
  if (!expected || range.count != shards.count ||
      payload_bytes != (in_place ? 0 : state_.map.shards[range.first].bytes)) {
    ++state_.counters.dropped_messages;
    return;
  }
  leg.join(state_.now);
  leg.last_progress = state_.now;
  leg.weight = std::min(leg.weight, shards.weight);
  leg.in.arrived += range.count;

  std::optional<std::uint32_t> slot;
  if (!in_place) {
    slot = state_.inbox.occupy();
    state_.effects.emplace_back(Store{slot_offset(state_.map.bytes, *slot)});
  }
  state_.inbox.deliver({serial_, from, range.count, slot});
  state_.tell(Arrived{id_.purpose, from, range, weight_to_apply(leg), slot});
}

double Exchange::weight_to_apply(const Leg& leg) const {
  if (is_stale(leg.standing, standing_)) return 0;
  return is_stale(standing_, leg.standing) ? 1.0 / static_cast<double>(legs_.size()) : leg.weight;
}

void Exchange::on_taken(const Inbox::Delivery& delivery) {
  if (delivery.exchange != serial_) return;
  Leg& leg = legs_.at(delivery.from);
  leg.in.taken += delivery.shards;
  leg.in.news = true;
  leg.last_progress = state_.now;
}

void Exchange::advance() {
  grant_credit();
  for (auto& [peer, leg] : legs_) {
    if (leg.dropped) continue;
    if (std::exchange(leg.in.news, false)) {
      state_.send(peer, Request{id_, leg.weight, leg.in.start, leg.in.granted, leg.in.taken,
                                leg.in.segment, standing_});
    }
    send_shards(peer, leg);
  }
}

std::uint32_t Exchange::credit_limit() const {
  std::uint32_t limit = std::numeric_limits<std::uint32_t>::max();
  if (id_.purpose != Purpose::reduce) return limit;
  for (const auto& [peer, leg] : legs_) {
    if (leg.in.taken < leg.receive.count) limit = std::min(limit, leg.in.taken + reduce_window);
  }
  return limit;
}

// A leg's share of the inbox is capped, so that a silent neighbour cannot keep slots from the rest.
std::uint32_t Exchange::credit_for(const Leg& leg) const {
  if (leg.in.segment != 0) return leg.receive.count;
  const bool present = leg.joined() || id_.purpose != Purpose::round;
  const auto share = static_cast<std::uint32_t>(inbox_slots / legs_.size());
  return std::min(leg.receive.count, leg.in.taken + std::clamp(share, present ? 1U : 0U, window));
}

// Slots go one at a time to the leg that is furthest behind.
void Exchange::grant_credit() {
  const std::uint32_t limit = credit_limit();
  while (true) {
    Leg* next = nullptr;
    for (auto& [peer, leg] : legs_) {
      const std::uint32_t wanted = std::min(limit, credit_for(leg));
      if (leg.dropped || leg.in.granted >= wanted) continue;
      if (leg.in.segment != 0) {
        leg.in.granted = wanted;
        leg.in.news = true;
      } else if (next == nullptr || leg.in.granted < next->in.granted) {
        next = &leg;
      }
    }
    if (next == nullptr || !state_.inbox.can_promise()) return;
    state_.inbox.promise();
    ++next->in.granted;
    next->in.news = true;
  }
}

void Exchange::send_shards(Rank peer, Leg& leg) {
  // A joiner can use any snapshot, and the buffer always holds one.
  const std::uint32_t ready = id_.purpose == Purpose::join ? leg.send.end() : state_.published;
  while (leg.out.sent < leg.out.allowed) {
    // Even in place a window at a time, so that acknowledgements show progress through a big model.
    const std::uint32_t most =
        leg.out.in_place ? std::min(window, leg.out.allowed - leg.out.sent) : 1;
    const ShardRange next = stretch(leg.send, leg.out.start, leg.out.sent, most);
    if (next.first >= ready) return;
    const std::uint32_t count = std::min(next.count, ready - next.first);
    Send send{peer, Shards{id_, leg.weight, leg.out.sent, count}};
    if (!leg.out.in_place) send.payload = state_.map.shards[next.first];
    state_.effects.emplace_back(std::move(send));
    leg.out.sent += count;
    leg.last_progress = state_.now;
  }
}

void Exchange::decline(Rank peer, std::uint64_t current_round) {
  if (has_open_leg(id_, peer)) state_.send(peer, Decline{id_, current_round});
  drop(peer);
}

void Exchange::decline_all(std::uint64_t current_round) {
  for (const Rank peer : open_legs()) decline(peer, current_round);
}

void Exchange::drop(Rank peer) {
  if (!has_open_leg(id_, peer)) return;
  Leg& leg = legs_.at(peer);
  leg.dropped = true;
  if (leg.in.segment == 0) state_.inbox.withdraw(leg.in.granted - leg.in.arrived);
}

}  // namespace gossip::core

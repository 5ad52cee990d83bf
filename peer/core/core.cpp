#include "peer/core/core.hpp"

#include "base/overloaded.hpp"

namespace gossip::core {

std::vector<Effect> Core::handle(Time now, const Event& event) {
  state_.now = now;
  std::visit([&](const auto& each) { on(each); }, event);
  advance();
  return std::exchange(state_.effects, {});
}

Time Core::deadline() const {
  return std::min({next_notice_, next_ping_, round_ ? round_->deadline() : never});
}

void Core::on(const FromPeer& event) {
  const Rank from = event.envelope.from;
  if (!roster_.admits(event.envelope)) {
    ++state_.counters.dropped_messages;
    return;
  }
  if (roster_.on_heard(from, event.envelope.incarnation)) forget(from);
  std::visit(Overloaded{[&](const Status& status) {
                          if (roster_.on_status(from, status)) forget(from);
                        },
                        [&](const Tensors& tensors) { roster_.on_tensors(from, tensors); },
                        [&](const Request& request) { on_request(from, request); },
                        [&](const Decline& decline) { on_decline(from, decline); },
                        [&](const Shards& shards) {
                          Exchange* exchange = exchange_with(from, shards.exchange);
                          if (exchange) exchange->on_shards(from, shards, event.payload_bytes);
                        }},
             event.envelope.message);
}

void Core::on(const LinkChanged& event) {
  if (roster_.on_link(event.rank, event.up)) forget(event.rank);
}

void Core::on_request(Rank from, const Request& request) {
  const bool is_offer = request.taken == 0;
  if (is_offer && request.exchange.purpose == Purpose::join &&
      exchange_with(from, request.exchange) == nullptr && trains_on(state_.status.phase) &&
      state_.phase_of(state_.members[from]) == Phase::start) {
    donations_.erase(from);
    donations_.try_emplace(from, state_, request.exchange,
                           Exchange::Legs{{from, {.send = state_.map.all()}}});
  }
  if (Exchange* exchange = exchange_with(from, request.exchange)) {
    exchange->on_request(from, request);
  } else if (is_offer) {
    state_.offers.insert_or_assign(from, request);
  }
}

void Core::on_decline(Rank from, const Decline& decline) {
  if (state_.offers.contains(from) && state_.offers.at(from).exchange == decline.exchange) {
    state_.offers.erase(from);
  }
  Exchange* exchange = exchange_with(from, decline.exchange);
  if (exchange != nullptr) exchange->drop(from);
  if (decline.exchange.purpose != Purpose::round || !trains_on(state_.status.phase)) return;

  // A peer that is level with us does not lag. Without this, two could skip each other for ever.
  if (decline.exchange.number + 1 >= state_.status.next_round) state_.members[from].lagging = false;
  state_.status.next_round = std::max(state_.status.next_round, decline.current_round);
  if (exchange != nullptr && round_ && decline.current_round > round_->number()) {
    round_->fall_behind();
  }
}

void Core::on(const TrainerCame& event) {
  state_.layout = event.attach.layout;
  state_.map = ShardMap(state_.layout);
  state_.inbox = Inbox();
  state_.attendance = Attendance();
  state_.concluded.reset();
  state_.status.layout_digest = digest_of(state_.layout);
  state_.status.segment = event.segment;
  state_.status.next_round = 0;
  state_.status.phase = event.attach.resuming ? Phase::training : Phase::start;
  // The loans go out before the status, and the layouts after it.
  roster_.lend_to_all();
  if (event.attach.resuming) {
    state_.announce();
    roster_.doubt_everyone();
    state_.tell(Met());
  } else {
    start_.emplace(state_);
  }
  roster_.on_attach();
}

void Core::on(const TrainerLeft& /*event*/) {
  if (state_.status.segment != 0) enter(Phase::absent);
}

void Core::on(const Command& command) {
  std::visit(
      Overloaded{[&](const BeginRound& begin) {
                   if (!ready_for_call()) return;
                   state_.published = begin.published;
                   round_.emplace(state_, begin.urgent);
                 },
                 [&](const Meet& meet) {
                   if (ready_for_call()) meeting_.emplace(state_, meet.phase);
                 },
                 [&](const Published& published) {
                   if (round_) round_->publish(published.count);
                 },
                 [&](const Hurry&) {
                   if (round_) round_->hurry();
                 },
                 [&](const Taken& taken) { on_taken(taken); }, [&](const Cancel&) { cancel(); },
                 [&](const Retire&) { enter(Phase::retired); },
                 [&](const Lend& lend) { roster_.on_lend(lend); },
                 [&](const Attach&) { ++state_.counters.dropped_messages; }},
      command);
}

bool Core::ready_for_call() {
  const bool ready = state_.status.phase == Phase::training && !round_;
  if (!ready) state_.tell(Failed{Failure::refused, "the daemon did not expect this call now"});
  return ready;
}

void Core::on_taken(const Taken& taken) {
  for (std::uint32_t count = 0; count < taken.count && !state_.inbox.idle(); ++count) {
    const Inbox::Delivery delivery = state_.inbox.take_oldest();
    if (Exchange* exchange = own_exchange()) exchange->on_taken(delivery);
  }
}

void Core::cancel() {
  if (round_) round_->cancel();
  if (!start_ && !meeting_) return;
  state_.tell(Failed{Failure::cancelled, awaited()});
  if (meeting_) meeting_->abandon();
  enter(meeting_ ? Phase::training : Phase::absent);
}

void Core::advance() {
  keep_trainer_informed();
  if (start_) {
    const Start::Outcome outcome = start_->advance();
    if (outcome == Start::Outcome::started) enter(Phase::training);
    if (outcome == Start::Outcome::failed) enter(Phase::absent);
  } else if (meeting_ && meeting_->advance()) {
    enter(state_.status.phase == Phase::finish ? Phase::absent : Phase::training);
  } else if (round_ && round_->advance()) {
    round_.reset();
  }
  advance_donations();
  decline_stale_offers();
  if (!trainer_waits()) next_notice_ = next_ping_ = never;
}

void Core::advance_donations() {
  for (auto& [joiner, donation] : donations_) donation.advance();
  std::erase_if(donations_, [](const auto& entry) { return entry.second.open_legs().empty(); });
}

void Core::decline_stale_offers() {
  if (state_.status.phase != Phase::training) return;
  std::erase_if(state_.offers, [&](const auto& entry) {
    const ExchangeId offered = entry.second.exchange;
    if (offered.purpose != Purpose::round || offered.number >= state_.status.next_round)
      return false;
    const std::uint64_t current = round_ ? round_->number() : state_.status.next_round;
    Member& member = state_.members[entry.first];
    // If we counted it in that round, it only saw a different graph, and is still in step.
    const bool behind = member.lagging || !member.counted.contains(offered.number);
    if (behind) member.promised_round = current;
    state_.send(entry.first, Decline{offered, behind ? current : 0});
    return true;
  });
}

void Core::keep_trainer_informed() {
  if (!trainer_waits()) return;
  const auto due = [&](Time& next, Time interval) {
    const bool fires = next <= state_.now;
    if (fires || next == never) next = state_.now + interval;
    return fires;
  };
  if (due(next_notice_, waiting_interval)) state_.tell(Waiting{awaited()});
  if (!round_ && due(next_ping_, Roster::ping_interval)) roster_.ping();
}

void Core::enter(Phase phase) {
  start_.reset();
  meeting_.reset();
  if (phase != Phase::training) {
    round_.reset();
    donations_.clear();
    state_.status.segment = 0;
  }
  state_.status.phase = phase;
  state_.announce();
}

void Core::forget(Rank peer) {
  state_.offers.erase(peer);
  donations_.erase(peer);
  // It may be only our own connection that broke, so the peer may not know.
  if (Exchange* exchange = own_exchange()) exchange->decline(peer, 0);
}

Exchange* Core::own_exchange() {
  if (round_) return &round_->exchange();
  if (start_) return start_->exchange();
  return meeting_ ? meeting_->exchange() : nullptr;
}

Exchange* Core::exchange_with(Rank peer, ExchangeId id) {
  const auto donation = donations_.find(peer);
  for (Exchange* each :
       {own_exchange(), donation == donations_.end() ? nullptr : &donation->second}) {
    if (each != nullptr && each->has_open_leg(id, peer)) return each;
  }
  return nullptr;
}

bool Core::trainer_waits() const { return start_ || meeting_ || (round_ && round_->urgent()); }

std::string Core::awaited() {
  if (start_) return roster_.describe(start_->awaited());
  if (meeting_) return roster_.describe(meeting_->awaited());
  return round_ ? roster_.describe(round_->exchange().open_legs()) : "";
}

}  // namespace gossip::core

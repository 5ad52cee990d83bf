#include "peer/core/start.hpp"

namespace gossip::core {

Start::Outcome Start::advance() {
  // Attendees that conclude before us must not be mistaken for a group that trains already.
  if (!meeting_.has_result()) {
    const std::vector<Rank> donors =
        state_.others([&](const Member& member) { return trains_on(state_.phase_of(member)); });
    if (!donors.empty()) return copy_from_one_of(donors);
    if (copy_) abandon();

    const std::vector<Rank> strangers = state_.others([&](const Member& member) {
      return member.difference || (member.has_trainer() && member.status.phase != Phase::finish &&
                                   member.status.layout_digest != state_.status.layout_digest);
    });
    if (!strangers.empty()) return judge_strangers(strangers);
  }
  return meeting_.advance() ? Outcome::started : Outcome::pending;
}

// We stay until everyone has come, so that each of them gets this error and none waits for us.
Start::Outcome Start::judge_strangers(const std::vector<Rank>& strangers) {
  const bool everyone_came = state_
                                 .others([](const Member& member) {
                                   return !member.came && member.status.phase != Phase::retired;
                                 })
                                 .empty();
  for (const Rank rank : strangers) {
    const Member& stranger = state_.members[rank];
    if (stranger.difference && (trains_on(stranger.status.phase) || everyone_came)) {
      state_.tell(Failed{Failure::mismatch, *stranger.difference});
      return Outcome::failed;
    }
  }
  return Outcome::pending;
}

Start::Outcome Start::copy_from_one_of(const std::vector<Rank>& donors) {
  if (copy_) {
    const auto& [donor, leg] = *copy_->legs().begin();
    if (leg.complete()) {
      copy_->advance();
      state_.status.next_round = state_.members[donor].status.next_round;
      state_.tell(Met{.contributors = {donor}});
      return Outcome::started;
    }
    const bool stalled =
        state_.inbox.idle() && state_.now - leg.last_progress >= state_.config.patience;
    if (leg.dropped || stalled || !std::ranges::binary_search(donors, donor)) abandon();
  }
  if (!copy_) {
    abandon();
    const Rank donor = donors[(state_.self + copies_tried_++) % donors.size()];
    copy_.emplace(state_, ExchangeId{Purpose::join, state_.exchanges_begun},
                  Exchange::Legs{{donor, {.receive = state_.map.all()}}});
  }
  copy_->advance();
  return Outcome::pending;
}

void Start::abandon() {
  meeting_.abandon();
  if (copy_) copy_->decline_all(0);
  copy_.reset();
}

std::vector<Rank> Start::awaited() { return copy_ ? copy_->open_legs() : meeting_.awaited(); }

}  // namespace gossip::core

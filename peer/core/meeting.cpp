#include "peer/core/meeting.hpp"

#include <algorithm>

namespace gossip::core {

Meeting::Meeting(State& state, Phase phase) : state_(state), phase_(phase) {
  state_.status.phase = phase;
  ++state_.status.ballot;
  state_.announce();
}

bool Meeting::attends(const Member& member) const { return state_.phase_of(member) == phase_; }

bool Meeting::expected(const Member& member) const {
  if (phase_ == Phase::start) return !attends(member) && member.status.phase != Phase::retired;
  const Phase phase = state_.phase_of(member);
  return member.in_doubt(state_.now) || phase == Phase::training ||
         (phase == Phase::consensus && phase_ == Phase::finish);
}

std::vector<Rank> Meeting::attendees() const {
  return state_.us_and([&](const Member& member) { return attends(member); });
}

std::vector<Rank> Meeting::still_to_come() const {
  return state_.others([&](const Member& member) { return expected(member); });
}

std::vector<Rank> Meeting::without_result() const {
  std::vector<Rank> ranks = attempt_ ? attempt_->attendees() : std::vector<Rank>();
  std::erase_if(ranks, [&](Rank rank) {
    const Member& member = state_.members[rank];
    return rank == state_.self || !(member.has_trainer() || member.in_doubt(state_.now)) ||
           member.status.holds == state_.status.holds;
  });
  return ranks;
}

std::uint64_t Meeting::highest_ballot(const std::vector<Rank>& ranks) const {
  std::uint64_t highest = state_.status.ballot;
  for (const Rank rank : ranks) highest = std::max(highest, state_.members[rank].status.ballot);
  return highest;
}

bool Meeting::attempt_is_doomed() const {
  if (!attempt_) return false;
  if (attempt_->has_result()) {
    std::vector<Rank> pending = without_result();
    std::erase_if(pending, [&](Rank rank) { return state_.members[rank].in_doubt(state_.now); });
    return highest_ballot(pending) > state_.status.ballot ||
           !std::ranges::all_of(pending, [&](Rank rank) { return attends(state_.members[rank]); });
  }
  return attempt_->failed() || attempt_->attendees() != attendees() || !still_to_come().empty() ||
         highest_ballot(attempt_->attendees()) > state_.status.ballot;
}

void Meeting::abandon() {
  if (Exchange* open = exchange()) open->decline_all(0);
  if (has_result()) state_.status.holds = 0;
  attempt_.reset();
}

bool Meeting::advance() {
  const Status before = state_.status;
  if (attempt_is_doomed()) {
    abandon();
    ++state_.status.ballot;
  }
  if (!attempt_) {
    state_.status.ballot = highest_ballot(attendees());
    if (state_.status.ballot != before.ballot) state_.announce();
    if (!still_to_come().empty()) return false;
    attempt_.emplace(state_, attendees());
  }
  Attempt& attempt = *attempt_;
  attempt.advance();
  if (!attempt.has_result()) return false;
  state_.status.holds = attempt.token();
  if (state_.status.holds != before.holds) state_.announce();
  if (!without_result().empty()) return false;
  conclude(attempt);
  return true;
}

void Meeting::conclude(const Attempt& attempt) {
  Met met;
  for (Rank rank = 0; rank < state_.members.size(); ++rank) {
    Member& member = state_.members[rank];
    if (std::ranges::binary_search(attempt.attendees(), rank)) {
      member.lagging = false;
      (attempt.contributes(rank) ? met.contributors : met.passengers).push_back(rank);
    } else {
      met.missing.push_back(rank);
    }
  }
  state_.status.next_round = std::max(state_.status.next_round, attempt.first_round());
  state_.attendance = Attendance();
  state_.concluded = state_.status;
  state_.tell(std::move(met));
}

std::vector<Rank> Meeting::awaited() {
  if (has_result()) return without_result();
  return exchange() != nullptr ? exchange()->open_legs() : still_to_come();
}

}  // namespace gossip::core

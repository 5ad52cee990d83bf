#include "peer/core/start.hpp"

#include "base/phrases.hpp"

namespace gossip::core {

std::optional<Phase> Start::advance() {
  // Attendees that conclude before us must not be mistaken for a group that trains already.
  if (meeting_.has_result()) return meeting_.advance();
  if (const auto donors = best_donors(state_); !donors.empty() && !meeting_.starts_again()) {
    return copy_from(donors, true);
  }
  if (const auto donors = better_starters(); !donors.empty()) return copy_from(donors, false);
  copy_.abandon();
  if (meeting_.starts_again()) return meeting_.advance();

  const std::vector<Rank> done = state_.others([](const Member& member) {
    return member.status.phase == Phase::retired && member.status.finished;
  });
  if (!done.empty() && !state_.status.finished) {
    return fail(Failure::alone, fmt::format("rank {} has come too late: {} finished without it",
                                            state_.self, name_ranks(done)));
  }

  std::vector<Rank> strangers = state_.others([&](const Member& member) {
    return member.has_trainer() && member.status.phase != Phase::finish &&
           member.status.layout_digest != state_.status.layout_digest;
  });
  for (const auto& [rank, difference] : state_.differences) strangers.push_back(rank);
  return strangers.empty() ? meeting_.advance() : judge_strangers(strangers);
}

// The group starts from the model of the lowest rank among those with the most steps.
std::vector<Rank> Start::better_starters() const {
  const auto starts = [&](const Member& member) { return state_.phase_of(member) == Phase::start; };
  const Rank source = std::ranges::max(
      state_.us_and(starts), {}, [&](Rank rank) { return state_.status_of(rank).position.steps; });
  const Position& wanted = state_.status_of(source).position;
  if (wanted.starts_like(state_.position)) return {};
  return state_.others([&](const Member& member) {
    return starts(member) && wanted.starts_like(member.status.position);
  });
}

std::optional<Phase> Start::copy_from(const std::vector<Rank>& donors, bool they_train) {
  meeting_.abandon();
  const std::optional<Rank> donor = copy_.donor();
  const std::optional<Handover> handover = copy_.advance(donors);
  if (!handover) return std::nullopt;
  state_.position = handover->position;
  if (!they_train) {
    state_.announce();
    return std::nullopt;
  }
  state_.next_round = handover->next_round;
  state_.joined_from = donor;
  state_.joined_at_steps = state_.position.steps;
  state_.conduct.become(Condition::away);  // Its first steps may take long, and hold up nobody.
  state_.conclude();
  return Phase::training;
}

// We stay until everyone has come, so that each of them gets this error and none waits for us.
std::optional<Phase> Start::judge_strangers(const std::vector<Rank>& strangers) {
  const std::vector<Rank> missing = state_.others([&](const Member& member) {
    const bool being_dialled = member.status.segment != 0 && member.in_doubt(state_.now);
    return (!member.came || being_dialled) && member.status.phase != Phase::retired;
  });
  const bool everyone_came = missing.empty() || missing.front() >= state_.listed;
  for (const Rank rank : strangers) {
    if (state_.differences.contains(rank) && (trains_on(state_.members[rank].status.phase) ||
                                              everyone_came || state_.status.impatient)) {
      return fail(Failure::mismatch, state_.differences.at(rank));
    }
  }
  return std::nullopt;
}

std::optional<Phase> Start::fail(Failure failure, std::string reason) {
  state_.tell(Failed{failure, std::move(reason)});
  return cancel();
}

bool Start::hurry() {
  if (state_.differences.empty() && (copy_.donor() || !meeting_.has_quorum())) return false;
  state_.status.impatient = true;
  state_.announce();
  return true;
}

Phase Start::cancel() {
  meeting_.abandon();
  copy_.abandon();
  return meeting_.starts_again() ? Phase::training : Phase::absent;
}

}  // namespace gossip::core

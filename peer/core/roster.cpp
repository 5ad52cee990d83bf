#include "peer/core/roster.hpp"

#include <fmt/format.h>

#include "base/phrases.hpp"

namespace gossip::core {

namespace {

/// Long enough for a live peer to be dialled again.
constexpr Time benefit_of_doubt = std::chrono::seconds(2);

}  // namespace

bool Roster::admits(const Envelope& envelope) {
  if (envelope.from >= state_.members.size() || envelope.from == state_.self) return false;
  Member& member = state_.members[envelope.from];
  if (envelope.fingerprint == state_.fingerprint) {
    return envelope.incarnation != member.former_incarnation;
  }
  if (member.objection.empty()) {
    member.objection =
        envelope.job != state_.config.job
            ? fmt::format(R"(belongs to job "{:.128}", not "{}")", envelope.job, state_.config.job)
            : "has a topology file with other peers, topology, every or mode";
    state_.log(Severity::warning, fmt::format("refusing a daemon that calls itself rank {}: it {}",
                                              envelope.from, member.objection));
  }
  return false;
}

bool Roster::on_heard(Rank from, std::uint64_t incarnation) {
  Member& member = state_.members[from];
  member.unanswered_pings = 0;
  member.silent = false;
  if (member.incarnation == incarnation) return false;
  member.former_incarnation = std::exchange(member.incarnation, incarnation);
  member.objection.clear();
  return replace_status(from, {});
}

bool Roster::on_status(Rank from, const Status& status) {
  const Member& member = state_.members[from];
  if (status.serial <= member.status.serial) return false;
  const bool replaced = replace_status(from, status);
  const bool connected = status.occasion == Occasion::connected;
  if (connected) lend_to(from);
  if (status.occasion != Occasion::news) state_.send_status(from, Occasion::news);
  compare_layouts(from);
  return replaced || connected;
}

bool Roster::replace_status(Rank rank, const Status& status) {
  Member& member = state_.members[rank];
  const std::uint64_t former_segment = std::exchange(member.status, status).segment;
  if (former_segment == status.segment || former_segment == 0) return false;
  member.counted = {};
  member.lagging = false;
  member.told_layout = false;
  member.resume_at = 0;
  // Loans come by another road, so we may hold the next trainer's memory already.
  if (member.borrowed.segment == former_segment) {
    member.borrowed = {};
    state_.effects.emplace_back(ReturnBorrowed{rank});
    state_.tell(Borrow{rank});
  }
  return true;
}

bool Roster::on_link(Rank rank, bool up) {
  Member& member = state_.members[rank];
  if (std::exchange(member.linked, up) == up) return false;
  if (up) {
    lend_to(rank);
    state_.send_status(rank, Occasion::connected);
    compare_layouts(rank);
    return false;
  }
  state_.log(Severity::info, fmt::format("lost the connection to rank {}", rank));
  if (member.status.segment != 0) member.doubt_until = state_.now + benefit_of_doubt;
  Status status = member.status;
  status.segment = 0;
  if (status.phase != Phase::retired) status.phase = Phase::absent;
  return replace_status(rank, status);
}

void Roster::on_tensors(Rank from, const Tensors& tensors) {
  if (state_.status.phase != Phase::start || tensors.layout == state_.layout) return;
  state_.members[from].difference =
      describe_difference(state_.layout, state_.self, tensors.layout, from);
}

void Roster::on_lend(const Lend& lend) {
  Member::Borrowed& borrowed = state_.members[lend.rank].borrowed;
  if (borrowed.segment != lend.segment) borrowed = {.segment = lend.segment};
}

void Roster::lend_to_all() {
  for (const Rank rank : state_.others([](const Member& member) { return member.linked; })) {
    lend_to(rank);
  }
}

void Roster::doubt_everyone() {
  for (Member& member : state_.members) member.doubt_until = state_.now + benefit_of_doubt;
}

void Roster::on_attach() {
  for (const Rank rank : state_.others([](const Member&) { return true; })) {
    Member& member = state_.members[rank];
    member.came = member.told_layout = member.lagging = member.borrowed.shared_with_trainer = false;
    member.difference.reset();
    member.resume_at = 0;
    compare_layouts(rank);
  }
}

void Roster::compare_layouts(Rank rank) {
  Member& member = state_.members[rank];
  const Phase own = state_.status.phase;
  if (!member.has_trainer() || member.status.phase != Phase::start) return;
  member.came = true;
  if (member.status.layout_digest == state_.status.layout_digest) {
    member.difference.reset();
  } else if ((own == Phase::start || trains_on(own)) && !std::exchange(member.told_layout, true)) {
    state_.send(rank, Tensors{state_.layout});
  }
}

void Roster::lend_to(Rank rank) {
  if (state_.config.same_host == SameHost::shared_memory && state_.status.segment != 0) {
    state_.effects.emplace_back(LendSegment{rank});
  }
}

// Pings are counted and not timed, so that a pause of our own condemns nobody.
void Roster::ping() {
  const auto allowed = silence_limit(state_.config.patience) / ping_interval;
  for (const Rank rank : state_.others([](const Member& member) { return member.linked; })) {
    Member& member = state_.members[rank];
    if (member.unanswered_pings++ == allowed) {
      member.silent = true;
      state_.log(Severity::warning, fmt::format("rank {} does not answer", rank));
    }
    state_.send_status(rank, Occasion::ping);
  }
}

std::string Roster::condition_of(Rank rank) const {
  const Member& member = state_.members[rank];
  if (!member.objection.empty()) return member.objection;
  if (!member.linked) return "no connection";
  if (member.silent || member.incarnation == 0) return "connected, but nothing heard";
  if (!member.has_trainer()) return "no trainer yet";
  if (member.status.layout_digest != state_.status.layout_digest) return "different tensors";
  if (member.status.phase == state_.status.phase) return "exchanging shards";
  return member.status.phase == Phase::finish ? "finishing" : "still training";
}

std::string Roster::describe(const std::vector<Rank>& ranks) const {
  constexpr std::size_t detailed = 4;
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < std::min(ranks.size(), detailed); ++index) {
    parts.push_back(fmt::format("rank {} at {} ({})", ranks[index],
                                state_.config.peers[ranks[index]].text(),
                                condition_of(ranks[index])));
  }
  if (ranks.size() > detailed) parts.push_back(name_ranks(std::span(ranks).subspan(detailed)));
  return parts.empty() ? "its own snapshot" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace gossip::core

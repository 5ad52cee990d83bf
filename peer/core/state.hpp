#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "peer/core/inbox.hpp"
#include "peer/core/member.hpp"
#include "peer/core/staleness.hpp"
#include "topology/config.hpp"

namespace gossip::core {

struct Counters {
  std::uint64_t dropped_messages = 0;
  std::uint64_t swaps_completed = 0;
  std::uint64_t swaps_missed = 0;
  std::uint64_t swaps_cut_short = 0;  ///< Begun and not completed: each may move the group's mean.
};

/// Whether a peer in this phase has the group's model and more rounds ahead of it.
constexpr bool trains_on(Phase phase) {
  return phase == Phase::training || phase == Phase::consensus;
}

/// What the parts of the core share.
struct State {
  State(Config group, Rank rank)
      : config(std::move(group)),
        fingerprint(config.fingerprint()),
        self(rank),
        members(config.world_size()) {}

  void send(Rank to, PeerMessage message) { effects.emplace_back(Send{to, std::move(message)}); }
  void tell(Notice notice) { effects.emplace_back(Tell{std::move(notice)}); }
  void log(Severity severity, std::string text) {
    effects.emplace_back(Log{severity, std::move(text)});
  }

  void send_status(Rank to, Occasion occasion);
  /// Sends `status`, which has changed, to everyone.
  void announce();

  /// The other ranks that `test` accepts, in order.
  template <class Test>
  [[nodiscard]] std::vector<Rank> others(Test test) const {
    std::vector<Rank> ranks;
    for (Rank rank = 0; rank < members.size(); ++rank) {
      if (rank != self && test(members[rank])) ranks.push_back(rank);
    }
    return ranks;
  }

  /// The same, with our own rank among them.
  template <class Test>
  [[nodiscard]] std::vector<Rank> us_and(Test test) const {
    std::vector<Rank> ranks = others(test);
    ranks.insert(std::ranges::lower_bound(ranks, self), self);
    return ranks;
  }

  /// The member's phase as far as it concerns us: `absent` if it has another model, and already
  /// `training` if it is about to leave a meeting that we have left.
  [[nodiscard]] Phase phase_of(const Member& member) const;

  Config config;
  std::uint64_t fingerprint;
  Rank self;
  std::vector<Member> members;
  Time now{};
  std::vector<Effect> effects;
  Counters counters;

  Status status;
  std::optional<Status> concluded;  ///< Our status as we left the last meeting.
  std::map<Rank, Request> offers;   ///< Each peer's latest, if we have not begun that exchange.
  std::uint64_t exchanges_begun = 0;

  // The attached trainer's:
  Layout layout;
  ShardMap map;
  std::uint32_t published = 0;
  Inbox inbox;
  Attendance attendance;
  Time waited{};  ///< For neighbours to come to overlapped rounds, less what is forgiven.
};

}  // namespace gossip::core

#pragma once

#include "peer/core/roster.hpp"

namespace gossip::core {

/// The failure detector of SWIM (Das et al., 2002). Each period it pings one member in turn, and a
/// few that we have reason to wonder about. Without an ack it pings again through other peers, and
/// then suspects the member. One that answers only through another peer is reached that way.
class Prober {
 public:
  /// A peer that falls silent while we wait for it is suspected within this time.
  static constexpr Time latency = 3 * period;

  Prober(State& state, Roster& roster);

  /// `stalled` hold up an exchange, and `absent` a meeting.
  void on_period(const std::vector<Rank>& stalled, const std::vector<Rank>& absent);
  /// Names the peers that we reach through others, for a trainer that has not heard of them.
  void name_detours();
  /// For every message that we take.
  void on_message(const Envelope& envelope);

 private:
  struct Probe {
    int periods = 0;
    bool relayed = false;
    bool found_relay = false;
    bool had_relay = false;
  };

  void begin(Rank rank, bool in_turn);
  void ask_others(Rank rank, Probe& probe);
  void conclude(Rank rank, const Probe& probe);
  void name_detour(Rank rank);
  void probe_next_in_turn();
  std::size_t draw(std::size_t count);

  State& state_;
  Roster& roster_;
  std::map<Rank, Probe> probes_;
  std::vector<Rank> unprobed_;  ///< In this pass over the members.
  std::uint64_t seed_;
};

}  // namespace gossip::core

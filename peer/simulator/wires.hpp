#pragma once

#include <set>
#include <unordered_map>

#include "peer/simulator/agenda.hpp"

namespace gossip::simulation {

/// The network. Left alone, each lane delivers in order, as TCP does. Its faults are worse than
/// TCP's, which loses messages only when a connection breaks, and never repeats one.
class Wires {
 public:
  /// The share of messages that each befalls.
  struct Faults {
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
  };

  Wires(Agenda& agenda, Rank peers)
      : agenda_(agenda), peers_(peers), control_free_at_(std::size_t{peers} * peers) {}

  void carry(Rank from, Rank to, core::Lane lane, std::size_t payload_bytes, Agenda::Action arrive);
  void purge_bulk(Rank from, Rank to);

  /// In one direction.
  void set_cut(Rank from, Rank to, bool cut);
  [[nodiscard]] bool is_cut(Rank from, Rank to) const { return cuts_.contains(key(from, to)); }

  /// Mostly a fraction of a millisecond, and now and then up to 20.
  Time delay();

  Faults faults;
  Time shard_time{};  ///< How long a whole shard keeps a lane busy.

 private:
  struct Bulk {
    Time free_at{};
    std::uint64_t purges = 0;
    std::size_t queued_bytes = 0;
  };

  [[nodiscard]] std::size_t key(Rank from, Rank to) const {
    return (std::size_t{from} * peers_) + to;
  }
  static Agenda::Action through(Bulk& bulk, std::size_t payload_bytes, Agenda::Action arrive);

  Agenda& agenda_;
  Rank peers_;
  std::vector<Time> control_free_at_;
  std::unordered_map<std::size_t, Bulk> bulk_;
  std::set<std::size_t> cuts_;
};

}  // namespace gossip::simulation

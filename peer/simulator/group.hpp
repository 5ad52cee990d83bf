#pragma once

#include <memory>

#include "peer/core/core.hpp"
#include "peer/simulator/trainer.hpp"
#include "peer/simulator/wires.hpp"

namespace gossip::simulation {

/// Real protocol cores and the real codec, in virtual time. It plays the part of their daemons.
class Group {
 public:
  struct Traffic {
    std::uint64_t membership_bytes = 0;  ///< Pings, acks and news.
    std::uint64_t all_bytes = 0;
  };

  Group(Config config, Rank peers, std::size_t model_bytes, std::uint64_t seed);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] Rank size() const { return static_cast<Rank>(nodes_.size()); }
  [[nodiscard]] Time now() const { return agenda.now(); }
  Trainer& trainer(Rank rank) { return *nodes_[rank].trainer; }
  [[nodiscard]] bool has_trainer(Rank rank) const { return nodes_[rank].trainer != nullptr; }
  [[nodiscard]] bool has_daemon(Rank rank) const { return nodes_[rank].core != nullptr; }
  [[nodiscard]] const core::State& state(Rank rank) const { return nodes_[rank].core->state(); }
  [[nodiscard]] const core::Counters& counters(Rank rank) const { return state(rank).counters; }
  /// When both its host and its trainer run again.
  [[nodiscard]] Time thaws_at(Rank rank) const;
  /// When one of its exchanges last moved, or its trainer last called.
  [[nodiscard]] Time moved_at(Rank rank) const { return nodes_[rank].moved_at; }

  /// Each shard of the new trainer starts as `value` plus its index. It attaches in a moment.
  Trainer& attach(Rank rank, double value, std::size_t extra_bytes = 0);
  void average(Rank rank) { call(rank, trainer(rank).begin_round()); }
  void meet(Rank rank, Phase phase) { call(rank, trainer(rank).meet(phase)); }
  void call(Rank rank, const Command& command);

  void kill_trainer(Rank rank);
  /// With `silently`, as when the power fails, the others' connections stay up.
  void kill_host(Rank rank, bool silently = false);
  void start_daemon(Rank rank, Time connecting = {});
  /// The daemon is replaced, and is slow to connect. Its trainer carries on.
  void replace_daemon(Rank rank, Time connecting);
  /// The connection from `rank` to `other` breaks, and is made again.
  void reset_link(Rank rank, Rank other);
  /// Nothing gets from `rank` to `other`, which `rank` learns after `noticing`.
  void cut(Rank rank, Rank other, Time noticing);
  void mend(Rank rank, Rank other);
  /// Nothing on this host runs until then.
  void freeze(Rank rank, Time duration) { nodes_[rank].frozen_until = now() + duration; }

  void run_for(Time duration);
  /// Runs until no trainer that is awake waits. Throws if that takes ten minutes.
  void settle();

  Agenda agenda;
  Wires wires;
  Traffic traffic;
  std::function<void(Rank)> on_free;  ///< A trainer's call has returned.

 private:
  struct Node {
    std::unique_ptr<core::Core> core;
    std::shared_ptr<Trainer> trainer;
    std::map<Rank, std::shared_ptr<Trainer>> borrowed;
    std::map<Rank, std::shared_ptr<Trainer>> mapped;
    std::set<std::tuple<Rank, std::uint64_t, Cursor, std::uint32_t>> heard;
    std::uint64_t boot = 0;
    std::uint64_t segment = 0;
    bool parcel_wanted = false;
    double parcel = 0;
    Time frozen_until{};
    Time tick_at = core::never;
    Time moved_at{};
    Time commands_until{};
    Time notices_until{};
  };

  struct Packet {
    std::string header;
    std::size_t payload_bytes = 0;
    double payload = 0;
    bool for_membership = false;
  };

  /// Runs `action` when the daemon that `rank` has now is awake, unless it is gone by then.
  Agenda::Action on_host(Rank rank, Agenda::Action action);
  void to_daemon(Rank rank, Agenda::Action action);
  void to_trainer(Rank rank, const std::function<void()>& action);
  void connect(Rank from, Rank to, Time delay);
  void command(Rank rank, const Command& command);
  void serve_parcel(Rank rank);

  void handle(Rank rank, const core::Event& event, const Packet* packet = nullptr);
  void plan_tick(Rank rank);
  void transmit(Rank from, const core::Send& send);
  void carry(Rank from, Rank to, core::Lane lane, Packet packet);
  void receive(Rank rank, const Packet& packet);
  void lend(Rank rank, Rank to);
  void tell(Rank rank, const Notice& notice);

  Config config_;
  std::uint64_t fingerprint_;
  std::size_t model_bytes_;
  std::vector<Node> nodes_;
  std::uint64_t names_ = 0;
};

}  // namespace gossip::simulation

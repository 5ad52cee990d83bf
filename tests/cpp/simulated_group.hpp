#pragma once

#include <functional>
#include <memory>
#include <random>

#include "peer/core/core.hpp"
#include "tests/cpp/simulated_trainer.hpp"

namespace gossip::simulation {

using core::Time;

/// Real protocol cores and the real codec, in virtual time. Like TCP, each connection keeps its
/// order; how long each message takes depends on the seed.
class Group {
 public:
  Group(Config config, Rank peers, std::size_t shards, std::uint32_t seed);

  [[nodiscard]] Rank size() const { return static_cast<Rank>(nodes_.size()); }
  [[nodiscard]] Time now() const { return now_; }
  Trainer& trainer(Rank rank) { return *nodes_[rank].trainer; }
  [[nodiscard]] bool has_trainer(Rank rank) const { return nodes_[rank].trainer != nullptr; }
  [[nodiscard]] const core::Counters& counters(Rank rank) const {
    return nodes_[rank].core->counters();
  }

  /// Each shard of the new trainer starts as `value` plus its index.
  void attach(Rank rank, double value, std::size_t extra_shards = 0);
  void average(Rank rank) { call(rank, trainer(rank).begin_round()); }
  void call(Rank rank, const Command& command);

  void kill_trainer(Rank rank);
  void kill_host(Rank rank);
  void start_daemon(Rank rank);
  /// The daemon is replaced, and is slow to connect. Its trainer carries on.
  void replace_daemon(Rank rank, Time connecting);
  /// The connection from `rank` to `other` breaks, and is made again.
  void reset_link(Rank rank, Rank other);
  /// Nothing on this host runs until then.
  void freeze(Rank rank, Time duration) { nodes_[rank].frozen_until = now_ + duration; }

  void run_for(Time duration);
  /// Runs until no trainer that is awake waits. Throws if that takes ten minutes.
  void settle();

  Time shard_time{};  ///< How long a shard keeps a connection busy.

 private:
  struct Node {
    std::unique_ptr<core::Core> core;
    std::shared_ptr<Trainer> trainer;
    std::map<Rank, std::shared_ptr<Trainer>> borrowed;
    std::map<Rank, std::shared_ptr<Trainer>> mapped;
    std::uint64_t incarnation = 0;
    std::uint64_t segment = 0;
    Time frozen_until{};
  };

  enum class Road : std::uint8_t { network, to_daemon, to_trainer, loan };
  struct Delivery {
    Rank to;
    std::uint64_t incarnation;
    std::function<void()> action;
  };

  void post(Road road, Rank from, Rank to, std::function<void()> action, Time busy = {});
  void command(Rank rank, const Command& command);
  void handle(Rank rank, const core::Event& event, double payload = 0);
  void transmit(Rank from, const core::Send& send);
  void tell(Rank rank, const Notice& notice);
  bool step(Time until);

  Config config_;
  std::size_t shards_;
  std::mt19937 random_;
  std::vector<Node> nodes_;
  Time now_{};
  std::uint64_t names_ = 0;
  std::multimap<Time, Delivery> deliveries_;
  std::map<std::tuple<Road, Rank, Rank>, Time> busy_until_;
};

}  // namespace gossip::simulation

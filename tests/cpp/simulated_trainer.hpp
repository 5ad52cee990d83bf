#pragma once

#include <map>

#include "proto/local_messages.hpp"

namespace gossip::simulation {

/// Does what libgossip does with the daemon's notices, for a model of one number in each shard.
struct Trainer {
  explicit Trainer(std::size_t shards) : model(shards), snapshot(shards) {}

  [[nodiscard]] Layout layout() const;
  Command begin_round(bool urgent = true);

  /// `source` is the snapshot of the peer that an Arrived refers to. Returns the reply, if any.
  std::optional<Command> take(const Notice& notice, const std::vector<double>* source);

  std::vector<double> model;
  std::vector<double> snapshot;
  std::map<std::uint32_t, double> slots;

  bool waits = true;
  RoundEnded round;
  std::string failure;
  std::vector<int> times_mixed;  ///< For each shard, since the last round began.

 private:
  void take_shard(const Arrived& arrived, std::uint32_t shard, double theirs);

  Convened attempt_;
  std::map<std::uint32_t, std::vector<double>> terms_;
};

}  // namespace gossip::simulation

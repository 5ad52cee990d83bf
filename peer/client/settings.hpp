#pragma once

#include <gossip/gossip.h>

#include "topology/config.hpp"

namespace gossip::client {

using Clock = std::chrono::steady_clock;

/// A trainer's options, completed from its environment and its topology file.
class Settings {
 public:
  explicit Settings(const gossip_options* given);

  void warn(const std::string& message) const;
  [[nodiscard]] bool interrupted() const;
  [[nodiscard]] const Address& daemon() const { return config.peers[place]; }
  /// How long a round bears with a silent daemon.
  [[nodiscard]] std::chrono::milliseconds round_silence() const;

  gossip_options options = GOSSIP_OPTIONS_INIT;
  std::string file;
  Config config;
  Rank place = 0;  ///< In the file's list of peers.

  // For a guest, these two are known once its daemon has answered.
  Rank rank = 0;
  Rank world_size = 0;
};

/// When a timeout that starts now ends. 0 stands for none.
Clock::time_point deadline_after(double seconds);

}  // namespace gossip::client

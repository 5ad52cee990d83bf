#pragma once

#include <gossip/gossip.h>

#include "peer/client/whereabouts.hpp"

namespace gossip::client {

using Clock = std::chrono::steady_clock;

/// A trainer's options, completed from its environment and its topology file.
class Settings {
 public:
  explicit Settings(const gossip_options* given);

  void warn(const std::string& message) const;
  [[nodiscard]] bool interrupted() const;
  [[nodiscard]] const Placement& placement() const { return whereabouts_->placement; }
  [[nodiscard]] const Address& daemon() const {
    return config.peers[static_cast<Rank>(placement().rank)];
  }
  /// How long a round bears with a silent daemon.
  [[nodiscard]] std::chrono::milliseconds round_silence() const;

  gossip_options options = GOSSIP_OPTIONS_INIT;
  Clock::time_point start_deadline;
  Config config;

  // For a guest, these two are known once its daemon has answered.
  Rank rank = 0;
  Rank world_size = 0;

 private:
  std::unique_ptr<Whereabouts> whereabouts_;
};

/// When a timeout that starts now ends. 0 stands for none.
Clock::time_point deadline_after(double seconds);

}  // namespace gossip::client

#pragma once

#include "peer/client/settings.hpp"
#include "peer/local/descriptor.hpp"

namespace gossip::client {

/// Starts a daemon in the place of one that has died. It ends with this process, or at once if
/// somebody else has started one first.
class StandIn {
 public:
  explicit StandIn(const Settings& settings) : settings_(settings) {}

  /// Does nothing if it has done so lately, or that daemon still runs.
  void start(const std::string& key_file);

 private:
  const Settings& settings_;
  Descriptor process_;
  Clock::time_point next_try_;
};

}  // namespace gossip::client

#pragma once

#include "topology/config.hpp"

namespace gossip::daemon {

struct LaunchOptions {
  Rank peers = 0;
  unsigned restarts = 0;
  std::optional<std::filesystem::path> config;
  std::vector<std::string> assignments;
  std::vector<std::string> command;
  std::string log_level = "warning";
};

/// `gossipd launch`: runs a daemon and a trainer for each rank until all trainers have ended.
/// Returns 0 if all of them ended well at last, and else the exit code of the first that did not.
int launch(const LaunchOptions& options);

}  // namespace gossip::daemon

#pragma once

#include "topology/config.hpp"

namespace gossip::daemon {

/// `gossipd run`: serves one rank until SIGINT or SIGTERM.
void run(const Config& config, Rank rank);

}  // namespace gossip::daemon

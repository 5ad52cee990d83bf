#pragma once

#include <sys/types.h>

#include "topology/config.hpp"

namespace gossip::daemon {

/// `gossipd run`: serves the peer at this place in the file's list until SIGINT, SIGTERM or the end
/// of the process `owner`.
void run(const Config& file, Rank place, std::optional<pid_t> owner);

}  // namespace gossip::daemon

#pragma once

#include <cstdint>

namespace gossip {

/// A peer's position in the topology file's list of peers.
using Rank = std::uint32_t;

inline constexpr Rank max_peers = 4096;

}  // namespace gossip

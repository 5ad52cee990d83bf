#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/rank.hpp"

namespace gossip {

enum class TopologyKind : std::uint8_t { base2, ring, complete, random };

struct Topology {
  TopologyKind kind = TopologyKind::base2;
  std::uint64_t seed = 0;
};

struct Neighbour {
  Rank rank = 0;
  double weight = 0;

  bool operator==(const Neighbour&) const = default;
};

/// Whom `self` mixes with in `round` when the group is `members`, which is sorted and holds `self`.
/// Weights are symmetric, and what they leave of 1 stays at home, so every round keeps the mean.
std::vector<Neighbour> neighbours(const Topology& topology, std::span<const Rank> members,
                                  Rank self, std::uint64_t round);

/// The rounds after which the schedule repeats, or 0 if it never does.
std::uint32_t cycle_length(const Topology& topology, Rank peers);

/// The most neighbours that a peer has in any round, in a group of at most `peers`.
Rank max_degree(const Topology& topology, Rank peers);

}  // namespace gossip

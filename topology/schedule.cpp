#include "topology/schedule.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/hash.hpp"

// The graphs below are over positions 0 to n - 1 in the list of members.

namespace gossip {
namespace {

Rank floor_log2(Rank value) { return static_cast<Rank>(std::bit_width(value)) - 1; }

/// The Base-2 graph (Takezawa et al., 2023) splits n into blocks whose sizes are its binary digits.
struct Block {
  Rank first = 0;
  Rank size = 0;

  [[nodiscard]] Rank end() const { return first + size; }
};

std::vector<Block> blocks_largest_first(Rank n) {
  std::vector<Block> blocks;
  for (Rank first = 0; first < n; first = blocks.back().end()) {
    blocks.push_back({first, std::bit_floor(n - first)});
  }
  return blocks;
}

std::uint32_t base2_cycle(Rank n) {
  return std::has_single_bit(n) ? floor_log2(n) : (2 * floor_log2(n)) + 1;
}

// Every block first averages inside itself as a hypercube. Then the blocks take turns to pair with
// all the peers behind them, at the weight that leaves both sides with their share of the total,
// and average inside themselves again.
std::vector<Neighbour> base2(Rank n, Rank self, std::uint64_t round) {
  const auto blocks = blocks_largest_first(n);
  const auto phase = static_cast<Rank>(round % base2_cycle(n));
  if (phase >= floor_log2(n) && phase - floor_log2(n) + 1 < blocks.size()) {
    const Block turn = blocks[phase - floor_log2(n)];
    const double weight = static_cast<double>(turn.size) / (n - turn.first);
    if (self >= turn.end()) return {{self - turn.size, weight}};
    if (self >= turn.first && self + turn.size < n) return {{self + turn.size, weight}};
    if (self >= turn.first) return {};
  }
  const Block own = *std::ranges::find_if(blocks, [&](Block block) { return self < block.end(); });
  if (own.size == 1) return {};
  return {{self ^ (Rank{1} << (phase % floor_log2(own.size))), 0.5}};
}

std::vector<Neighbour> complete(Rank n, Rank self) {
  std::vector<Neighbour> others;
  for (Rank other = 0; other < n; ++other) {
    if (other != self) others.push_back({other, 1.0 / n});
  }
  return others;
}

std::vector<Neighbour> ring(Rank n, Rank self) {
  if (n <= 3) return complete(n, self);
  const Rank left = (self + n - 1) % n;
  const Rank right = (self + 1) % n;
  return {{std::min(left, right), 1.0 / 3}, {std::max(left, right), 1.0 / 3}};
}

std::vector<Neighbour> random_matching(Rank n, Rank self, std::uint64_t seed) {
  std::vector<Rank> order(n);
  std::iota(order.begin(), order.end(), 0);
  for (Rank last = n - 1; last > 0; --last) {
    std::swap(order[last], order[scramble(seed + last) % (last + 1)]);
  }
  const auto partner = static_cast<Rank>(std::ranges::find(order, self) - order.begin()) ^ 1U;
  if (partner == n) return {};
  return {{order[partner], 0.5}};
}

}  // namespace

std::vector<Neighbour> neighbours(const Topology& topology, std::span<const Rank> members,
                                  Rank self, std::uint64_t round) {
  const auto n = static_cast<Rank>(members.size());
  if (n < 2) return {};
  const auto place = static_cast<Rank>(std::ranges::lower_bound(members, self) - members.begin());
  std::vector<Neighbour> found;
  switch (topology.kind) {
    case TopologyKind::base2: found = base2(n, place, round); break;
    case TopologyKind::ring: found = ring(n, place); break;
    case TopologyKind::complete: found = complete(n, place); break;
    case TopologyKind::random:
      found = random_matching(n, place, Digest().add(topology.seed).add(round).value());
      break;
  }
  for (Neighbour& neighbour : found) neighbour.rank = members[neighbour.rank];
  return found;
}

std::uint32_t cycle_length(const Topology& topology, Rank peers) {
  if (peers <= 2) return 1;
  if (topology.kind == TopologyKind::base2) return base2_cycle(peers);
  return topology.kind == TopologyKind::random ? 0 : 1;
}

Rank max_degree(const Topology& topology, Rank peers) {
  if (topology.kind == TopologyKind::complete) return peers - 1;
  return std::min<Rank>(peers - 1, topology.kind == TopologyKind::ring ? 2 : 1);
}

}  // namespace gossip

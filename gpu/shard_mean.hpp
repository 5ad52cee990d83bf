#pragma once

#include <vector>

#include "base/shard.hpp"

namespace gossip::gpu {

/// The mean of several peers' copies of one shard, in double precision and rounded once.
///
/// It runs on the host even for a model on a GPU: the copies and the result are all in host memory.
class ShardMean {
 public:
  explicit ShardMean(const Shard& shard);

  /// Leaves out the elements that are not finite.
  void add(const std::byte* copy);

  /// Leaves alone the elements for which no copy was finite.
  void store(std::byte* result) const;

 private:
  ElementType type_;
  std::vector<double> sums_;
  std::vector<std::uint16_t> counts_;
};

}  // namespace gossip::gpu

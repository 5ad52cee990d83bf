#pragma once

#include <gossip/gossip.h>

#include <span>

#include "gpu/tiling.hpp"
#include "proto/layout.hpp"

namespace gossip::client {

/// A trainer's tensors, checked and described.
struct Model {
  /// Throws std::invalid_argument, naming the tensor, for what cannot be averaged in place.
  explicit Model(std::span<const gossip_tensor> tensors);

  Layout layout;
  ShardMap map;
  std::vector<gpu::TensorView> averaged;
  std::optional<int> gpu;  ///< Empty for host memory.
};

}  // namespace gossip::client

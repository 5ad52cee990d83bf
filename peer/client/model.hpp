#pragma once

#include <gossip/gossip.h>

#include <span>

#include "gpu/device.hpp"
#include "gpu/tiling.hpp"
#include "proto/layout.hpp"

namespace gossip::client {

/// A trainer's tensors, checked and described.
struct Model {
  struct FrozenPiece {
    gpu::TensorView view;
    ShardMap map;  ///< Of it alone.
    std::optional<int> gpu;
  };

  /// Throws std::invalid_argument, naming the tensor, for what cannot be averaged in place.
  explicit Model(std::span<const gossip_tensor> tensors);

  /// The same, unless `moved` differs only in its memory.
  void require_same_layout(const Model& moved) const;

  Layout layout;
  ShardMap map;
  std::vector<gpu::TensorView> averaged;
  std::optional<int> gpu;  ///< Empty for host memory.
  std::vector<FrozenPiece> frozen;
};

inline std::unique_ptr<gpu::Device> open_device(std::optional<int> gpu) {
  return gpu ? gpu::open_cuda(*gpu) : gpu::open_cpu();
}

}  // namespace gossip::client

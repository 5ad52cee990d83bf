#pragma once

#include "gpu/tiling.hpp"
#include "proto/layout.hpp"

namespace gossip::client {

struct Occupant {
  std::uint32_t index = 0;  ///< In the layout.
  gpu::TensorView view;
};

/// Sets `tied_to` for each tensor whose elements are all mixed through other tensors already, so
/// that no element is mixed twice. Throws std::invalid_argument for one that overlaps only in part.
void find_ties(std::span<const Occupant> occupants, Layout& layout);

}  // namespace gossip::client

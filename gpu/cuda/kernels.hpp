#pragma once

#include <cuda_runtime_api.h>

#include "gpu/pass.hpp"

namespace gossip::gpu {

/// Enqueues one kernel on the current device and returns without waiting.
void launch(const Pass& pass, cudaStream_t stream);

}  // namespace gossip::gpu

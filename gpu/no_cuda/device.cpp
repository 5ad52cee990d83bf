#include "gpu/device.hpp"

#include <stdexcept>

namespace gossip::gpu {

std::unique_ptr<Device> open_cuda(int /*index*/) {
  throw std::runtime_error(
      "the tensors are on a GPU, but libgossip was built without CUDA; "
      "build it again with nvcc on the PATH");
}

}  // namespace gossip::gpu

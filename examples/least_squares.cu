// A CUDA training loop: a million lines at once, of which each worker sees its own part. Rounds are
// ordered on the training stream, so the loop never synchronises.
//
//   gossipd launch -n 4 -- build/bin/example_least_squares_cuda
#include <cuda_runtime.h>

#include <cstdio>
#include <gossip/gossip.hpp>

namespace {

constexpr unsigned lines = 1 << 20;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

__global__ void descend(float* slopes, float* offsets, float x) {
  const unsigned line = (blockIdx.x * blockDim.x) + threadIdx.x;
  const float error = (slopes[line] * x) + offsets[line] - ((3 * x) - 2);
  slopes[line] -= 0.05F * error * x;
  offsets[line] -= 0.05F * error;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  float* slopes = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaMalloc(&slopes, 2 * lines * sizeof(float)));
  check(cudaMemsetAsync(slopes, 0, 2 * lines * sizeof(float), stream));
  float* offsets = slopes + lines;

  gossip_options options = GOSSIP_OPTIONS_INIT;
  options.stream = stream;
  const DLDevice gpu{kDLCUDA, 0};
  gossip::Peer peer(
      {{"slopes", std::span(slopes, lines), gpu}, {"offsets", std::span(offsets, lines), gpu}},
      options);

  for (int step = 0; step < 2000; ++step) {
    const float x = (2 * (peer.rank() + ((step % 10) / 10.0F)) / peer.world_size()) - 1;
    descend<<<lines / 256, 256, 0, stream>>>(slopes, offsets, x);
    peer.step();
  }
  peer.finish();

  float slope = 0;
  float offset = 0;
  check(cudaMemcpy(&slope, &slopes[lines - 1], sizeof slope, cudaMemcpyDeviceToHost));
  check(cudaMemcpy(&offset, &offsets[lines - 1], sizeof offset, cudaMemcpyDeviceToHost));
  std::printf("rank %u of %u: slope %.6f, offset %.6f\n", peer.rank(), peer.world_size(), slope,
              offset);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

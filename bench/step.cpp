// Prints the nanoseconds of a gossip_step on which no round is due. step.py runs it.
#include <gossip/gossip.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

int main() {
  float value = 0;
  const gossip_tensor tensor{"value", {&value, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}}};
  gossip_peer* peer = nullptr;
  if (gossip_open(&tensor, 1, nullptr, &peer) != GOSSIP_OK) return 1;
  constexpr int calls = 1'000'000;
  std::array<double, 11> times{};
  for (double& time : times) {
    const gossip_report* report = nullptr;
    const auto started = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) gossip_step(peer, &report);
    time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - started)
               .count();
  }
  std::ranges::sort(times);
  std::printf("%f\n", times[times.size() / 2] / calls);
  gossip_close(peer);
}

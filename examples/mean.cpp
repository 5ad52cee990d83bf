// Peers that hold different numbers converge to their mean.
//
//   gossipd launch -n 5 -- build/bin/example_mean
#include <cstdio>
#include <gossip/gossip.hpp>
#include <vector>

int main() try {
  std::vector<float> values(1000);
  gossip::Peer peer({{"values", std::span(values)}});

  // Every peer now holds rank 0's values, so they only start to differ here.
  values.assign(values.size(), static_cast<float>(peer.rank()));

  for (int round = 0; round < 6; ++round) {
    const gossip::Report report = peer.average();
    std::printf("round %d: %.4f, with %zu mixed in and %zu missed\n", round, values.front(),
                report.mixed_with.size(), report.missed.size());
  }

  peer.finish();
  std::printf("finished with %.4f; the mean of all ranks is %.4f\n", values.front(),
              (peer.world_size() - 1) / 2.0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

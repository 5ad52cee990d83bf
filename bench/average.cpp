// The benchmark's contender for the C++ interface. It takes the arguments of contenders.py, after
// the method, and handles the models that are one flat fp32 tensor.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <gossip/gossip.hpp>
#include <map>
#include <numeric>

namespace {

double median_milliseconds(gossip::Peer& peer, std::size_t bytes) {
  constexpr std::ptrdiff_t warm_up = 3;
  std::vector<double> times(warm_up + std::clamp<std::size_t>((1U << 28U) / bytes, 11, 200));
  for (double& time : times) {
    const auto started = std::chrono::steady_clock::now();
    if (!peer.average().missed.empty()) throw std::runtime_error("a round was missed");
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - started)
               .count();
  }
  std::sort(times.begin() + warm_up, times.end());
  return times[(times.size() + warm_up) / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::map<std::string, std::size_t> sizes{
      {"4 KiB", 4U << 10U}, {"11 MiB", 11U << 20U}, {"100 MiB", 100U << 20U}};
  std::string results;
  std::uint32_t rank = 0;
  for (const std::string& model : arguments) {
    if (!sizes.contains(model)) continue;
    std::vector<float> values(sizes.at(model) / sizeof(float));
    std::iota(values.begin(), values.end(), 0.0F);
    gossip::Peer peer({{"values", std::span(values)}});
    rank = peer.rank();
    results += (results.empty() ? "\"" : ", \"") + model + "\": ";
    results += std::to_string(median_milliseconds(peer, sizes.at(model)));
    peer.finish();
  }
  std::ofstream(arguments.at(1) + "/" + std::to_string(rank) + ".json") << '{' << results << '}';
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

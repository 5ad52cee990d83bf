#define CATCH_CONFIG_RUNNER
#include <filesystem>
#include <iostream>

#include "tests/cpp/catch.hpp"

int main(int argc, char** argv) try {
  constexpr int skipped = 77;
  const char* device = std::getenv("GOSSIP_TEST_DEVICE");
  if (device != nullptr && std::string_view(device) == "cuda" &&
      !std::filesystem::exists("/dev/nvidiactl")) {
    std::cout << "This host has no GPU.\n";
    return skipped;
  }
  return Catch::Session().run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#include "peer/daemon/launch/host.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <sstream>

namespace gossip::daemon {

TransientFile::TransientFile(const std::string& text)
    : file(checked(memfd_create("gossipd-launch", MFD_CLOEXEC), "make a file in memory")),
      path(fmt::format("/proc/{}/fd/{}", getpid(), file.get())) {
  checked(fchmod(file.get(), S_IRUSR | S_IWUSR), "protect a file in memory");
  checked(dprintf(file.get(), "%s", text.c_str()), "write a file in memory");
}

// Asking CUDA would make this program need it, and the driver has one device file for each GPU.
std::vector<std::string> visible_gpus() {
  std::vector<std::string> gpus;
  if (const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(chosen);
    for (std::string gpu; std::getline(list, gpu, ',');) gpus.push_back(gpu);
    return gpus;
  }
  for (const auto& entry : std::filesystem::directory_iterator("/dev")) {
    if (fnmatch("nvidia[0-9]*", entry.path().filename().c_str(), 0) == 0 &&
        Descriptor(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC))) {
      gpus.push_back(std::to_string(gpus.size()));
    }
  }
  return gpus;
}

unsigned usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return static_cast<unsigned>(CPU_COUNT(&cores));
}

}  // namespace gossip::daemon

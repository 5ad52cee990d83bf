#include "peer/client/stand_in.hpp"

#include <dlfcn.h>
#include <sys/wait.h>

#include "peer/local/spawn.hpp"

namespace gossip::client {
namespace {

std::filesystem::path daemon_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(daemon_program), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / GOSSIP_DAEMON_FROM_LIBRARY;
}

}  // namespace

void StandIn::start(const std::string& key_file) try {
  if (Clock::now() < next_try_) return;
  siginfo_t ending{};
  const bool runs =
      process_ &&
      waitid(P_PIDFD, static_cast<id_t>(process_.get()), &ending, WEXITED | WNOHANG) == 0 &&
      ending.si_pid == 0;
  if (runs) return;
  next_try_ = Clock::now() + std::chrono::seconds(2);
  // In a process group of its own, it outlasts a Ctrl-C that the trainer answers with `finish`.
  process_ = watch_pid(spawn({.command = {daemon_program(), "run", settings_.file, "--rank",
                                          std::to_string(settings_.place), "--log-level", "warning",
                                          "--stand-in-for", std::to_string(getpid())},
                              .environment = {{"GOSSIP_KEY_FILE", key_file}}}));
} catch (const std::system_error& error) {
  next_try_ = Clock::now() + std::chrono::seconds(30);
  settings_.warn(std::string("has no new daemon: ") + error.what());
}

}  // namespace gossip::client

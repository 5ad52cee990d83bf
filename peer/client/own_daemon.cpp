#include "peer/client/own_daemon.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <gossip/gossip.hpp>
#include <thread>

#include "peer/local/segment.hpp"
#include "peer/local/spawn.hpp"

namespace gossip::client {
namespace {

using namespace std::chrono_literals;

std::filesystem::path daemon_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(daemon_program), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / GOSSIP_DAEMON_FROM_LIBRARY;
}

std::string first_line_of(const Descriptor& file) {
  std::string text(1024, '\0');
  std::ignore = pread(file.get(), text.data(), text.size() - 1, 0);
  return text.substr(0, std::min(text.find('\n'), text.find('\0')));
}

}  // namespace

OwnDaemon::~OwnDaemon() {
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (reap(0ms)) return;
    kill(process_, signal);
    reap(1s);
  }
}

// By its number, since many clusters still run a kernel without pidfd.
bool OwnDaemon::reap(std::chrono::milliseconds time) {
  const Clock::time_point deadline = Clock::now() + time;
  while (process_ != 0 && waitpid(process_, nullptr, WNOHANG) == 0) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  process_ = 0;
  return true;
}

void OwnDaemon::start(const std::string& key_file) {
  if (!reap(0ms)) return;
  if (const std::string cause = first_line_of(std::exchange(last_words_, {})); !cause.empty()) {
    throw Error(GOSSIP_NO_DAEMON,
                fmt::format("the daemon of rank {} could not start: {}", settings_.rank, cause));
  }
  if (Clock::now() < next_try_) return;
  next_try_ = Clock::now() + 2s;
  last_words_ = Segment::create_file();
  // In a process group of its own, it outlasts a Ctrl-C that the trainer answers with `finish`.
  Program program{.command = {daemon_program(), "run", "--log-level=warning",
                              fmt::format("--for-trainer={}", getpid())},
                  .output = last_words_.get()};
  std::ranges::move(settings_.placement().as_arguments(), std::back_inserter(program.command));
  if (!key_file.empty()) program.environment["GOSSIP_KEY_FILE"] = key_file;
  process_ = spawn(std::move(program));
}

}  // namespace gossip::client

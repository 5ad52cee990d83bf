#include "peer/client/own_daemon.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <gossip/gossip.hpp>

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
    if (!process_) return;
    syscall(SYS_pidfd_send_signal, process_.get(), signal, nullptr, 0);
    reap(1s);
  }
}

bool OwnDaemon::reap(std::chrono::milliseconds time) {
  pollfd item{.fd = process_.get(), .events = POLLIN};
  if (process_ && poll(&item, 1, static_cast<int>(time.count())) <= 0) return false;
  siginfo_t ending{};
  if (process_) waitid(P_PIDFD, static_cast<id_t>(process_.get()), &ending, WEXITED | WNOHANG);
  process_ = {};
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
  process_ = watch_pid(spawn(std::move(program)));
}

}  // namespace gossip::client

#include "peer/daemon/launch/launch.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <deque>

#include "peer/daemon/key.hpp"
#include "peer/daemon/launch/child.hpp"
#include "peer/daemon/launch/host.hpp"
#include "peer/daemon/signals.hpp"
#include "peer/local/channel.hpp"
#include "peer/local/door.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {
namespace {

using namespace std::chrono_literals;

/// How long a process may take to end after it was asked to.
constexpr auto grace = 10s;

std::vector<Address> addresses_of(const std::vector<ReservedPort>& ports) {
  std::vector<Address> addresses(ports.size());
  std::ranges::transform(ports, addresses.begin(), &ReservedPort::address);
  return addresses;
}

bool any_running(const std::deque<Child>& children) {
  return std::ranges::any_of(children, &Child::running);
}

class Launcher {
 public:
  explicit Launcher(const LaunchOptions& options)
      : options_(options),
        ports_(options.peers),
        config_(derive_config(options.config, addresses_of(ports_), options.assignments)) {
    shared_["GOSSIP_CONFIG"] = config_.path;
    if (load_config(config_.path).security == Security::curve) {
      shared_["GOSSIP_KEY_FILE"] = key_.emplace(Key::generate().secret).path;
    }
    std::signal(SIGCHLD, SIG_DFL);  // If our parent ignored it, exit statuses would be thrown away.
    // Orphans become our children, so that we can wait until the last of them is gone.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  int run() {
    start_daemons();
    if (exit_code_ == 0) start_trainers();
    while (any_running(trainers_)) turn();
    stop(daemons_, SIGTERM);
    while (any_running(daemons_)) turn();
    return exit_code_;
  }

 private:
  void start_daemons() {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    for (Rank rank = 0; rank < options_.peers; ++rank) {
      daemons_.emplace_back(
          std::vector<std::string>{program, "run", config_.path, "--rank", std::to_string(rank),
                                   "--log-level", options_.log_level},
          shared_, prefix_of(rank));
    }
    for (const ReservedPort& port : ports_) {
      while (exit_code_ == 0 && !door::connect(port.address)) {
        poll_.wake_by(Clock::now() + 2ms);
        turn();
      }
    }
  }

  void start_trainers() {
    const std::vector<std::string> gpus = visible_gpus();
    Environment environment = shared_;
    const auto unless_set = [&](const char* name, const std::string& value) {
      if (std::getenv(name) == nullptr) environment[name] = value;
    };
    // Through a pipe Python would hold its output back, and every trainer would use every core.
    unless_set("PYTHONUNBUFFERED", "1");
    unless_set("OMP_NUM_THREADS", std::to_string(std::max(1U, usable_cores() / options_.peers)));
    for (Rank rank = 0; rank < options_.peers; ++rank) {
      environment["GOSSIP_RANK"] = std::to_string(rank);
      if (!gpus.empty()) environment["CUDA_VISIBLE_DEVICES"] = gpus[rank % gpus.size()];
      trainers_.emplace_back(options_.command, environment, prefix_of(rank));
    }
  }

  void turn() {
    for (Child& child : daemons_) child.watch(poll_);
    for (Child& child : trainers_) child.watch(poll_);
    poll_.add(signals_.descriptor(), [this] { on_signal(signals_.take()); });
    poll_.wake_by(kill_at_);
    poll_.wait();
    if (kill_at_ <= Clock::now()) stop(any_running(trainers_) ? trainers_ : daemons_, SIGKILL);
  }

  void on_signal(int number) {
    if (number == SIGCHLD) {
      reap();
    } else if (number != SIGPIPE) {
      fail_with(128 + number);
      stop(trainers_, std::exchange(interrupted_, true) ? SIGKILL : number);
    }
  }

  void reap() {
    for (Rank rank = 0; rank < trainers_.size(); ++rank) {
      if (!trainers_[rank].reap()) continue;
      report("trainer", rank, trainers_[rank]);
      retire(rank);
    }
    for (Rank rank = 0; rank < daemons_.size(); ++rank) {
      // A daemon that is stopped while it still starts has had no time to catch the signal.
      if (daemons_[rank].reap() && (trainers_.empty() || any_running(trainers_))) {
        report("daemon", rank, daemons_[rank]);
        fail_with(1);
      }
    }
  }

  void report(std::string_view role, Rank rank, const Child& child) {
    if (interrupted_ || (child.exit_code() == 0 && role == "trainer")) return;
    spdlog::error("the {} of rank {} {}{}", role, rank, child.fate(),
                  any_running(trainers_) ? "; the others go on" : "");
    fail_with(child.exit_code());
  }

  /// Without this, the others would wait at start-up for a trainer that died before it attached.
  void retire(Rank rank) const {
    Channel channel(door::connect(ports_[rank].address));
    channel.send(encode<Command>(Retire()));
    channel.flush();
  }

  void stop(const std::deque<Child>& children, int signal) {
    for (const Child& child : children) {
      child.signal(SIGCONT);
      child.signal(signal);
    }
    kill_at_ = Clock::now() + grace;
  }

  void fail_with(int code) {
    if (exit_code_ == 0) exit_code_ = code;
  }

  [[nodiscard]] std::string prefix_of(Rank rank) const {
    return fmt::format("[{:>{}}] ", rank, std::to_string(options_.peers - 1).size());
  }

  const LaunchOptions& options_;
  Signals signals_{SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::vector<ReservedPort> ports_;
  TransientFile config_;
  std::optional<TransientFile> key_;
  Environment shared_;
  std::deque<Child> daemons_;
  std::deque<Child> trainers_;
  PollSet poll_;
  Clock::time_point kill_at_ = Clock::time_point::max();
  bool interrupted_ = false;
  int exit_code_ = 0;
};

}  // namespace

int launch(const LaunchOptions& options) { return Launcher(options).run(); }

}  // namespace gossip::daemon

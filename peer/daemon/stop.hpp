#pragma once

#include "peer/daemon/poll_set.hpp"
#include "peer/daemon/signals.hpp"

namespace gossip::daemon {

/// What ends a daemon: SIGINT, SIGTERM, or the end of the trainer that has started it.
class Stop {
 public:
  explicit Stop(std::optional<pid_t> parent)
      : parent_(parent), owner_(parent ? watch_pid(*parent) : Descriptor()) {}

  void watch(PollSet& poll) {
    poll.add(signals_.descriptor(), [this] { requested_ = true; });
    if (owner_) poll.add(owner_.get(), [this] { requested_ = true; });
  }

  void wait(Clock::duration at_most) {
    PollSet poll;
    watch(poll);
    poll.wake_by(Clock::now() + at_most);
    poll.wait();
  }

  /// Without pidfd, the end of the parent is noticed at the next wake-up.
  [[nodiscard]] bool requested() const { return requested_ || (parent_ && getppid() != *parent_); }

 private:
  Signals signals_{SIGINT, SIGTERM};
  std::optional<pid_t> parent_;
  Descriptor owner_;
  bool requested_ = false;
};

}  // namespace gossip::daemon

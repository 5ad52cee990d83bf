#pragma once

#include "peer/daemon/poll_set.hpp"
#include "peer/daemon/signals.hpp"

namespace gossip::daemon {

/// What ends a daemon: SIGINT, SIGTERM, or the end of the process that it was started for.
class Stop {
 public:
  explicit Stop(std::optional<pid_t> owner) : owner_(owner ? watch_pid(*owner) : Descriptor()) {
    requested_ = owner && !owner_ && errno == ESRCH;
  }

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

  [[nodiscard]] bool requested() const { return requested_; }

 private:
  Signals signals_{SIGINT, SIGTERM};
  Descriptor owner_;
  bool requested_ = false;
};

}  // namespace gossip::daemon

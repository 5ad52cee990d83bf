#pragma once

#include <condition_variable>
#include <thread>

#include "proto/local_messages.hpp"

namespace gossip::client {

/// Shows the daemon that this process runs, which tells a busy trainer from a frozen one.
class Pulse {
 public:
  explicit Pulse(Flags& flags)
      : thread_([&flags](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any timer;
          while (!stop.stop_requested()) {
            flags.pulse = true;
            timer.wait_for(lock, stop, std::chrono::milliseconds(400), [] { return false; });
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace gossip::client

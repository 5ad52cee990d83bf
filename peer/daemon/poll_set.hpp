#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>
#include <vector>
#include <zmq.hpp>

namespace gossip::daemon {

using Clock = std::chrono::steady_clock;

/// The things to wait for in one turn of an event loop, each with what to do when it is ready.
class PollSet {
 public:
  using Handler = std::function<void()>;

  void add(int descriptor, Handler handler, short events = ZMQ_POLLIN) {
    items_.push_back({nullptr, descriptor, events, 0});
    handlers_.push_back(std::move(handler));
  }

  void add(zmq::socket_t& socket, Handler handler) {
    items_.push_back({socket.handle(), 0, ZMQ_POLLIN, 0});
    handlers_.push_back(std::move(handler));
  }

  void wake_by(Clock::time_point time) { wake_at_ = std::min(wake_at_, time); }

  /// Runs the ready handlers in the order they were added, and empties the set.
  void wait() {
    using namespace std::chrono_literals;
    const auto left = std::exchange(wake_at_, Clock::time_point::max()) - Clock::now();
    const auto timeout =
        std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Clock::duration>(left, 0s, 1h));
    if (zmq_poll(items_.data(), static_cast<int>(items_.size()), timeout.count()) < 0 &&
        zmq_errno() != EINTR) {
      throw zmq::error_t();
    }
    for (std::size_t index = 0; index < items_.size(); ++index) {
      if (items_[index].revents != 0) handlers_[index]();
    }
    items_.clear();
    handlers_.clear();
  }

 private:
  std::vector<zmq::pollitem_t> items_;
  std::vector<Handler> handlers_;
  Clock::time_point wake_at_ = Clock::time_point::max();
};

}  // namespace gossip::daemon

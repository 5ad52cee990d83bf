#pragma once

#include <optional>

#include "peer/daemon/key.hpp"
#include "peer/daemon/poll_set.hpp"
#include "topology/address.hpp"

namespace gossip::daemon {

/// A DEALER socket that sends to one peer. It serves for one connection: ZeroMQ never redials after
/// a protocol error, so one that has ended is replaced.
class Dealer {
 public:
  enum class State : std::uint8_t { dialling, up, lost, rejected };

  Dealer(zmq::context_t& context, const Address& address, const std::optional<Key>& key);
  Dealer(const Dealer&) = delete;
  Dealer& operator=(const Dealer&) = delete;
  ~Dealer();

  /// Becomes readable when `update` has work to do.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  State update();
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool has_ended() const { return state_ > State::up; }

  /// Never blocks: a message to a peer that is far behind is dropped.
  void send(std::string_view header, zmq::message_t payload);

  /// Makes the end of this connection throw away even what the kernel has yet to send.
  void discard_unsent();
  /// Makes it wait briefly for what is queued instead.
  void linger();

 private:
  zmq::socket_t dealer_;
  zmq::socket_t monitor_;
  int descriptor_;
  int connection_ = -1;
  State state_ = State::dialling;
};

}  // namespace gossip::daemon

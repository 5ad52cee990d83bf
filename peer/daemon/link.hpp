#pragma once

#include <optional>

#include "peer/daemon/key.hpp"
#include "peer/daemon/poll_set.hpp"
#include "topology/address.hpp"

namespace gossip::daemon {

/// The DEALER socket that sends to one peer. It serves for one connection: ZeroMQ never redials
/// after a protocol error, so a link that has ended is replaced by a new one.
class Link {
 public:
  enum class State : std::uint8_t { dialling, up, lost, rejected };

  Link(zmq::context_t& context, const Address& address, const std::optional<Key>& key);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Becomes readable when `update` has work to do.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  State update();

  /// Never blocks: a message to a peer that is unreachable or far behind is dropped.
  void send(std::string_view header, zmq::message_t payload);

 private:
  zmq::socket_t dealer_;
  zmq::socket_t monitor_;
  int descriptor_;
  State state_ = State::dialling;
};

}  // namespace gossip::daemon

#pragma once

#include <optional>

#include "peer/core/events.hpp"
#include "peer/daemon/key.hpp"
#include "peer/daemon/poll_set.hpp"
#include "topology/address.hpp"

namespace gossip::daemon {

/// The DEALER sockets that send to one peer, one for each lane. A link serves for one connection of
/// the control lane: ZeroMQ never redials after a protocol error, so one that has ended is replaced.
class Link {
 public:
  enum class State : std::uint8_t { dialling, up, lost, rejected };

  Link(zmq::context_t& context, Address address, const std::optional<Key>& key);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Becomes readable when `update` has work to do.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  State update();
  [[nodiscard]] State state() const { return state_; }

  /// Never blocks: a message to a peer that is unreachable or far behind is dropped.
  void send(core::Lane lane, std::string_view header, zmq::message_t payload);
  void purge_bulk() { bulk_.close(); }

 private:
  void dial(zmq::socket_t& dealer) const;

  zmq::context_t& context_;
  Address address_;
  const std::optional<Key>& key_;
  zmq::socket_t control_;
  zmq::socket_t bulk_;  ///< Dialled for the first shard, which most pairs of peers never swap.
  zmq::socket_t monitor_;
  int descriptor_;
  State state_ = State::dialling;
};

}  // namespace gossip::daemon

#include "peer/daemon/link.hpp"

#include <fmt/format.h>

#include <cstring>

#include "peer/local/descriptor.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {

Link::Link(zmq::context_t& context, const Address& address, const std::optional<Key>& key)
    : dealer_(context, zmq::socket_type::dealer),
      monitor_(context, zmq::socket_type::pair),
      descriptor_(monitor_.get(zmq::sockopt::fd)) {
  static std::uint64_t links_made = 0;
  const std::string events = fmt::format("inproc://link-{}", ++links_made);
  checked(zmq_socket_monitor(dealer_.handle(), events.c_str(),
                             ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED),
          "monitor a socket");
  monitor_.connect(events);
  update();  // ZeroMQ signals a socket's descriptor only after a read has found it empty.

  dealer_.set(zmq::sockopt::immediate, true);
  dealer_.set(zmq::sockopt::sndtimeo, 0);
  dealer_.set(zmq::sockopt::ipv6, address.is_ipv6());
  dealer_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(max_header_bytes));
  dealer_.set(zmq::sockopt::reconnect_ivl, 10);
  dealer_.set(zmq::sockopt::reconnect_ivl_max, 500);
  // A link to a peer that is no neighbour is idle until the end, and firewalls forget idle ones.
  dealer_.set(zmq::sockopt::tcp_keepalive, 1);
  dealer_.set(zmq::sockopt::tcp_keepalive_idle, 60);
  if (key) {
    dealer_.set(zmq::sockopt::curve_serverkey, key->public_part);
    dealer_.set(zmq::sockopt::curve_publickey, key->public_part);
    dealer_.set(zmq::sockopt::curve_secretkey, key->secret);
  }
  dealer_.connect("tcp://" + address.text());
}

// An event for a monitor that nobody reads any more would block the I/O thread.
Link::~Link() { zmq_socket_monitor(dealer_.handle(), nullptr, 0); }

Link::State Link::update() {
  zmq::message_t frame;
  while (monitor_.recv(frame, zmq::recv_flags::dontwait)) {
    if (!frame.more()) continue;  // An event's second frame only names the endpoint.
    std::uint16_t event = 0;
    std::memcpy(&event, frame.data(), sizeof event);
    if (state_ == State::dialling) {
      state_ = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED ? State::up : State::rejected;
    } else if (state_ == State::up) {
      state_ = State::lost;
    }
  }
  // A send that may not wait can overlook a connection made in the last millisecond; this cannot.
  if (state_ == State::up) std::ignore = dealer_.get(zmq::sockopt::events);
  return state_;
}

void Link::send(std::string_view header, zmq::message_t payload) {
  const auto more = payload.empty() ? zmq::send_flags::none : zmq::send_flags::sndmore;
  if (dealer_.send(zmq::buffer(header), more) && !payload.empty()) {
    std::ignore = dealer_.send(payload, zmq::send_flags::none);
  }
}

}  // namespace gossip::daemon

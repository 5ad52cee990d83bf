#include "peer/daemon/link.hpp"

#include <fmt/format.h>

#include <cstring>

#include "peer/local/descriptor.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {

Link::Link(zmq::context_t& context, Address address, const std::optional<Key>& key)
    : context_(context),
      address_(std::move(address)),
      key_(key),
      control_(context, zmq::socket_type::dealer),
      monitor_(context, zmq::socket_type::pair),
      descriptor_(monitor_.get(zmq::sockopt::fd)) {
  static std::uint64_t links_made = 0;
  const std::string events = fmt::format("inproc://link-{}", ++links_made);
  checked(zmq_socket_monitor(control_.handle(), events.c_str(),
                             ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED),
          "monitor a socket");
  monitor_.connect(events);
  update();  // ZeroMQ signals a socket's descriptor only after a read has found it empty.
  control_.set(zmq::sockopt::immediate, true);
  dial(control_);
}

// An event for a monitor that nobody reads any more would block the I/O thread.
Link::~Link() { zmq_socket_monitor(control_.handle(), nullptr, 0); }

void Link::dial(zmq::socket_t& dealer) const {
  dealer.set(zmq::sockopt::sndtimeo, 0);
  dealer.set(zmq::sockopt::ipv6, address_.is_ipv6());
  dealer.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(max_header_bytes));
  dealer.set(zmq::sockopt::reconnect_ivl, 10);
  dealer.set(zmq::sockopt::reconnect_ivl_max, 500);
  // Left to itself, TCP retries ever more seldom, and would miss the end of a partition by minutes.
  dealer.set(zmq::sockopt::connect_timeout, 3000);
  dealer.set(zmq::sockopt::tcp_maxrt, 15'000);
  // In a large group a link can be idle for long, and firewalls forget idle ones.
  dealer.set(zmq::sockopt::tcp_keepalive, 1);
  dealer.set(zmq::sockopt::tcp_keepalive_idle, 60);
  if (key_) {
    dealer.set(zmq::sockopt::curve_serverkey, key_->public_part);
    dealer.set(zmq::sockopt::curve_publickey, key_->public_part);
    dealer.set(zmq::sockopt::curve_secretkey, key_->secret);
  }
  dealer.connect("tcp://" + address_.text());
}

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
  if (state_ == State::up) std::ignore = control_.get(zmq::sockopt::events);
  return state_;
}

void Link::send(core::Lane lane, std::string_view header, zmq::message_t payload) {
  if (lane == core::Lane::bulk && !bulk_) {
    bulk_ = zmq::socket_t(context_, zmq::socket_type::dealer);
    dial(bulk_);
  }
  zmq::socket_t& dealer = lane == core::Lane::bulk ? bulk_ : control_;
  const auto more = payload.empty() ? zmq::send_flags::none : zmq::send_flags::sndmore;
  if (dealer.send(zmq::buffer(header), more) && !payload.empty()) {
    std::ignore = dealer.send(payload, zmq::send_flags::none);
  }
}

}  // namespace gossip::daemon

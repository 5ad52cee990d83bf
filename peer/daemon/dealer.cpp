#include "peer/daemon/dealer.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <cstring>

#include "peer/local/descriptor.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {

Dealer::Dealer(zmq::context_t& context, const Address& address, const std::optional<Key>& key)
    : dealer_(context, zmq::socket_type::dealer),
      monitor_(context, zmq::socket_type::pair),
      descriptor_(monitor_.get(zmq::sockopt::fd)) {
  static std::uint64_t dealers_made = 0;
  const std::string events = fmt::format("inproc://dealer-{}", ++dealers_made);
  checked(zmq_socket_monitor(
              dealer_.handle(), events.c_str(),
              ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED),
          "monitor a socket");
  monitor_.connect(events);
  update();  // ZeroMQ signals a socket's descriptor only after a read has found it empty.

  dealer_.set(zmq::sockopt::sndtimeo, 0);
  dealer_.set(zmq::sockopt::ipv6, address.is_ipv6());
  dealer_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(max_header_bytes));
  dealer_.set(zmq::sockopt::reconnect_ivl, 10);
  dealer_.set(zmq::sockopt::reconnect_ivl_max, 500);
  // Left to itself, TCP retries ever more seldom, and would miss the end of a partition by minutes.
  dealer_.set(zmq::sockopt::connect_timeout, 3000);
  dealer_.set(zmq::sockopt::tcp_maxrt, 15'000);
  // In a large group a link can be idle for long, and firewalls forget idle ones.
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
Dealer::~Dealer() { zmq_socket_monitor(dealer_.handle(), nullptr, 0); }

Dealer::State Dealer::update() {
  zmq::message_t frame;
  while (monitor_.recv(frame, zmq::recv_flags::dontwait)) {
    if (!frame.more() || has_ended()) continue;  // An event's second frame only names the endpoint.
    std::uint16_t event = 0;
    std::memcpy(&event, frame.data(), sizeof event);
    if (event == ZMQ_EVENT_CONNECTED) {
      std::memcpy(&connection_, frame.data<char>() + sizeof event, sizeof connection_);
    } else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      state_ = State::up;
    } else {
      state_ = state_ == State::up ? State::lost : State::rejected;
    }
  }
  return state_;
}

void Dealer::send(std::string_view header, zmq::message_t payload) {
  const auto more = payload.empty() ? zmq::send_flags::none : zmq::send_flags::sndmore;
  if (dealer_.send(zmq::buffer(header), more) && !payload.empty()) {
    std::ignore = dealer_.send(payload, zmq::send_flags::none);
  }
}

void Dealer::linger() {
  if (update() == State::up) dealer_.set(zmq::sockopt::linger, 100);
}

// ZeroMQ has no option for this. If it has just closed the descriptor, and given the number to
// another connection, all that follows is that this one too will end abruptly.
void Dealer::discard_unsent() {
  const ::linger abruptly{.l_onoff = 1, .l_linger = 0};
  if (update() != State::up) return;
  setsockopt(connection_, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
}

}  // namespace gossip::daemon

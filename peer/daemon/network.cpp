#include "peer/daemon/network.hpp"

#include <spdlog/spdlog.h>

#include <array>
#include <zmq_addon.hpp>

#include "proto/codec.hpp"

namespace gossip::daemon {
namespace {

using namespace std::chrono_literals;

zmq::context_t make_context() {
  // A peer takes six sockets, and closed ones count for a moment.
  zmq::context_t context(1, 12 * max_peers);
  context.set(zmq::ctxopt::blocky, 0);
  return context;
}

/// A name may resolve to an address that is not on any of our interfaces, or only on loopback.
std::string interface_for(const Address& own, bool everywhere) {
  if (everywhere) return fmt::format("*:{}", own.port);
  if (own.is_numeric()) return own.text();
  return fmt::format("{}:{}", own.host == "localhost" ? "127.0.0.1" : "*", own.port);
}

}  // namespace

Network::Network(const Config& config, const Address& own, Handlers handlers)
    : config_(config),
      handlers_(std::move(handlers)),
      context_(make_context()),
      authenticator_(context_, zmq::socket_type::rep),
      router_(context_, zmq::socket_type::router) {
  if (config.security == Security::curve) {
    key_ = uses_key_file(config) ? Key::for_job(config.job) : Key::generate();
  }
  authenticator_.bind("inproc://zeromq.zap.01");
  answer_authentication();
  listen(own);
}

void Network::listen(const Address& own) {
  router_.set(zmq::sockopt::ipv6, own.is_ipv6());
  router_.set(zmq::sockopt::backlog, static_cast<int>(max_peers));
  router_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(max_header_bytes));
  // Or connections from hosts that have vanished would stay open for ever.
  router_.set(zmq::sockopt::tcp_keepalive, 1);
  router_.set(zmq::sockopt::tcp_keepalive_idle, 60);
  // Without a domain, stray bytes would be read as messages of ZeroMQ's oldest protocol.
  router_.set(zmq::sockopt::zap_domain, "gossipd");
  if (key_) {
    router_.set(zmq::sockopt::curve_server, true);
    router_.set(zmq::sockopt::curve_secretkey, key_->secret);
  }
  try {
    router_.bind("tcp://" + interface_for(own, config_.listens_everywhere));
  } catch (const zmq::error_t& error) {
    throw std::runtime_error(
        fmt::format("cannot listen on {}, this peer's address: {}{}", own.text(), error.what(),
                    config_.learns_addresses() ? "; set GOSSIP_PORT to a free port" : ""));
  }
}

void Network::watch(PollSet& poll) {
  poll.add(authenticator_.get(zmq::sockopt::fd), [this] { answer_authentication(); });
  poll.add(router_, [this] { receive_messages(); });
  for (auto& [rank, route] : routes_) {
    if (!route.control && route.dial_at <= Clock::now()) {
      route.control.emplace(context_, route.address, key_);
      route.dial_at = Clock::now();
    }
    if (route.control) {
      poll.add(route.control->descriptor(), [this, peer = rank] { update_link(peer); });
    } else {
      poll.wake_by(route.dial_at);
    }
    if (route.bulk) poll.add(route.bulk->descriptor(), [this, peer = rank] { update_bulk(peer); });
  }
}

void Network::dial(Rank rank, const Address& address) {
  Route& route = routes_[rank];
  // A link that is young may be in its handshake, and one that is old may be between attempts.
  const bool idles = !route.control || (route.control->state() == Dealer::State::dialling &&
                                        Clock::now() - route.dial_at > 1s);
  if (route.address == address && !idles) return;
  route.control.reset();
  route.bulk.reset();
  route.address = address;
  route.dial_at = {};
}

void Network::send(Rank to, core::Lane lane, std::string_view header, zmq::message_t payload) {
  if (!routes_.contains(to)) return;
  Route& route = routes_.at(to);
  if (!route.control || route.control->state() != Dealer::State::up) return;
  if (lane == core::Lane::bulk && !route.bulk) route.bulk.emplace(context_, route.address, key_);
  std::optional<Dealer>& dealer = lane == core::Lane::bulk ? route.bulk : route.control;
  if (dealer) dealer->send(header, std::move(payload));
}

void Network::say_goodbye() {
  for (auto& [rank, route] : routes_) {
    if (route.control) route.control->linger();
  }
}

void Network::purge_bulk(Rank to) {
  if (!routes_.contains(to)) return;
  std::optional<Dealer>& bulk = routes_.at(to).bulk;
  if (bulk) bulk->discard_unsent();
  bulk.reset();
}

// The exchange notices what was lost, and sends it again.
void Network::update_bulk(Rank rank) {
  std::optional<Dealer>& bulk = routes_.at(rank).bulk;
  if (bulk && bulk->update() > Dealer::State::up) bulk.reset();
}

void Network::receive_messages() {
  constexpr int fair_share = 16;
  std::vector<zmq::message_t> frames;  // The sender's routing id, the header, the payload.
  for (int count = 0; count < fair_share; ++count, frames.clear()) {
    if (!zmq::recv_multipart(router_, std::back_inserter(frames), zmq::recv_flags::dontwait))
      return;
    frames.resize(3);
    handlers_.message(frames[1].to_string_view(), frames[2]);
  }
}

void Network::update_link(Rank rank) {
  Route& route = routes_.at(rank);
  const Dealer::State state = route.control ? route.control->update() : Dealer::State::dialling;
  if (state == Dealer::State::dialling) return;
  route.rejections = state == Dealer::State::rejected ? route.rejections + 1 : 0;
  if (route.rejections == 2) {  // Once may be a daemon that was just stopping.
    spdlog::warn(
        "{} hung up during the handshake. If it is rank {}, it needs the same security "
        "setting{}",
        route.address.text(), rank,
        key_ ? " and a copy of the key file " + key_file_of(config_.job).string() : "");
  }
  if (state != Dealer::State::up) {
    route.control.reset();
    purge_bulk(rank);
    route.dial_at = Clock::now() + (state == Dealer::State::lost ? 10ms : 500ms);
  }
  handlers_.link(rank, state == Dealer::State::up);
}

// CURVE alone admits anyone who knows our public key. This (ZAP, ZeroMQ RFC 27) admits only clients
// that have proved that they hold the job's secret key.
void Network::answer_authentication() {
  constexpr std::size_t request_id = 1;
  constexpr std::size_t client_key = 6;
  std::array<std::uint8_t, 32> ours{};
  if (key_) zmq_z85_decode(ours.data(), key_->public_part.c_str());
  std::vector<zmq::message_t> request;
  while (
      zmq::recv_multipart(authenticator_, std::back_inserter(request), zmq::recv_flags::dontwait)) {
    request.resize(client_key + 1);
    const bool admitted = !key_ || request[client_key] == zmq::message_t(ours.data(), ours.size());
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[request_id].to_string_view()),
        admitted ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    zmq::send_multipart(authenticator_, reply);
    request.clear();
  }
}

}  // namespace gossip::daemon

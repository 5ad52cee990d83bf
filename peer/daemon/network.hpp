#pragma once

#include <map>

#include "peer/core/events.hpp"
#include "peer/daemon/dealer.hpp"
#include "topology/config.hpp"

namespace gossip::daemon {

/// Our side of the TCP mesh: one ROUTER on our port that everything arrives on, and a DEALER for
/// each lane to each other peer. A message is a header frame, and perhaps a frame of shard bytes.
class Network {
 public:
  struct Handlers {
    std::function<void(std::string_view header, zmq::message_t& payload)> message;
    std::function<void(Rank rank, bool up)> link;
  };

  Network(const Config& config, const Address& own, Handlers handlers);

  void watch(PollSet& poll);
  /// Keeps a link to this peer from now on. If it is down, the next attempt is made at once.
  void dial(Rank rank, const Address& address);
  void send(Rank to, core::Lane lane, std::string_view header, zmq::message_t payload = {});
  void purge_bulk(Rank to);
  /// Gives our last messages a moment to leave, or a clean leave would look like a crash.
  void say_goodbye();

 private:
  struct Route {
    Address address;
    std::optional<Dealer> control;
    std::optional<Dealer> bulk;  ///< Dialled for the first shard, which most pairs never swap.
    Clock::time_point dial_at;
    std::uint64_t rejections = 0;  ///< In a row.
  };

  void listen(const Address& own);
  void receive_messages();
  void update_link(Rank rank);
  void update_bulk(Rank rank);
  void answer_authentication();

  const Config& config_;
  Handlers handlers_;
  std::optional<Key> key_;
  zmq::context_t context_;
  zmq::socket_t authenticator_;
  zmq::socket_t router_;
  std::map<Rank, Route> routes_;
};

}  // namespace gossip::daemon

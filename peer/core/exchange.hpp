#pragma once

#include <map>

#include "peer/core/state.hpp"

// An exchange moves shards between us and some peers, over one leg for each. Rounds, both halves of
// a meeting and a joiner's copy are all exchanges; they differ in which shards go which way.
//
// The receiver drives a leg. Its first Request offers the exchange, and each one grants credit and
// acknowledges what its trainer has taken. A leg is complete when both sides have taken everything,
// and only then may the snapshot be overwritten.

namespace gossip::core {

struct Leg {
  ShardRange send;
  ShardRange receive;
  double weight = 0;

  Time joined_at = never;  ///< When the peer showed that it is in this exchange.
  bool dropped = false;
  Standing standing;  ///< The peer's.
  Time last_progress{};

  /// These count shards in the order of travel, which begins at `start` and wraps around.
  struct Incoming {
    std::uint32_t start = 0;
    std::uint32_t granted = 0;
    std::uint32_t arrived = 0;
    std::uint32_t taken = 0;
    std::uint64_t segment = 0;  ///< Not 0 if we read in place, which needs no slots.
    bool news = false;          ///< The peer has not heard the latest of these.
  } in;

  struct Outgoing {
    std::uint32_t start = 0;
    std::uint32_t allowed = 0;
    std::uint32_t sent = 0;
    std::uint32_t taken = 0;
    bool in_place = false;
  } out;

  void join(Time now) { joined_at = std::min(joined_at, now); }
  [[nodiscard]] bool joined() const { return joined_at != never; }
  [[nodiscard]] bool complete() const {
    return in.taken == receive.count && out.taken == send.count;
  }
  [[nodiscard]] bool open() const { return !dropped && !complete(); }
};

class Exchange {
 public:
  using Legs = std::map<Rank, Leg>;

  Exchange(State& state, ExchangeId id, Legs legs);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() = default;

  [[nodiscard]] ExchangeId id() const { return id_; }
  [[nodiscard]] const Legs& legs() const { return legs_; }
  [[nodiscard]] std::vector<Rank> open_legs() const;
  [[nodiscard]] bool has_open_leg(ExchangeId id, Rank peer) const;
  [[nodiscard]] bool failed() const;

  // The first two need an open leg to `from`.
  void on_request(Rank from, const Request& request);
  void on_shards(Rank from, const Shards& shards, std::size_t payload_bytes);
  void on_taken(const Inbox::Delivery& delivery);

  /// Grants and sends whatever has become possible.
  void advance();

  /// Gives up a leg, if it is open, and tells the peer.
  void decline(Rank peer, std::uint64_t current_round);
  void decline_all(std::uint64_t current_round);
  /// The same without a word, for a peer that knows.
  void drop(Rank peer);

 private:
  [[nodiscard]] std::uint32_t credit_limit() const;
  [[nodiscard]] std::uint32_t credit_for(const Leg& leg) const;
  [[nodiscard]] double weight_to_apply(const Leg& leg) const;
  void grant_credit();
  void send_shards(Rank peer, Leg& leg);

  State& state_;
  ExchangeId id_;
  std::uint64_t serial_;
  Standing standing_;
  Legs legs_;
};

}  // namespace gossip::core

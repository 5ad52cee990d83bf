#pragma once

#include <variant>

#include "proto/layout.hpp"

// What daemons say to each other. docs/protocol.md tells how these fit together.
// `fields` gives each message's wire order; changing one means a new `protocol_version`.

namespace gossip {

/// What a peer's trainer is doing. Start, consensus and finish are the three kinds of meeting.
enum class Phase : std::uint8_t {
  absent,  ///< No trainer is attached, but one may come.
  start,
  training,
  consensus,
  finish,
  retired,  ///< No trainer will come.
};
constexpr Phase last_of(Phase /*tag*/) { return Phase::retired; }

/// Why a Status is sent. All but `news` ask for one in return.
enum class Occasion : std::uint8_t {
  news,
  ping,
  connected,  ///< What the sender sent before this connection may have been lost.
};
constexpr Occasion last_of(Occasion /*tag*/) { return Occasion::connected; }

/// Sent to everyone when it changes, and as a ping. It holds state and not events, so losing or
/// repeating one does no harm.
struct Status {
  std::uint64_t serial = 0;
  Phase phase = Phase::absent;
  std::uint64_t layout_digest = 0;
  std::uint64_t segment = 0;  ///< Names the attached trainer's shared memory; 0 without one.
  std::uint64_t next_round = 0;
  std::uint64_t ballot = 0;  ///< Numbers the attempts at meetings.
  std::uint64_t holds = 0;   ///< The last attempt whose whole result this peer had.
  Occasion occasion = Occasion::news;

  auto fields() {
    return std::tie(serial, phase, layout_digest, segment, next_round, ballot, holds, occasion);
  }
};

/// Sent to a peer whose layout digest differs, so that it can name the tensor.
struct Tensors {
  Layout layout;

  auto fields() { return std::tie(layout); }
};

enum class Purpose : std::uint8_t { round, reduce, gather, join };
constexpr Purpose last_of(Purpose /*tag*/) { return Purpose::join; }

struct ExchangeId {
  Purpose purpose = Purpose::round;
  std::uint64_t number = 0;

  bool operator==(const ExchangeId&) const = default;
  auto fields() { return std::tie(purpose, number); }
};

/// What two peers need to tell whether one of them is stale, in nanoseconds.
struct Standing {
  std::uint64_t absence = 0;  ///< Its longest pause, if it has skipped many rounds since it mixed.
  std::uint64_t pace = 0;     ///< The time between its last two rounds.

  auto fields() { return std::tie(absence, pace); }
};

/// Asks for shards, gives the credit to send them, and acknowledges them. Counts are cumulative.
struct Request {
  ExchangeId exchange;
  double weight = 0;
  std::uint32_t start = 0;  ///< The shard to begin with; the order wraps around.
  std::uint32_t credit = 0;
  std::uint32_t taken = 0;
  std::uint64_t segment = 0;  ///< The sender's shared memory, if the asker can read it in place.
  Standing standing;

  auto fields() { return std::tie(exchange, weight, start, credit, taken, segment, standing); }
};

/// One shard, with its bytes in the next frame, or several that are ready in shared memory.
struct Shards {
  ExchangeId exchange;
  double weight = 0;
  std::uint32_t position = 0;  ///< How many went before.
  std::uint32_t count = 0;

  auto fields() { return std::tie(exchange, weight, position, count); }
};

/// The sender takes no further part in this exchange.
struct Decline {
  ExchangeId exchange;
  std::uint64_t current_round = 0;  ///< Where a peer that fell behind can find the sender.

  auto fields() { return std::tie(exchange, current_round); }
};

using PeerMessage = std::variant<Status, Tensors, Request, Shards, Decline>;

struct Envelope {
  std::string job;
  std::uint64_t fingerprint = 0;
  Rank from = 0;
  std::uint64_t incarnation = 0;  ///< Differs each time that the sender's daemon starts.
  PeerMessage message;

  auto fields() { return std::tie(job, fingerprint, from, incarnation, message); }
};

}  // namespace gossip

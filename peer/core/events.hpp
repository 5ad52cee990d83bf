#pragma once

#include <chrono>

#include "proto/local_messages.hpp"

// Everything that goes into the protocol core, and everything that comes out.

namespace gossip::core {

/// Since any fixed moment; the core never reads a clock.
using Time = std::chrono::nanoseconds;
inline constexpr Time never = Time::max();

struct FromPeer {
  Envelope envelope;
  std::size_t payload_bytes = 0;  ///< The size of the frame that followed it.
};

/// A trainer has attached. `segment` names its shared memory, and is never 0.
struct TrainerCame {
  Attach attach;
  std::uint64_t segment = 0;
};

struct TrainerLeft {};

/// Messages to this peer can now be sent, or no longer.
struct LinkChanged {
  Rank rank = 0;
  bool up = false;
};

/// Only time has passed.
struct Tick {};

using Event = std::variant<FromPeer, Command, TrainerCame, TrainerLeft, LinkChanged, Tick>;

struct Send {
  Rank to = 0;
  PeerMessage message;
  std::optional<Shard> payload;  ///< From our trainer's snapshot.
};

/// Copy the payload of the event being handled into the trainer's shared memory.
struct Store {
  std::size_t offset = 0;
};

struct Tell {
  Notice notice;
};

/// Offer our trainer's shared memory to this peer's daemon, if that runs on this host.
struct LendSegment {
  Rank to = 0;
};

/// Hand the shared memory that this peer lent us to our trainer.
struct ShareBorrowed {
  Rank rank = 0;
};

/// Let go of the shared memory that this peer lent us.
struct ReturnBorrowed {
  Rank rank = 0;
};

enum class Severity : std::uint8_t { info, warning };

struct Log {
  Severity severity = Severity::info;
  std::string text;
};

using Effect = std::variant<Send, Store, Tell, LendSegment, ShareBorrowed, ReturnBorrowed, Log>;

}  // namespace gossip::core

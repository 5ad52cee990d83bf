#pragma once

#include <algorithm>
#include <chrono>
#include <variant>

#include "proto/peer_messages.hpp"

// What travels over a daemon's local socket: commands to it, and notices to its trainer.

namespace gossip {

/// A trainer's shared memory holds its snapshot, then an inbox with this many one-shard slots.
inline constexpr std::uint32_t inbox_slots = 64;

constexpr std::size_t slot_offset(std::size_t snapshot_bytes, std::uint32_t slot) {
  return snapshot_bytes + (slot * max_shard_bytes);
}

constexpr std::size_t segment_bytes(std::size_t snapshot_bytes) {
  return slot_offset(snapshot_bytes, inbox_slots);
}

/// How often a daemon sends Waiting to a trainer that waits.
inline constexpr std::chrono::milliseconds waiting_interval{100};

/// How long a meeting bears with a daemon that says nothing. Leaving a live peer out of a mean
/// costs more than leaving it out of a round, so a short `patience` does not shorten this.
constexpr std::chrono::milliseconds silence_limit(std::chrono::milliseconds patience) {
  return std::max<std::chrono::milliseconds>(patience, std::chrono::seconds(5));
}

/// Comes with the descriptor of the trainer's shared memory. Opens the start meeting.
struct Attach {
  std::uint64_t fingerprint = 0;
  Layout layout;
  bool resuming = false;  ///< The trainer has the group's model already; only its daemon is new.

  auto fields() { return std::tie(fingerprint, layout, resuming); }
};

struct BeginRound {
  std::uint32_t published = 0;
  bool urgent = false;  ///< As if Hurry followed.

  auto fields() { return std::tie(published, urgent); }
};

/// The first `count` shards of the snapshot are ready to be sent.
struct Published {
  std::uint32_t count = 0;

  auto fields() { return std::tie(count); }
};

/// The trainer now waits for its round, so `patience` applies.
struct Hurry {};

/// The trainer is done with the oldest `count` notices of the types Arrived and Convened.
struct Taken {
  std::uint32_t count = 0;

  auto fields() { return std::tie(count); }
};

struct Meet {
  Phase phase = Phase::consensus;

  auto fields() { return std::tie(phase); }
};

/// Ends the open round or meeting now.
struct Cancel {};

/// From a launcher: this rank's trainer has ended, and nobody should wait for another.
struct Retire {};

/// From another daemon on this host, with the descriptor of its trainer's shared memory.
struct Lend {
  std::uint64_t fingerprint = 0;
  Rank rank = 0;
  std::uint64_t segment = 0;

  auto fields() { return std::tie(fingerprint, rank, segment); }
};

using Command =
    std::variant<Attach, BeginRound, Published, Hurry, Taken, Meet, Cancel, Retire, Lend>;

struct Arrived {
  Purpose purpose = Purpose::round;
  Rank from = 0;
  ShardRange shards;
  double weight = 0;
  std::optional<std::uint32_t> slot;  ///< Empty: read them in place, in the sender's snapshot.

  auto fields() { return std::tie(purpose, from, shards, weight, slot); }
};

/// An attempt at a meeting begins. The trainer takes a snapshot, and will work out the mean of its
/// `share` from `terms` peers' shards, and its own if it `contributes`.
struct Convened {
  ShardRange share;
  std::uint32_t terms = 0;
  bool contributes = false;

  auto fields() { return std::tie(share, terms, contributes); }
};

struct RoundEnded {
  std::uint64_t round = 0;
  std::vector<Rank> mixed_with;
  std::vector<Rank> missed;

  auto fields() { return std::tie(round, mixed_with, missed); }
};

/// The meeting's result is in the trainer's snapshot.
struct Met {
  std::vector<Rank> contributors;
  std::vector<Rank> passengers;  ///< They get the result, but their models are not in it.
  std::vector<Rank> missing;

  auto fields() { return std::tie(contributors, passengers, missing); }
};

enum class Failure : std::uint8_t { refused, mismatch, cancelled };
constexpr Failure last_of(Failure /*tag*/) { return Failure::cancelled; }

struct Failed {
  Failure failure = Failure::refused;
  std::string reason;

  auto fields() { return std::tie(failure, reason); }
};

/// Sent while the trainer waits, to show that the daemon is alive and say whom it waits for.
struct Waiting {
  std::string whom;

  auto fields() { return std::tie(whom); }
};

/// With a descriptor, map this peer's shared memory; without one, unmap it.
struct Borrow {
  Rank rank = 0;

  auto fields() { return std::tie(rank); }
};

using Notice = std::variant<Arrived, Convened, RoundEnded, Met, Failed, Waiting, Borrow>;

}  // namespace gossip

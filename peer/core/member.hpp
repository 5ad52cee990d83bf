#pragma once

#include "peer/core/events.hpp"

namespace gossip::core {

/// What we know about another peer.
struct Member {
  /// Its trainer's shared memory, which we may read in place.
  struct Borrowed {
    std::uint64_t segment = 0;
    bool shared_with_trainer = false;
  };

  /// The latest unbroken run of rounds whose graph we drew with it among the members.
  struct Counted {
    std::uint64_t first = 0;
    std::uint64_t end = 0;

    void add(std::uint64_t round) { *this = {round == end ? first : round, round + 1}; }
    [[nodiscard]] bool contains(std::uint64_t round) const { return first <= round && round < end; }
  };

  std::uint64_t incarnation = 0;
  std::uint64_t former_incarnation = 0;
  Status status;
  bool linked = false;
  std::uint32_t unanswered_pings = 0;
  bool silent = false;    ///< It has left too many unanswered.
  Time doubt_until{};     ///< Until then, a missing connection may not mean that it is dead.
  std::string objection;  ///< Why what is sent in its name is being dropped.

  Borrowed borrowed;

  bool came = false;  ///< It has been starting, with any tensors, since our trainer attached.
  bool told_layout = false;
  std::optional<std::string> difference;  ///< Between its tensors and ours.

  Counted counted;
  bool lagging = false;  ///< It missed a round, and we do not wait for it until it turns up.
  std::optional<std::uint64_t> promised_round;  ///< Except in this one, where we told it to come.
  std::uint32_t resume_at = 0;                  ///< The shard at which our last swap was cut short.

  [[nodiscard]] bool in_doubt(Time now) const {
    return now < doubt_until && !has_trainer() && status.phase != Phase::retired;
  }

  [[nodiscard]] bool has_trainer() const {
    return linked && !silent && status.phase != Phase::absent && status.phase != Phase::retired;
  }
};

}  // namespace gossip::core

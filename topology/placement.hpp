#pragma once

#include "topology/config.hpp"

namespace gossip {

/// What takes the place of a file's `peers` under a launcher. Each peer begins with two addresses,
/// and learns the others from rank 0.
struct Rendezvous {
  std::string run;  ///< Tells this job from others on the same hosts.
  Rank world_size = 1;
  Address first;  ///< Rank 0's.
  Address own;
  bool on_one_host = true;
};

/// All that says which peer a daemon is: the arguments of `gossipd run`.
struct Placement {
  /// Throws ConfigError. In the result, `rank` is a position in `peers`.
  [[nodiscard]] Config load() const;
  [[nodiscard]] std::vector<std::string> as_arguments() const;

  std::optional<std::string> file;
  std::int64_t rank = 0;
  /// Workers that hold one model between them gossip only with their like in the other groups.
  Rank group_size = 1;
  Rank group_rank = 0;
  std::optional<Rendezvous> rendezvous;
};

}  // namespace gossip

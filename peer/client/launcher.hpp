#pragma once

#include <optional>
#include <string>

#include "base/rank.hpp"

namespace gossip::client {

/// What torchrun, mpirun or srun tell a worker through its environment.
struct Launcher {
  /// The innermost, since one launcher often starts another. Throws ConfigError.
  static std::optional<Launcher> detect();

  std::string name;
  Rank rank = 0;
  Rank world_size = 1;
  Rank local_rank = 0;
  bool on_one_host = true;
  std::string run;         ///< The same for all workers of this job, and for no others.
  std::string first_host;  ///< Where rank 0 runs, if that is known.
  bool first_host_is_a_guess = false;
};

}  // namespace gossip::client

#pragma once

#include "peer/simulator/trial.hpp"

namespace gossip::daemon {

struct SimulateOptions {
  std::filesystem::path file;
  simulation::Scenario scenario;
  std::uint64_t seeds = 1;
};

/// `gossipd simulate`. Returns 0 if every promise held.
int simulate(const SimulateOptions& options);

}  // namespace gossip::daemon

#pragma once

#include <filesystem>
#include <string>

#include "topology/config.hpp"

namespace gossip::daemon {

/// The job's secret: one CURVE key pair that all its peers share, in Z85.
struct Key {
  std::string secret;
  std::string public_part;

  static Key generate();

  /// Reads the file that GOSSIP_KEY_FILE names, or else the job's file in the user's configuration
  /// folder. Makes it first if there is none, safely even if every rank does so at once.
  static Key for_job(const std::string& job);
};

/// A trainer that runs alone has nobody to share a secret with, and leaves no file behind.
inline bool uses_key_file(const Config& config) {
  const bool is_alone = config.learns_addresses() && config.world_size() == 1;
  return config.security == Security::curve && !is_alone;
}

std::filesystem::path key_file_of(const std::string& job);

}  // namespace gossip::daemon

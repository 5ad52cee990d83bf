#pragma once

#include <unistd.h>

#include <map>
#include <string>
#include <vector>

namespace gossip {

using Environment = std::map<std::string, std::string>;

struct Program {
  std::vector<std::string> command;
  Environment environment;  ///< Added to ours.
  pid_t group = 0;          ///< 0 for a new one.
  int output = STDOUT_FILENO;
  int errors = STDERR_FILENO;
  bool inherits_files = false;
};

/// The process gets no input. Throws if it cannot be started.
pid_t spawn(Program program);

}  // namespace gossip

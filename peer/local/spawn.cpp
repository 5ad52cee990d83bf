#include "peer/local/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>

#include <csignal>
#include <cstring>
#include <system_error>

namespace gossip {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> inherit(const Environment& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!additions.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

pid_t spawn(Program program) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, program.output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, program.errors, STDERR_FILENO);
  if (!program.inherits_files) posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  posix_spawnattr_setpgroup(&attributes, program.group);
  posix_spawnattr_setsigmask(&attributes, &none);

  std::vector<std::string> variables = inherit(program.environment);
  pid_t process = 0;
  const int error =
      posix_spawnp(&process, program.command.front().c_str(), &files, &attributes,
                   pointers_to(program.command).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(),
                            "cannot run " + program.command.front());
  }
  return process;
}

}  // namespace gossip

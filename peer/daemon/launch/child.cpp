#include "peer/daemon/launch/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace gossip::daemon {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    output = Descriptor(ends[0]);
    input = Descriptor(ends[1]);
  }

  Descriptor output;
  Descriptor input;
};

[[noreturn]] void keep_group(int lifeline) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setpgid(0, 0);
  dup2(lifeline, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  char nothing = 0;
  std::ignore = read(STDIN_FILENO, &nothing, 1);
  kill(-getpid(), SIGKILL);
  _exit(1);
}

}  // namespace

ProcessGroup::ProcessGroup() {
  Pipe pipe;
  keeper_ = checked(fork(), "start a process");
  if (keeper_ == 0) keep_group(pipe.output.get());
  setpgid(keeper_, keeper_);  // The keeper does so too; either may run first.
  lifeline_ = std::move(pipe.input);
}

ProcessGroup::~ProcessGroup() {
  signal(SIGKILL);
  while (waitpid(-keeper_, nullptr, 0) > 0) {
  }
}

// The keeper is not reaped before the destructor, so its id cannot have gone to another process.
void ProcessGroup::signal(int number) const { kill(-keeper_, number); }

Relay::Relay(std::string prefix, std::FILE* target) : prefix_(std::move(prefix)), target_(target) {
  Pipe pipe;
  checked(fcntl(pipe.output.get(), F_SETFL, O_NONBLOCK), "set up a pipe");
  input_ = std::move(pipe.input);
  output_ = std::move(pipe.output);
}

void Relay::watch(PollSet& poll) {
  if (output_) poll.add(output_.get(), [this] { copy_some(); });
}

bool Relay::copy_some() {
  std::array<char, 65536> buffer;
  const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
  if (count == 0) output_ = Descriptor();
  if (count <= 0) return false;
  // A progress bar ends its lines with a carriage return alone.
  bool after_return = false;
  for (const char letter : std::string_view(buffer.data(), static_cast<std::size_t>(count))) {
    if (after_return && letter != '\n') emit(std::exchange(partial_, {}));
    partial_ += letter;
    after_return = letter == '\r';
    if (partial_.size() >= buffer.size()) partial_ += '\n';
    if (partial_.back() == '\n') emit(std::exchange(partial_, {}));
  }
  if (after_return) emit(std::exchange(partial_, {}));
  return true;
}

void Relay::finish() {
  // Bounded, in case a process that left the group keeps writing.
  for (int reads = 0; reads < 64 && copy_some(); ++reads) {
  }
  if (!partial_.empty()) emit(std::exchange(partial_, {}) + '\n');
  output_ = Descriptor();
}

void Relay::emit(std::string_view line) const {
  const std::string text = prefix_ + std::string(line);
  std::fwrite(text.data(), 1, text.size(), target_);
  std::fflush(target_);
}

Child::Child(std::vector<std::string> command, const Environment& environment,
             const std::string& prefix)
    : relays_{Relay(prefix, stdout), Relay(prefix, stderr)} {
  const Descriptor output = relays_[0].take_input();
  const Descriptor errors = relays_[1].take_input();
  process_ =
      spawn({std::move(command), environment, group_.id(), output.get(), errors.get(), true});
}

void Child::watch(PollSet& poll) {
  for (Relay& relay : relays_) relay.watch(poll);
}

bool Child::reap() {
  int status = 0;
  if (status_ || waitpid(process_, &status, WNOHANG) <= 0) return false;
  status_ = status;
  signal(SIGKILL);
  for (Relay& relay : relays_) relay.finish();
  return true;
}

int Child::exit_code() const {
  const int status = status_.value_or(0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string Child::fate() const {
  const int status = status_.value_or(0);
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace gossip::daemon

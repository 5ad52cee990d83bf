#pragma once

#include "peer/client/settings.hpp"

namespace gossip::client {

/// Looks after a call while it waits: its timeout, the trainer's interrupts, and saying whom the
/// call waits for.
class Vigil {
 public:
  /// `call` is a noun for messages, such as "start-up".
  Vigil(const Settings& settings, std::string_view call, Clock::time_point deadline);

  /// Whether the call should end. Cheap enough for every turn of a loop.
  bool gives_up(const std::string& whom);

  /// Puts off the timeout. Returns false if it is an interrupt that ends the call.
  bool extend(Clock::duration time);

  void throw_if_interrupted() const;
  /// Throws the timeout or the interrupt.
  [[noreturn]] void fail(const std::string& whom) const;

 private:
  const Settings& settings_;
  std::string_view call_;
  Clock::time_point begun_ = Clock::now();
  Clock::time_point deadline_;
  Clock::time_point next_poll_;
  Clock::duration next_warning_ = std::chrono::seconds(5);
  bool interrupted_ = false;
};

}  // namespace gossip::client

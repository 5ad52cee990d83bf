#pragma once

#include "peer/client/settings.hpp"

namespace gossip::client {

/// The daemon that a trainer starts if it has none. It ends with this object or this process, or at
/// once if somebody else has started one first.
class OwnDaemon {
 public:
  explicit OwnDaemon(const Settings& settings) : settings_(settings) {}
  OwnDaemon(const OwnDaemon&) = delete;
  OwnDaemon& operator=(const OwnDaemon&) = delete;
  ~OwnDaemon();

  /// Does nothing if it has done so lately, or that daemon still runs. Throws, with the cause, if
  /// the last could not start. An empty `key_file` leaves the choice to the daemon.
  void start(const std::string& key_file);

 private:
  /// Whether it has ended, or does within `time`.
  bool reap(std::chrono::milliseconds time);

  const Settings& settings_;
  pid_t process_ = 0;
  Descriptor last_words_;
  Clock::time_point next_try_;
};

}  // namespace gossip::client

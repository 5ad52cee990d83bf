#pragma once

#include "peer/client/absences.hpp"
#include "peer/client/helper_thread.hpp"
#include "peer/client/session.hpp"
#include "peer/client/vigil.hpp"

namespace gossip::client {

/// The calls of gossip.h, as conversations with the daemon.
class Trainer {
 public:
  Trainer(std::span<const gossip_tensor> tensors, const gossip_options* options);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool round_due() const { return steps_to_round_ == 1 || !workspace_; }
  /// A forked child has our objects, but not our threads or our shared memory.
  [[nodiscard]] bool is_forked_copy() const { return process_ != getpid(); }
  void set_stream(void* stream);

  std::optional<Report> step();
  Report average();
  Report meet(Phase phase, double timeout_seconds);

 private:
  void start();
  void require_open() const;
  bool connect(bool resuming);
  bool has_daemon(std::chrono::milliseconds wait);
  void lose_daemon(const std::string& cause);

  std::optional<Report> overlapped_round();
  std::optional<Report> collect();
  Report report_on(const Outcome& outcome, std::optional<double> distance);
  Met hold_meeting(Vigil& vigil);
  Outcome converse(Vigil& vigil, std::chrono::milliseconds silence);
  [[nodiscard]] std::chrono::milliseconds round_silence() const;

  pid_t process_ = getpid();
  Settings settings_;
  Model model_;
  Absences absences_{settings_};
  std::unique_ptr<Workspace> workspace_;  ///< Empty once we have left.
  std::unique_ptr<Session> session_;      ///< Empty while we have no daemon.
  bool welcomed_ = true;                  ///< False until a new daemon has answered.

  /// An overlapped round and the distance that it measured. Until it is collected, its thread has
  /// the session and the workspace.
  std::future<std::pair<Outcome, std::optional<double>>> background_;
  HelperThread<std::pair<Outcome, std::optional<double>>> helper_;
  std::uint32_t steps_to_round_;
  std::uint64_t latest_round_ = 0;
};

}  // namespace gossip::client

#pragma once

#include "peer/simulator/group.hpp"

namespace gossip::simulation {

/// The training loops of a group's trainers, which check the promises that a trainer can see.
class Job {
 public:
  /// Far from any trained model, so that it shows if the least of it is mixed in.
  static constexpr double untrained = 1e12;

  struct Worker {
    Time work{};       ///< Between two rounds.
    double drift = 0;  ///< What that work adds to the model.
    Time pause{};      ///< Once, on top of the next work.
    bool poisoned = false;
    std::uint64_t rounds = 0;
    std::uint64_t last_round = std::numeric_limits<std::uint64_t>::max();  ///< Then it finishes.
    Time waited{};
    Time longest_wait{};
    bool finished = false;
  };

  /// Starts all trainers, and returns when they have one model.
  Job(Group& group, Time work);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { group_.on_free = {}; }

  /// A new trainer for a rank that has none.
  void restart(Rank rank);
  /// Call when its daemon has been replaced.
  void resume(Rank rank);

  std::vector<Worker> workers;

 private:
  enum class Doing : std::uint8_t { joining, working, waiting, finishing };

  struct Loop {
    Doing doing = Doing::joining;
    std::uint64_t turn = 0;  ///< Voids what was planned for an earlier one.
    Time waiting_since{};
  };

  void on_free(Rank rank);
  void work(Rank rank);
  void when_awake(Rank rank, Time delay, void (Job::*action)(Rank));
  void reach_round(Rank rank);
  void go_on(Rank rank);
  void wait(Rank rank, const Command& command);
  void check_patience(Rank rank);

  Group& group_;
  std::vector<Loop> loops_;
};

}  // namespace gossip::simulation

#pragma once

#include "peer/simulator/job.hpp"

namespace gossip::simulation {

/// Plans things that go wrong, each of which is over by `end`. Rank 0 never loses its model, since
/// nobody could promise anything once all had.
class Faults {
 public:
  Faults(Group& group, Job& job, Time end) : group_(group), job_(job), end_(end) {}

  /// So many peers lose their trainer, their host or their power, and come back.
  void plan_churn(Rank count);
  /// A few faults of any kind.
  void plan_chaos();

  /// How many of each kind have happened.
  std::map<std::string, int> happened;

 private:
  using Fault = void (Faults::*)(Rank rank, Time duration);

  void plan(Fault fault, Rank rank);
  void crash(Rank rank, Time duration);
  void replace_daemon(Rank rank, Time duration);
  void freeze_host(Rank rank, Time duration);
  void freeze_trainer(Rank rank, Time duration);
  void pause(Rank rank, Time duration);
  void slow_down(Rank rank, Time duration);
  void poison(Rank rank, Time duration);
  void reset_link(Rank rank, Time duration);
  void cut_one_way(Rank rank, Time duration);
  void partition(Rank rank, Time duration);

  void cut(Rank from, Rank to, Time duration);
  Rank other_than(Rank rank);

  Group& group_;
  Job& job_;
  Time end_;
};

}  // namespace gossip::simulation

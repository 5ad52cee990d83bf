#include "peer/simulator/faults.hpp"

#include <cmath>
#include <numeric>

namespace gossip::simulation {

using namespace std::chrono_literals;

void Faults::plan_churn(Rank count) {
  std::vector<Rank> ranks(group_.size() - 1);
  std::iota(ranks.begin(), ranks.end(), 1);
  for (; count > 0 && !ranks.empty(); --count, ranks.pop_back()) {
    std::swap(ranks[group_.agenda.below(ranks.size())], ranks.back());
    plan(&Faults::crash, ranks.back());
  }
}

void Faults::plan_chaos() {
  constexpr std::array kinds{&Faults::crash,          &Faults::replace_daemon, &Faults::freeze_host,
                             &Faults::freeze_trainer, &Faults::pause,          &Faults::slow_down,
                             &Faults::poison,         &Faults::reset_link,     &Faults::cut_one_way,
                             &Faults::partition};
  Agenda& agenda = group_.agenda;
  for (int count = 2 + agenda.below(8); count > 0; --count) {
    const Fault kind = kinds.at(agenda.below(kinds.size()));
    plan(kind, agenda.below(group_.size()));
  }
}

void Faults::plan(Fault fault, Rank rank) {
  Agenda& agenda = group_.agenda;
  const Time begin = group_.now() + agenda.below(end_ - group_.now());
  const Time duration = agenda.below(std::min<Time>(end_ - begin, 20s));
  agenda.at(begin, [=, this] {
    // Faults do not pile up on a peer that is down or asleep.
    if (group_.has_trainer(rank) && group_.thaws_at(rank) < group_.now()) {
      (this->*fault)(rank, duration);
    }
  });
}

void Faults::crash(Rank rank, Time duration) {
  if (rank == 0) return;
  const int how = group_.agenda.below(3);
  ++happened[std::array{"killed trainer", "killed host", "power failure"}.at(
      static_cast<std::size_t>(how))];
  if (how == 0) {
    group_.kill_trainer(rank);
  } else {
    group_.kill_host(rank, how == 2);
  }
  group_.agenda.after(duration, [=, this] {
    if (!group_.has_daemon(rank)) group_.start_daemon(rank);
    job_.restart(rank);
  });
}

void Faults::replace_daemon(Rank rank, Time duration) {
  const Phase phase = group_.state(rank).status.phase;
  if (phase != Phase::training || group_.trainer(rank).model[0] >= Job::untrained) return;
  ++happened["killed daemon"];
  job_.resume(rank);
  group_.replace_daemon(rank, duration / 20);
}

void Faults::freeze_host(Rank rank, Time duration) {
  ++happened["frozen host"];
  group_.freeze(rank, duration);
}

void Faults::freeze_trainer(Rank rank, Time duration) {
  ++happened["frozen trainer"];
  group_.trainer(rank).frozen_until = group_.now() + duration;
}

void Faults::pause(Rank rank, Time duration) {
  ++happened["pause"];
  job_.workers[rank].pause = duration;
}

void Faults::slow_down(Rank rank, Time duration) {
  ++happened["slow peer"];
  job_.workers[rank].work *= 10;
  group_.agenda.after(duration, [=, this] { job_.workers[rank].work /= 10; });
}

void Faults::poison(Rank rank, Time /*duration*/) {
  if (rank == 0 || group_.state(rank).status.phase != Phase::training) return;
  ++happened["NaN"];
  job_.workers[rank].poisoned = true;
  group_.trainer(rank).model.back() = std::nan("");
}

void Faults::reset_link(Rank rank, Time /*duration*/) {
  ++happened["broken connection"];
  group_.reset_link(rank, other_than(rank));
}

void Faults::cut_one_way(Rank rank, Time duration) {
  ++happened["one-way link"];
  cut(rank, other_than(rank), duration);
}

void Faults::partition(Rank rank, Time duration) {
  ++happened["partition"];
  std::vector<bool> with_it(group_.size());
  for (Rank each = 0; each < group_.size(); ++each) {
    with_it[each] = each == rank || group_.agenda.chance(0.3);
  }
  for (Rank from = 0; from < group_.size(); ++from) {
    for (Rank to = 0; to < group_.size(); ++to) {
      if (with_it[from] != with_it[to]) cut(from, to, duration);
    }
  }
}

void Faults::cut(Rank from, Rank to, Time duration) {
  group_.cut(from, to, group_.agenda.below(Time(15s)));
  group_.agenda.after(duration, [=, this] { group_.mend(from, to); });
}

Rank Faults::other_than(Rank rank) {
  return (rank + 1 + group_.agenda.below(group_.size() - 1)) % group_.size();
}

}  // namespace gossip::simulation

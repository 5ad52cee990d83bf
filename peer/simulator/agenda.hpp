#pragma once

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "base/hash.hpp"
#include "peer/core/events.hpp"

namespace gossip::simulation {

using core::Time;

/// The protocol has broken a promise.
struct Violation : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool promise, const char* otherwise) {
  if (!promise) throw Violation(otherwise);
}

/// Virtual time and all chance. The same seed gives the same run on every host.
class Agenda {
 public:
  using Action = std::function<void()>;

  explicit Agenda(std::uint64_t seed) : drawn_(scramble(seed)) {}

  [[nodiscard]] Time now() const { return now_; }

  /// Actions for the same time run in the order in which they were planned.
  void at(Time time, Action action) {
    plans_.push_back({std::max(time, now_), ++planned_, std::move(action)});
    std::ranges::push_heap(plans_, later);
  }
  void after(Time delay, Action action) { at(now_ + delay, std::move(action)); }

  /// Runs the next action. If there is none until then, goes there and returns false.
  bool step(Time until) {
    if (plans_.empty() || plans_.front().time > until) {
      now_ = until;
      return false;
    }
    std::ranges::pop_heap(plans_, later);
    const Plan plan = std::move(plans_.back());
    plans_.pop_back();
    now_ = plan.time;
    plan.action();
    return true;
  }

  /// From 0 up to, but without, the limit.
  template <std::integral Integer>
  Integer below(Integer limit) {
    return static_cast<Integer>(scramble(++drawn_) % static_cast<std::uint64_t>(limit));
  }
  Time below(Time limit) { return Time(below(limit.count())); }
  double fraction() { return below(1 << 30) / double{1 << 30}; }
  bool chance(double probability) { return probability > 0 && fraction() < probability; }

 private:
  struct Plan {
    Time time;
    std::uint64_t order;
    Action action;
  };

  static constexpr auto later = [](const Plan& one, const Plan& other) {
    return std::tie(one.time, one.order) > std::tie(other.time, other.order);
  };

  std::vector<Plan> plans_;
  Time now_{};
  std::uint64_t planned_ = 0;
  std::uint64_t drawn_;
};

}  // namespace gossip::simulation

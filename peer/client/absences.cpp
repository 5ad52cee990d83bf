#include "peer/client/absences.hpp"

#include "base/phrases.hpp"

namespace gossip::client {

void Absences::note(const Report& round) {
  constexpr std::chrono::seconds repeat_after(30);
  std::vector<Rank> gone;
  std::vector<Rank> back;
  for (const Rank rank : round.missed) {
    // A slow peer comes and goes all the time.
    if (Clock::now() < quiet_until_[rank] || !missing_.insert(rank).second) continue;
    quiet_until_[rank] = Clock::now() + repeat_after;
    gone.push_back(rank);
  }
  for (const Rank rank : round.mixed_with) {
    if (missing_.erase(rank) > 0) back.push_back(rank);
  }
  if (!gone.empty()) {
    settings_.warn(fmt::format("went on without {} in round {}", name_ranks(gone), round.round));
  }
  if (!back.empty()) {
    settings_.warn(fmt::format("mixed with {} again in round {}", name_ranks(back), round.round));
  }

  if (!round.mixed_with.empty()) rounds_alone_ = 0;
  if (!round.mixed_with.empty() || round.missed.empty()) return;
  if (++rounds_alone_ == 1) last_warning_ = Clock::now();
  if (Clock::now() - last_warning_ >= repeat_after) {
    last_warning_ = Clock::now();
    settings_.warn(
        fmt::format("is training alone: it has mixed with nobody for {} rounds", rounds_alone_));
  }
}

}  // namespace gossip::client

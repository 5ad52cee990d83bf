#include "peer/client/absences.hpp"

#include "base/phrases.hpp"

namespace gossip::client {

namespace {

constexpr std::chrono::seconds repeat_after(30);

}  // namespace

void Absences::note(const RoundEnded& round) {
  present_ = round.present;
  others_finish_ = !round.finishing.empty();
  too_few_since_ = present_ < settings_.config.min_peers
                       ? std::optional(too_few_since_.value_or(Clock::now()))
                       : std::nullopt;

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
  if (++rounds_alone_ == 1) alone_since_ = last_warning_ = Clock::now();
  if (Clock::now() - last_warning_ >= repeat_after) {
    last_warning_ = Clock::now();
    settings_.warn(
        fmt::format("is training alone: it has mixed with nobody for {} rounds", rounds_alone_));
  }
}

void Absences::require_company() const {
  const Rank wanted = settings_.config.min_peers;
  const auto grace = silence_limit(settings_.config.patience);
  if (too_few_since_ && Clock::now() - *too_few_since_ >= grace) {
    throw Error(GOSSIP_TOO_FEW_PEERS,
                fmt::format("min_peers is {}, but rank {} has been in a group of {} for {} s",
                            wanted, settings_.rank, present_,
                            (Clock::now() - *too_few_since_) / std::chrono::seconds(1)));
  }
  if (wanted > 1 && rounds_alone_ > 1 && !others_finish_ && last_warning_ > alone_since_) {
    throw Error(GOSSIP_TOO_FEW_PEERS,
                fmt::format("min_peers is {}, but rank {} has mixed with nobody for {} rounds",
                            wanted, settings_.rank, rounds_alone_));
  }
}

}  // namespace gossip::client

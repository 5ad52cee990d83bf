#include "tests/cpp/simulated_trainer.hpp"

#include <numeric>

namespace gossip::simulation {

Layout Trainer::layout() const { return {{"w", "float32", {model.size(), max_shard_bytes / 4}}}; }

Command Trainer::begin_round(bool urgent) {
  snapshot = model;
  times_mixed.assign(model.size(), 0);
  return BeginRound{static_cast<std::uint32_t>(model.size()), urgent};
}

std::optional<Command> Trainer::take(const Notice& notice, const std::vector<double>* source) {
  if (const auto* arrived = std::get_if<Arrived>(&notice)) {
    for (std::uint32_t shard = arrived->shards.first; shard < arrived->shards.end(); ++shard) {
      take_shard(*arrived, shard,
                 arrived->slot ? slots.extract(*arrived->slot).mapped() : source->at(shard));
    }
    return Taken{1};
  }
  if (const auto* convened = std::get_if<Convened>(&notice)) {
    attempt_ = *convened;
    snapshot = model;
    terms_.clear();
    return Taken{1};
  }
  if (std::holds_alternative<Waiting>(notice) || std::holds_alternative<Borrow>(notice)) return {};
  if (const auto* ended = std::get_if<RoundEnded>(&notice)) round = *ended;
  if (const auto* failed = std::get_if<Failed>(&notice)) failure = failed->reason;
  if (std::holds_alternative<Met>(notice)) model = snapshot;
  waits = false;
  return {};
}

void Trainer::take_shard(const Arrived& arrived, std::uint32_t shard, double theirs) {
  if (arrived.purpose == Purpose::round) {
    model[shard] += arrived.weight * (theirs - snapshot[shard]);
    ++times_mixed[shard];
  } else if (arrived.purpose == Purpose::reduce) {
    std::vector<double>& terms = terms_[shard];
    terms.push_back(theirs);
    if (terms.size() < attempt_.terms) return;
    if (attempt_.contributes) terms.push_back(snapshot[shard]);
    snapshot[shard] =
        std::accumulate(terms.begin(), terms.end(), 0.0) / static_cast<double>(terms.size());
  } else {
    snapshot[shard] = theirs;
  }
}

}  // namespace gossip::simulation

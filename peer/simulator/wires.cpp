#include "peer/simulator/wires.hpp"

namespace gossip::simulation {

using namespace std::chrono_literals;

Time Wires::delay() { return agenda_.below(agenda_.below(16) == 0 ? Time(20ms) : Time(500us)); }

void Wires::carry(Rank from, Rank to, core::Lane lane, std::size_t payload_bytes,
                  Agenda::Action arrive) {
  if (is_cut(from, to) || agenda_.chance(faults.loss)) return;
  if (agenda_.chance(faults.duplication)) agenda_.after(agenda_.below(Time(3s)), arrive);
  if (agenda_.chance(faults.reordering)) {
    agenda_.after(agenda_.below(Time(300ms)), std::move(arrive));
    return;
  }
  Bulk* bulk = lane == core::Lane::bulk ? &bulk_[key(from, to)] : nullptr;
  Time& free_at = bulk != nullptr ? bulk->free_at : control_free_at_[key(from, to)];
  const Time busy = shard_time * static_cast<Time::rep>(payload_bytes) / Time::rep{max_shard_bytes};
  free_at = std::max(free_at, agenda_.now() + delay()) + busy;
  if (bulk != nullptr) arrive = through(*bulk, payload_bytes, std::move(arrive));
  agenda_.at(free_at, std::move(arrive));
}

Agenda::Action Wires::through(Bulk& bulk, std::size_t payload_bytes, Agenda::Action arrive) {
  bulk.queued_bytes += payload_bytes;
  require(bulk.queued_bytes <= inbox_slots * max_shard_bytes, "shards pile up on a connection");
  return [&bulk, purges = bulk.purges, payload_bytes, arrive = std::move(arrive)] {
    if (bulk.purges != purges) return;
    bulk.queued_bytes -= payload_bytes;
    arrive();
  };
}

void Wires::purge_bulk(Rank from, Rank to) {
  const auto found = bulk_.find(key(from, to));
  if (found != bulk_.end()) found->second = {.purges = found->second.purges + 1};
}

void Wires::set_cut(Rank from, Rank to, bool cut) {
  if (cut) {
    cuts_.insert(key(from, to));
  } else {
    cuts_.erase(key(from, to));
  }
}

}  // namespace gossip::simulation

#include "tests/cpp/simulated_group.hpp"

#include "base/overloaded.hpp"
#include "proto/codec.hpp"

namespace gossip::simulation {

using namespace std::chrono_literals;

Group::Group(Config config, Rank peers, std::size_t shards, std::uint32_t seed)
    : config_(std::move(config)), shards_(shards), random_(seed), nodes_(peers) {
  for (Rank rank = 0; rank < peers; ++rank) {
    config_.peers.push_back({"host", static_cast<std::uint16_t>(rank + 1)});
  }
  for (Rank rank = 0; rank < peers; ++rank) start_daemon(rank);
}

void Group::start_daemon(Rank rank) {
  nodes_[rank] = {.core = std::make_unique<core::Core>(config_, rank), .incarnation = ++names_};
  for (Rank other = 0; other < size(); ++other) {
    if (other == rank || !nodes_[other].core) continue;
    post(Road::network, rank, other, [=, this] { handle(other, core::LinkChanged{rank, true}); });
    post(Road::network, other, rank, [=, this] { handle(rank, core::LinkChanged{other, true}); });
  }
}

void Group::replace_daemon(Rank rank, Time connecting) {
  const std::shared_ptr<Trainer> trainer = nodes_[rank].trainer;
  kill_host(rank);
  for (Rank other = 0; other < size(); ++other) {
    post(Road::network, rank, other, [] {}, connecting);
    post(Road::network, other, rank, [] {}, connecting);
  }
  start_daemon(rank);
  nodes_[rank].trainer = trainer;
  nodes_[rank].segment = ++names_;
  trainer->snapshot = trainer->model;
  trainer->waits = true;
  handle(rank, core::TrainerCame{{0, trainer->layout(), true}, nodes_[rank].segment});
}

void Group::reset_link(Rank rank, Rank other) {
  handle(rank, core::LinkChanged{other, false});
  post(
      Road::network, other, rank, [=, this] { handle(rank, core::LinkChanged{other, true}); },
      10ms);
}

void Group::attach(Rank rank, double value, std::size_t extra_shards) {
  Node& node = nodes_[rank];
  node.trainer = std::make_shared<Trainer>(shards_ + extra_shards);
  std::iota(node.trainer->model.begin(), node.trainer->model.end(), value);
  node.segment = ++names_;
  const core::TrainerCame came{{0, node.trainer->layout(), false}, node.segment};
  post(Road::to_daemon, rank, rank, [=, this] { handle(rank, came); });
}

void Group::call(Rank rank, const Command& command) {
  trainer(rank).waits = true;
  this->command(rank, command);
}

void Group::command(Rank rank, const Command& command) {
  post(Road::to_daemon, rank, rank,
       [=, this, wire = encode(command)] { handle(rank, decode<Command>(wire)); });
}

void Group::kill_trainer(Rank rank) {
  nodes_[rank].trainer.reset();
  post(Road::to_daemon, rank, rank, [=, this] { handle(rank, core::TrainerLeft()); });
}

void Group::kill_host(Rank rank) {
  nodes_[rank] = {};
  for (Rank other = 0; other < size(); ++other) {
    post(Road::network, rank, other, [=, this] { handle(other, core::LinkChanged{rank, false}); });
  }
}

void Group::post(Road road, Rank from, Rank to, std::function<void()> action, Time busy) {
  const Time delay(random_() % (random_() % 16 == 0 ? 20'000'000 : 500'000));
  Time& arrival = busy_until_[{road, from, to}];
  arrival = std::max(arrival, now_ + delay) + busy;
  deliveries_.emplace(arrival, Delivery{to, nodes_[to].incarnation, std::move(action)});
}

void Group::handle(Rank rank, const core::Event& event, double payload) {
  Node& node = nodes_[rank];
  const Overloaded perform{
      [&](const core::Send& send) { transmit(rank, send); },
      [&](const core::Tell& told) { tell(rank, told.notice); },
      [&](const core::Store& store) {
        const auto slot = static_cast<std::uint32_t>((store.offset / max_shard_bytes) - shards_);
        if (node.trainer &&
            (slot >= inbox_slots || !node.trainer->slots.emplace(slot, payload).second)) {
          throw std::logic_error("a shard was stored in a slot that is not free");
        }
      },
      [&](const core::LendSegment& lend) {
        post(Road::loan, rank, lend.to,
             [this, rank, to = lend.to, trainer = node.trainer, segment = node.segment] {
               if (!trainer) return;
               nodes_[to].borrowed[rank] = trainer;
               handle(to, Command(Lend{0, rank, segment}));
             });
      },
      [&](const core::ShareBorrowed& share) {
        post(Road::to_trainer, rank, rank, [&node, share, memory = node.borrowed.at(share.rank)] {
          node.mapped[share.rank] = memory;
        });
      },
      [&](const core::ReturnBorrowed& done) { node.borrowed.erase(done.rank); },
      [](const core::Log&) {}};
  for (const core::Effect& effect : node.core->handle(now_, event)) std::visit(perform, effect);
}

void Group::transmit(Rank from, const core::Send& send) {
  const Node& node = nodes_[from];
  if (send.payload && !node.trainer) return;
  const std::size_t bytes = send.payload ? send.payload->bytes : 0;
  const double payload =
      send.payload ? node.trainer->snapshot.at(send.payload->offset / max_shard_bytes) : 0;
  const std::string wire =
      encode(Envelope{config_.job, config_.fingerprint(), from, node.incarnation, send.message});
  post(
      Road::network, from, send.to,
      [=, this, to = send.to] {
        handle(to, core::FromPeer{decode<Envelope>(wire), bytes}, payload);
      },
      send.payload ? shard_time : Time());
}

void Group::tell(Rank rank, const Notice& notice) {
  post(Road::to_trainer, rank, rank, [=, this, trainer = nodes_[rank].trainer] {
    Node& node = nodes_[rank];
    if (const auto* borrow = std::get_if<Borrow>(&notice)) node.mapped.erase(borrow->rank);
    if (!trainer || trainer != node.trainer) return;
    const auto* arrived = std::get_if<Arrived>(&notice);
    const bool in_place = arrived != nullptr && !arrived->slot;
    const auto reply =
        trainer->take(notice, in_place ? &node.mapped.at(arrived->from)->snapshot : nullptr);
    if (reply) command(rank, *reply);
  });
}

bool Group::step(Time until) {
  Time next = deliveries_.empty() ? core::never : deliveries_.begin()->first;
  std::optional<Rank> ticking;
  for (Rank rank = 0; rank < size(); ++rank) {
    const Node& node = nodes_[rank];
    if (node.core && std::max(node.core->deadline(), node.frozen_until + 1ns) < next) {
      next = std::max(node.core->deadline(), node.frozen_until + 1ns);
      ticking = rank;
    }
  }
  if (next > until) return false;
  now_ = std::max(now_, next);
  if (ticking) {
    handle(*ticking, core::Tick());
    return true;
  }
  Delivery delivery = std::move(deliveries_.extract(deliveries_.begin()).mapped());
  const Node& node = nodes_[delivery.to];
  if (now_ < node.frozen_until) {
    deliveries_.emplace(node.frozen_until, std::move(delivery));
  } else if (node.core && node.incarnation == delivery.incarnation) {
    delivery.action();
  }
  return true;
}

void Group::run_for(Time duration) {
  const Time until = now_ + duration;
  while (step(until)) {
  }
  now_ = until;
}

void Group::settle() {
  const Time until = now_ + 10min;
  const auto waits = [&](const Node& node) {
    return node.trainer && node.trainer->waits && node.frozen_until <= now_;
  };
  while (std::ranges::any_of(nodes_, waits)) {
    if (!step(until)) throw std::logic_error("a trainer waits for ever");
  }
}

}  // namespace gossip::simulation

#include "peer/daemon/daemon.hpp"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <cstring>
#include <random>

#include "base/overloaded.hpp"
#include "peer/core/core.hpp"
#include "peer/daemon/lobby.hpp"
#include "peer/daemon/network.hpp"
#include "peer/daemon/signals.hpp"
#include "peer/local/door.hpp"
#include "peer/local/segment.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {
namespace {

std::uint64_t random_name() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

/// Gives the protocol core a clock and sockets: turns what happens into events, and carries out the
/// effects.
class Daemon {
 public:
  Daemon(const Config& config, Rank rank)
      : config_(config),
        sender_{config.job, config.fingerprint(), rank, random_name()},
        core_(config, rank),
        lobby_(config.peers[rank], {.trainer_came = std::bind_front(&Daemon::on_trainer_came, this),
                                    .trainer_left = std::bind_front(&Daemon::on_trainer_left, this),
                                    .command = std::bind_front(&Daemon::on_command, this)}),
        network_(config, rank,
                 {.message = std::bind_front(&Daemon::on_message, this),
                  .link = [this](Rank peer, bool up) { handle(core::LinkChanged{peer, up}); }}) {}

  void serve_until(const Signals& stop) {
    PollSet poll;
    for (bool stopped = false; !stopped;) {
      poll.add(stop.descriptor(), [&] { stopped = true; });
      // A neighbour lends its memory before it says anything over TCP, and is heard in that order.
      lobby_.watch(poll);
      network_.watch(poll);
      poll.wake_by(Clock::time_point(core_.deadline()));
      poll.wait();
      if (Clock::time_point(core_.deadline()) <= Clock::now()) handle(core::Tick());
    }
    const core::Counters& counted = core_.counters();
    spdlog::info("stopping. Swaps: {} completed, {} missed, {} cut short. Messages dropped: {}",
                 counted.swaps_completed, counted.swaps_missed, counted.swaps_cut_short,
                 counted.dropped_messages + malformed_);
  }

 private:
  void on_trainer_came(const Attach& attach, Descriptor file) {
    if (attach.fingerprint != sender_.fingerprint) {
      throw std::runtime_error(fmt::format(
          R"(the daemon at {} (job "{}") was started with another topology file than the trainer)",
          config_.peers[sender_.from].text(), config_.job));
    }
    const ShardMap map(attach.layout);
    if (map.shards.empty()) throw std::runtime_error("the trainer has nothing to average");
    segment_ = std::make_shared<Segment>(std::move(file), segment_bytes(map.bytes));
    segment_name_ = random_name();
    spdlog::info("a trainer has attached, with {} tensors of {} bytes", attach.layout.size(),
                 map.bytes);
    handle(core::TrainerCame{attach, segment_name_});
  }

  void on_trainer_left() {
    spdlog::info("the trainer has left");
    handle(core::TrainerLeft());
    segment_.reset();
  }

  void on_command(const Command& command, Descriptor file) {
    if (const auto* lend = std::get_if<Lend>(&command)) {
      if (lend->fingerprint != sender_.fingerprint || lend->rank >= config_.world_size() || !file ||
          config_.same_host != SameHost::shared_memory) {
        return;
      }
      spdlog::info("rank {} is on this host; its shards come through shared memory", lend->rank);
      borrowed_[lend->rank] = std::move(file);
    }
    handle(command);
  }

  void on_message(std::string_view header, std::string_view payload) {
    core::FromPeer event{.payload_bytes = payload.size()};
    try {
      event.envelope = decode<Envelope>(header);
    } catch (const MalformedMessage& error) {
      if (std::has_single_bit(++malformed_)) {
        spdlog::warn("dropping a message ({} so far): {}", malformed_, error.what());
      }
      return;
    }
    handle(std::move(event), payload);
    if (!payload.empty()) lobby_.flush();  // The trainer can mix it while it is in the cache.
  }

  void handle(const core::Event& event, std::string_view payload = {}) {
    const Overloaded perform{
        [&](core::Send& send) { transmit(send); },
        [&](core::Store& store) {
          std::memcpy(&segment_->bytes()[store.offset], payload.data(), payload.size());
        },
        [&](core::Tell& tell) { lobby_.tell(tell.notice); },
        [&](core::LendSegment& lend) { lend_segment(lend.to); },
        [&](core::ShareBorrowed& share) {
          lobby_.tell(Borrow{share.rank}, &borrowed_.at(share.rank));
        },
        [&](core::ReturnBorrowed& done) { borrowed_.erase(done.rank); },
        [&](core::Log& log) {
          const bool warns = log.severity == core::Severity::warning;
          spdlog::log(warns ? spdlog::level::warn : spdlog::level::info, "{}", log.text);
        }};
    for (core::Effect& effect : core_.handle(Clock::now().time_since_epoch(), event)) {
      std::visit(perform, effect);
    }
  }

  void transmit(core::Send& send) {
    zmq::message_t payload;
    if (send.payload) {
      // ZeroMQ reads the bytes where they lie, perhaps after the trainer has left.
      using Owner = std::shared_ptr<Segment>;
      payload.rebuild(
          &segment_->bytes()[send.payload->offset], send.payload->bytes,
          [](void* /*data*/, void* owner) { delete static_cast<Owner*>(owner); },
          new Owner(segment_));
    }
    Envelope envelope = sender_;
    envelope.message = std::move(send.message);
    network_.send(send.to, encode(std::move(envelope)), std::move(payload));
  }

  void lend_segment(Rank to) const {
    Descriptor socket = door::connect(config_.peers[to]);
    if (!socket) return;
    Channel channel(std::move(socket));
    channel.send(encode<Command>(Lend{sender_.fingerprint, sender_.from, segment_name_}),
                 &segment_->file());
    channel.flush();
  }

  const Config& config_;
  Envelope sender_;  ///< What all our messages have in common.
  core::Core core_;
  Lobby lobby_;
  Network network_;

  std::shared_ptr<Segment> segment_;
  std::uint64_t segment_name_ = 0;
  std::map<Rank, Descriptor> borrowed_;
  std::uint64_t malformed_ = 0;
};

}  // namespace

void run(const Config& config, Rank rank) {
  // ZeroMQ mallocs every shard that it receives. By default each would be mapped and faulted anew.
  mallopt(M_MMAP_THRESHOLD, 4 * max_shard_bytes);
  mallopt(M_TRIM_THRESHOLD, inbox_slots * max_shard_bytes);
  const Signals stop{SIGINT, SIGTERM};
  Daemon daemon(config, rank);
  spdlog::info(R"(rank {} of {} in job "{}", listening on {})", rank, config.world_size(),
               config.job, config.peers[rank].text());
  daemon.serve_until(stop);
}

}  // namespace gossip::daemon

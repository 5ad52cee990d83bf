#include "gpu/mixer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.hpp"

namespace gossip::gpu {
namespace {

constexpr std::uint32_t landing_shards = 16;

/// Copies to the host are this long, and this far ahead of what has been asked for. That keeps the
/// link busy, and a copy of the trainer's own never queues behind the whole model.
constexpr std::uint32_t departure_shards = 8;
constexpr std::uint32_t shards_ahead = 24;

/// More than this will have left the processor's cache before anyone reads it.
constexpr std::uint32_t cache_shards = 8;

// A snapshot's pass and the mixing are in different queues, so each has a tally of its own.
constexpr std::size_t of_mixing = 0;
constexpr std::size_t of_snapshots = 1;

}  // namespace

// On the host the outbox is the snapshot, and neighbours read it until the round ends, so the
// correction needs a buffer of its own. A GPU's snapshot is free once it has been copied out, so a
// single neighbour's correction takes its place.
Mixer::Mixer(Device& device, std::vector<TensorView> tensors, std::vector<Shard> shards,
             std::span<std::byte> outbox, std::uint32_t degree)
    : device_(device),
      shards_(std::move(shards)),
      outbox_(outbox),
      degree_(degree),
      corrected_(shards_.size()) {
  retarget(std::move(tensors));
  tallies_ = upload(std::vector<Tally>(2));
  readings_pin_ = device_.pin(std::as_writable_bytes(std::span(readings_.get(), 1)));
  if (!device_.is_host()) {
    own_snapshot_ = device_.allocate(outbox_.size());
    landing_ = device_.allocate(std::min(outbox_.size(), landing_shards * max_shard_bytes));
    // Kernels skip the padding, which would otherwise send out old device memory.
    device_.copy(Queue::outbound, own_snapshot_.get(), outbox_.data(), outbox_.size());
    device_.drain(Queue::outbound);
  }
  if (device_.is_host() || degree_ > 1) own_correction_ = device_.allocate(outbox_.size());
  snapshot_ = own_snapshot_ ? own_snapshot_.get() : outbox_.data();
  correction_ = own_correction_ ? own_correction_.get() : snapshot_;
}

Mixer::~Mixer() {
  try {
    device_.drain(Queue::outbound);
    device_.drain(Queue::inbound);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A device that has failed runs nothing more, so its memory is safe to free.
  }
}

template <class Element>
Memory Mixer::upload(const std::vector<Element>& table) {
  Memory memory = device_.allocate(table.size() * sizeof(Element));
  device_.copy(Queue::inbound, memory.get(), table.data(), table.size() * sizeof(Element));
  device_.drain(Queue::inbound);
  return memory;
}

void Mixer::retarget(std::vector<TensorView> tensors) {
  if (tiles_) device_.drain(Queue::outbound);  // Passes that are still queued read the old tables.
  const Tiling tiling(std::move(tensors), shards_);
  first_tile_ = tiling.first_tile;
  tiles_ = upload(tiling.tiles);
  axes_ = upload(tiling.axes);
}

/// Splits `range` into the longest runs that one launch can handle.
template <class Action>
void Mixer::for_each_run(ShardRange range, Action action) {
  for (std::uint32_t first = range.first; first < range.end();) {
    const bool corrected = corrected_[first];
    std::uint32_t end = first + 1;
    while (end < range.end() && shards_[end].type == shards_[first].type &&
           corrected_[end] == corrected) {
      ++end;
    }
    action(ShardRange{first, end - first}, corrected);
    first = end;
  }
}

Pass Mixer::pass_over(ShardRange run, Operation operation) {
  // Peers in step draw the same dither, so two that hold the same mean round it the same way.
  const auto seed = Digest().add(rounds_).add(static_cast<std::uint64_t>(operation)).value();
  const bool snapshots =
      operation == Operation::snapshot || operation == Operation::apply_and_snapshot;
  return {.operation = operation,
          .type = shards_[run.first].type,
          .tiles = reinterpret_cast<const Tile*>(tiles_.get()) + first_tile_[run.first],
          .tile_count = first_tile_[run.end()] - first_tile_[run.first],
          .axes = reinterpret_cast<const Axis*>(axes_.get()),
          .snapshot = snapshot_,
          .correction = correction_,
          .seed = static_cast<std::uint32_t>(seed),
          .tally = tally(snapshots ? of_snapshots : of_mixing),
          .bypass_cache = run.count >= cache_shards};
}

std::size_t Mixer::bytes_in(ShardRange range) const {
  const Shard& last = shards_[range.end() - 1];
  return last.offset + last.bytes - shards_[range.first].offset;
}

// The outbound queue follows every pass on the caller's stream and precedes the next. That orders
// the copies after the snapshot, and our passes after each other if the caller changes streams.
void Mixer::touch_tensors(ShardRange range, std::optional<Operation> plain, Operation corrected) {
  device_.order(Queue::outbound, Queue::caller);
  for_each_run(range, [&](ShardRange run, bool has_correction) {
    if (has_correction || plain) {
      device_.run(Queue::caller, pass_over(run, has_correction ? corrected : *plain));
    }
    std::fill_n(corrected_.begin() + run.first, run.count, false);
  });
  device_.order(Queue::caller, Queue::outbound);
}

void Mixer::begin(Pace pace) {
  pace_ = pace;
  published_ = departed_ = 0;
  departures_.clear();
  non_finite_ = 0;
  ++rounds_;
  // The host can wait for `publish`, so that the first shards travel while it copies the rest.
  if (device_.is_host() && pace == Pace::blocking) return;
  if (device_.is_host()) {
    publish(all().count);
  } else {
    touch_tensors(all(), Operation::snapshot, Operation::apply_and_snapshot);
  }
}

void Mixer::publish(std::uint32_t count) {
  count = std::min(count, all().count);
  if (count <= published_) return;
  if (device_.is_host()) {
    touch_tensors({published_, count - published_}, Operation::snapshot,
                  Operation::apply_and_snapshot);
    published_ = count;
    non_finite_ += static_cast<std::uint64_t>(std::exchange(*tally(of_snapshots), {}).non_finite);
    return;
  }
  if (departed_ == 0) read_tally(Queue::outbound, of_snapshots);
  for (; published_ < count; departures_.pop_front()) {
    depart(std::min(published_ + departure_shards + shards_ahead, all().count));
    device_.wait(departures_.front().mark, waiting());
    published_ = departures_.front().end;
  }
  non_finite_ = static_cast<std::uint64_t>(readings_->latest[of_snapshots].non_finite);
}

Tally* Mixer::tally(std::size_t which) const {
  return reinterpret_cast<Tally*>(tallies_.get()) + which;
}

void Mixer::read_tally(Queue queue, std::size_t which) {
  device_.copy(queue, &readings_->latest.at(which), tally(which), sizeof(Tally));
  device_.copy(queue, tally(which), &readings_->zero, sizeof(Tally));
}

void Mixer::depart(std::uint32_t count) {
  while (departed_ < count) {
    const ShardRange range{departed_, std::min(departure_shards, all().count - departed_)};
    const std::size_t offset = shards_[range.first].offset;
    device_.copy(Queue::outbound, outbox_.data() + offset, snapshot_ + offset, bytes_in(range));
    departed_ = range.end();
    departures_.push_back({departed_, device_.mark(Queue::outbound)});
  }
}

void Mixer::mix(ShardRange range, const std::byte* theirs, double weight) {
  publish(range.end());
  mixed_ = true;
  // This saves the host a trip through memory. With more neighbours it would round several times.
  const bool directly = device_.is_host() && pace_ == Pace::blocking && degree_ == 1;
  for (std::uint32_t first = range.first; first < range.end(); first += landing_shards) {
    const ShardRange batch{first, std::min(landing_shards, range.end() - first)};
    if (landing_) device_.copy(Queue::inbound, landing_.get(), theirs, bytes_in(batch));
    for_each_run(batch, [&](ShardRange run, bool has_correction) {
      const Operation fold = has_correction ? Operation::fold_more : Operation::fold_first;
      Pass pass = pass_over(run, directly ? Operation::blend : fold);
      pass.theirs = landing_ ? landing_.get() : theirs;
      pass.theirs_offset = shards_[batch.first].offset;
      pass.weight = weight;
      pass.late = pace_ == Pace::overlapped;
      device_.run(Queue::inbound, pass);
      std::fill_n(corrected_.begin() + run.first, run.count, !directly);
    });
    theirs += bytes_in(batch);
  }
}

void Mixer::release() { device_.drain(Queue::inbound, waiting()); }

std::optional<double> Mixer::end() {
  publish(all().count);  // A joiner copies whatever the outbox holds.
  if (!std::exchange(mixed_, false)) return std::nullopt;
  read_tally(Queue::inbound, of_mixing);
  release();
  const Tally& tally = readings_->latest[of_mixing];
  if (!std::isfinite(tally.difference + tally.own)) return std::nullopt;
  return tally.difference == 0 ? 0 : std::sqrt(tally.difference / tally.own);
}

void Mixer::apply() { touch_tensors(all(), std::nullopt, Operation::apply); }

void Mixer::adopt() {
  non_finite_ = 0;
  if (own_snapshot_) {
    device_.copy(Queue::outbound, snapshot_, outbox_.data(), outbox_.size());
    device_.drain(Queue::outbound);
  }
  touch_tensors(all(), Operation::adopt, Operation::adopt);
}

}  // namespace gossip::gpu

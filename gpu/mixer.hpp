#pragma once

#include <array>
#include <deque>
#include <optional>

#include "gpu/device.hpp"
#include "gpu/tiling.hpp"

namespace gossip::gpu {

/// Carries a model through a round: from the tensors to the outbox in host memory, and from
/// neighbours' shards back into the tensors.
///
/// One thread uses it at a time. In an overlapped round that may be a background thread, from after
/// `begin` until after `end`: the calls in between then leave the tensors alone.
class Mixer {
 public:
  enum class Pace : std::uint8_t {
    overlapped,  ///< The tensors may change as soon as `begin` returns.
    blocking,    ///< They are ours until `apply` or `adopt`.
  };

  /// `degree` is the most neighbours that one round can have.
  Mixer(Device& device, std::vector<TensorView> tensors, std::vector<Shard> shards,
        std::span<std::byte> outbox, std::uint32_t degree);
  Mixer(const Mixer&) = delete;
  Mixer& operator=(const Mixer&) = delete;
  ~Mixer();

  /// Between rounds: the same tensors lie elsewhere on this device now.
  void retarget(std::vector<TensorView> tensors);

  /// Starts a snapshot, and applies any pending correction in the same pass.
  void begin(Pace pace);

  /// How many shards of the snapshot have reached the outbox.
  [[nodiscard]] std::uint32_t published() const { return published_; }
  [[nodiscard]] bool all_published() const { return published_ == shards_.size(); }
  /// Returns once at least `count` have, or all.
  void publish(std::uint32_t count);
  /// How many of its values are known not to be finite. That includes all in published shards.
  [[nodiscard]] std::uint64_t non_finite() const { return non_finite_; }

  /// Mixes in a neighbour's shards, which must stay as they are until `release`.
  void mix(ShardRange range, const std::byte* theirs, double weight);
  void release();

  /// Ends the round. Returns the root mean square distance to the shards that were mixed in, as a
  /// fraction of our own length, if there were any.
  std::optional<double> end();

  /// Adds the pending correction to the tensors.
  void apply();
  /// Forgets it instead.
  void discard() { corrected_.assign(corrected_.size(), false); }
  /// Sets the tensors to what the outbox holds.
  void adopt();

 private:
  /// A copy to the outbox that is under way.
  struct Departure {
    std::uint32_t end = 0;
    Mark mark;
  };

  /// A page of its own, to be pinned: a copy to other host memory would block.
  struct alignas(4096) Readings {
    std::array<Tally, 2> latest;
    Tally zero;
  };

  template <class Element>
  Memory upload(const std::vector<Element>& table);
  template <class Action>
  void for_each_run(ShardRange range, Action action);
  [[nodiscard]] Pass pass_over(ShardRange run, Operation operation);
  [[nodiscard]] std::size_t bytes_in(ShardRange range) const;
  [[nodiscard]] ShardRange all() const { return {0, static_cast<std::uint32_t>(shards_.size())}; }
  void touch_tensors(ShardRange range, std::optional<Operation> plain, Operation corrected);
  [[nodiscard]] Tally* tally(std::size_t which) const;
  void read_tally(Queue queue, std::size_t which);
  void depart(std::uint32_t count);
  [[nodiscard]] Waiting waiting() const {
    return pace_ == Pace::blocking ? Waiting::spin : Waiting::sleep;
  }

  Device& device_;
  std::vector<Shard> shards_;
  std::span<std::byte> outbox_;
  std::uint32_t degree_;
  std::vector<std::size_t> first_tile_;

  Memory tiles_;
  Memory axes_;
  Memory tallies_;
  std::unique_ptr<Readings> readings_ = std::make_unique<Readings>();
  Memory readings_pin_;
  Memory own_snapshot_;
  Memory own_correction_;
  Memory landing_;  ///< Where a neighbour's shards arrive on the device.
  std::byte* snapshot_ = nullptr;
  std::byte* correction_ = nullptr;

  Pace pace_ = Pace::blocking;
  std::uint32_t published_ = 0;
  std::uint32_t departed_ = 0;
  std::deque<Departure> departures_;
  std::vector<bool> corrected_;  ///< The shards with a pending correction.
  std::uint64_t non_finite_ = 0;
  bool mixed_ = false;
  std::uint64_t rounds_ = 0;
};

}  // namespace gossip::gpu

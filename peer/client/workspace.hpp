#pragma once

#include <map>

#include "gpu/mixer.hpp"
#include "gpu/shard_mean.hpp"
#include "peer/client/model.hpp"
#include "peer/local/segment.hpp"
#include "proto/local_messages.hpp"

namespace gossip::client {

/// The trainer's memory, and the work on it that the daemon's notices ask for.
class Workspace {
 public:
  Workspace(const Model& model, Rank degree);

  gpu::Device& device() { return *device_; }
  gpu::Mixer& mixer() { return mixer_; }
  [[nodiscard]] const Descriptor& shared_memory() const { return own_.segment.file(); }

  void take(const Arrived& arrived);
  void take(const Convened& convened);
  void borrow(Rank rank, Descriptor file);
  void return_borrowed();

 private:
  struct PinnedSegment {
    PinnedSegment(Descriptor file, const ShardMap& map)
        : segment(std::move(file), segment_bytes(map.bytes)) {}

    Segment segment;
    gpu::Memory pin;
  };

  struct PartialMean {
    gpu::ShardMean mean;
    std::uint32_t terms_left;
  };

  [[nodiscard]] const std::byte* bytes_of(const Arrived& arrived) const;
  void add_to_mean(std::uint32_t shard, const std::byte* copy);

  const ShardMap& map_;
  std::unique_ptr<gpu::Device> device_;
  PinnedSegment own_;
  std::span<std::byte> outbox_;
  std::map<Rank, PinnedSegment> borrowed_;
  gpu::Mixer mixer_;  ///< After the memory that its queued copies use.

  Convened attempt_;
  std::map<std::uint32_t, PartialMean> means_;
};

}  // namespace gossip::client

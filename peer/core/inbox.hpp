#pragma once

#include <deque>
#include <numeric>

#include "peer/core/events.hpp"

namespace gossip::core {

/// The slots that incoming shards are copied to, and the work that the trainer still has to take.
class Inbox {
 public:
  struct Delivery {
    std::uint64_t exchange = 0;  ///< Its serial number, or 0 for work that belongs to none.
    Rank from = 0;
    std::uint32_t shards = 0;
    std::optional<std::uint32_t> slot;
  };

  Inbox() : free_(inbox_slots) { std::iota(free_.rbegin(), free_.rend(), 0); }

  /// Credit is a promise that a slot will be free, so the inbox bounds the bytes in flight to us.
  [[nodiscard]] bool can_promise() const { return promised_ < free_.size(); }
  void promise() { ++promised_; }
  void withdraw(std::uint32_t promises) { promised_ -= promises; }

  /// Redeems a promise with the slot freed last, which is the likeliest to be in the cache.
  std::uint32_t occupy() {
    --promised_;
    const std::uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  /// For a slot whose shard will never be whole.
  void vacate(std::uint32_t slot) { free_.push_back(slot); }

  void deliver(const Delivery& delivery) { deliveries_.push_back(delivery); }
  [[nodiscard]] bool idle() const { return deliveries_.empty(); }

  Delivery take_oldest() {
    const Delivery oldest = deliveries_.front();
    deliveries_.pop_front();
    if (oldest.slot) free_.push_back(*oldest.slot);
    return oldest;
  }

 private:
  std::vector<std::uint32_t> free_;
  std::uint32_t promised_ = 0;
  std::deque<Delivery> deliveries_;
};

}  // namespace gossip::core

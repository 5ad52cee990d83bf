#pragma once

#include "peer/core/exchange.hpp"

namespace gossip::core {

/// Something that our trainer has asked for. It asks for one thing at a time.
class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  /// Once it is over and the trainer has been told, returns the phase that follows.
  virtual std::optional<Phase> advance() = 0;
  /// Gives up what is under way, and returns the phase that follows.
  virtual Phase cancel() = 0;

  virtual Exchange* exchange() = 0;
  /// The peers that hold things up.
  [[nodiscard]] virtual std::vector<Rank> awaited() = 0;

  virtual void on_handover(Rank /*from*/, const Handover& /*handover*/) {}
  virtual void on_period() {}
  /// The trainer has lost patience. Returns false if it is to be cancelled for that.
  virtual bool hurry() { return true; }
};

}  // namespace gossip::core

#pragma once

#include "peer/core/roster.hpp"
#include "peer/core/round.hpp"
#include "peer/core/start.hpp"

namespace gossip::core {

/// One peer's side of the protocol, as a pure state machine: no clock, thread, socket or chance.
class Core {
 public:
  Core(Config config, Rank self) : state_(std::move(config), self), roster_(state_) {}
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() = default;

  /// The effects are to be carried out in order, before the next event.
  [[nodiscard]] std::vector<Effect> handle(Time now, const Event& event);

  /// When a Tick is due, unless another event comes first.
  [[nodiscard]] Time deadline() const;

  [[nodiscard]] const Counters& counters() const { return state_.counters; }

 private:
  void on(const FromPeer& event);
  void on(const Command& command);
  void on(const TrainerCame& event);
  void on(const TrainerLeft& event);
  void on(const LinkChanged& event);
  void on(const Tick& /*event*/) {}

  void on_request(Rank from, const Request& request);
  void on_decline(Rank from, const Decline& decline);
  void on_taken(const Taken& taken);
  bool ready_for_call();
  void cancel();

  void advance();
  void advance_donations();
  void decline_stale_offers();
  void keep_trainer_informed();

  void enter(Phase phase);
  void forget(Rank peer);
  Exchange* own_exchange();
  Exchange* exchange_with(Rank peer, ExchangeId id);
  [[nodiscard]] bool trainer_waits() const;
  [[nodiscard]] std::string awaited();

  State state_;
  Roster roster_;

  // What our trainer has asked for: at most one of these.
  std::optional<Start> start_;
  std::optional<Round> round_;
  std::optional<Meeting> meeting_;

  std::map<Rank, Exchange> donations_;  ///< Copies of our snapshot on their way to joiners.
  Time next_notice_ = never;
  Time next_ping_ = never;
};

}  // namespace gossip::core

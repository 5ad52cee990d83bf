#pragma once

#include "peer/core/state.hpp"

namespace gossip::core {

/// Keeps `State::members` up to date: who is there, with which tensors, and who has gone silent.
/// The functions that return a bool say whether the peer's trainer has changed or messages were
/// lost, so that nothing begun with it can be completed.
class Roster {
 public:
  explicit Roster(State& state) : state_(state) {}

  /// Whether this comes from a current daemon of our own group.
  bool admits(const Envelope& envelope);

  [[nodiscard]] bool on_heard(Rank from, std::uint64_t incarnation);
  [[nodiscard]] bool on_status(Rank from, const Status& status);
  [[nodiscard]] bool on_link(Rank rank, bool up);
  void on_tensors(Rank from, const Tensors& tensors);
  void on_lend(const Lend& lend);

  void lend_to_all();
  /// For a new daemon in a group that trains already, and has yet to find it.
  void doubt_everyone();
  /// Forgets what concerned our previous trainer, and compares the new one's tensors.
  void on_attach();

  static constexpr Time ping_interval = std::chrono::milliseconds(500);
  /// Only a peer that waits pings, so a group that trains or idles sends none.
  void ping();

  /// Names these peers, and what is known of why they hold us up.
  [[nodiscard]] std::string describe(const std::vector<Rank>& ranks) const;

 private:
  bool replace_status(Rank rank, const Status& status);
  void compare_layouts(Rank rank);
  void lend_to(Rank rank);
  [[nodiscard]] std::string condition_of(Rank rank) const;

  State& state_;
};

}  // namespace gossip::core

#include "peer/core/state.hpp"

namespace gossip::core {

void State::send_status(Rank to, Occasion occasion) {
  ++status.serial;
  Status message = status;
  message.occasion = occasion;
  send(to, message);
}

void State::announce() {
  for (const Rank rank : others([](const Member& member) { return member.linked; })) {
    send_status(rank, Occasion::news);
  }
}

Phase State::phase_of(const Member& member) const {
  const Status& theirs = member.status;
  if (!member.has_trainer() || theirs.layout_digest != status.layout_digest) return Phase::absent;
  const bool resumes = concluded && theirs.phase == concluded->phase &&
                       theirs.ballot == concluded->ballot && theirs.holds == concluded->holds;
  return resumes ? Phase::training : theirs.phase;
}

}  // namespace gossip::core

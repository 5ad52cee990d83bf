#include "peer/client/attachment.hpp"

#include <thread>

#include "peer/local/door.hpp"

namespace gossip::client {

bool Attachment::connect(bool resuming) {
  session_.reset();
  Descriptor socket = door::connect(settings_.daemon());
  if (!socket) {
    if (key_file_) stand_in_.start(*key_file_);
    return false;
  }
  session_ = std::make_unique<Session>(
      std::move(socket), workspace_,
      Attach{settings_.config.fingerprint(), model_.layout, resuming,
             workspace_.extra_state().registered(), workspace_.position, workspace_.next_round});
  welcomed_ = !resuming;
  return true;
}

// A frozen daemon still accepts connections, so only an answer counts.
bool Attachment::ready(std::chrono::milliseconds wait) {
  if (!session_ && !connect(true)) {
    std::this_thread::sleep_for(wait);
    return false;
  }
  if (welcomed_ || !session_->speaks_within(wait)) return welcomed_;
  welcomed_ = std::holds_alternative<Met>(session_->converse(settings_.round_silence(), {}));
  if (!welcomed_) {
    session_.reset();
    return false;
  }
  catch_up();
  settings_.warn("has a daemon again");
  return true;
}

void Attachment::lose(const std::string& cause) {
  settings_.warn("trains alone until it has a daemon again: its own " + cause);
  connect(true);
}

void Attachment::catch_up() {
  if (!session_) return;
  if (std::optional<Attached> attached = std::exchange(session_->attached, std::nullopt)) {
    settings_.rank = attached->rank;
    if (!key_file_) settings_.world_size = attached->world_size;
    key_file_ = std::move(attached->key_file);
  }
  for (const std::string& text : std::exchange(session_->warnings, {})) settings_.warn(text);
}

}  // namespace gossip::client

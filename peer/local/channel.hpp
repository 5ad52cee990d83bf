#pragma once

#include <deque>
#include <optional>
#include <string>

#include "peer/local/descriptor.hpp"

namespace gossip {

/// Messages over a local stream socket, each with an optional file descriptor. Nothing here blocks.
/// One thread may send while another receives.
class Channel {
 public:
  struct Message {
    std::string bytes;
    Descriptor file;
  };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Queues a message, with a duplicate of `file`, for `flush`.
  void send(std::string_view bytes, const Descriptor* file = nullptr);
  /// Writes what the socket will take. What is sent to a closed socket is lost.
  void flush();
  [[nodiscard]] bool flushed() const { return unsent_.empty(); }

  /// Reads what has arrived. Returns false once the other side has closed.
  bool fill();
  /// The next whole message that `fill` has read. Throws MalformedMessage if it is too large.
  std::optional<Message> receive();

 private:
  Descriptor socket_;
  std::deque<Message> unsent_;
  std::string received_;
  std::size_t consumed_ = 0;
  std::deque<Descriptor> received_files_;
};

}  // namespace gossip

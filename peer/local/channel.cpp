#include "peer/local/channel.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "proto/codec.hpp"

namespace gossip {
namespace {

struct Prefix {
  std::uint32_t bytes = 0;
  std::uint32_t files = 0;
};

/// The arguments of sendmsg and recvmsg, with room for one descriptor.
struct Packet {
  Packet(char* data, std::size_t size) : span{data, size} {
    header.msg_iov = &span;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;
  ~Packet() = default;

  void carry(const Descriptor& file) {
    if (!file) {
      header.msg_controllen = 0;
      return;
    }
    cmsghdr* entry = CMSG_FIRSTHDR(&header);
    entry->cmsg_level = SOL_SOCKET;
    entry->cmsg_type = SCM_RIGHTS;
    entry->cmsg_len = CMSG_LEN(sizeof(int));
    const int number = file.get();
    std::memcpy(CMSG_DATA(entry), &number, sizeof number);
  }

  Descriptor carried() {
    const cmsghdr* entry = CMSG_FIRSTHDR(&header);
    int number = -1;
    if (entry != nullptr && entry->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&number, CMSG_DATA(entry), sizeof number);
    }
    return Descriptor(number);
  }

  iovec span;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void Channel::send(std::string_view bytes, const Descriptor* file) {
  // A descriptor travels with the first byte of a write, so it has to begin one.
  if (file != nullptr) {
    const int copy = checked(fcntl(file->get(), F_DUPFD_CLOEXEC, 0), "pass on shared memory");
    unsent_.push_back({.file = Descriptor(copy)});
  } else if (unsent_.empty()) {
    unsent_.emplace_back();
  }
  const Prefix prefix{static_cast<std::uint32_t>(bytes.size()), file != nullptr ? 1U : 0U};
  unsent_.back().bytes.append(reinterpret_cast<const char*>(&prefix), sizeof prefix).append(bytes);
}

void Channel::flush() {
  while (!unsent_.empty()) {
    Message& next = unsent_.front();
    Packet packet(next.bytes.data(), next.bytes.size());
    packet.carry(next.file);
    const ssize_t written = sendmsg(socket(), &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written < 0) {
      if (!must_wait()) unsent_.clear();
      return;
    }
    next.file = Descriptor();
    next.bytes.erase(0, static_cast<std::size_t>(written));
    if (next.bytes.empty()) unsent_.pop_front();
  }
}

bool Channel::fill() {
  received_.erase(0, std::exchange(consumed_, 0));
  std::array<char, 65536> buffer;
  Packet packet(buffer.data(), buffer.size());
  const ssize_t count = recvmsg(socket(), &packet.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count <= 0) return count < 0 && must_wait();
  if (Descriptor file = packet.carried()) received_files_.push_back(std::move(file));
  received_.append(buffer.data(), static_cast<std::size_t>(count));
  return true;
}

std::optional<Channel::Message> Channel::receive() {
  const std::string_view unread = std::string_view(received_).substr(consumed_);
  Prefix prefix;
  if (unread.size() < sizeof prefix) return std::nullopt;
  std::memcpy(static_cast<void*>(&prefix), unread.data(), sizeof prefix);
  if (prefix.bytes > max_header_bytes) throw MalformedMessage("header too large");
  if (unread.size() - sizeof prefix < prefix.bytes) return std::nullopt;

  Message message{.bytes = std::string(unread.substr(sizeof prefix, prefix.bytes))};
  consumed_ += sizeof prefix + prefix.bytes;
  if (prefix.files != 0) {
    if (received_files_.empty()) throw MalformedMessage("a file descriptor was lost on the way");
    message.file = std::move(received_files_.front());
    received_files_.pop_front();
  }
  return message;
}

}  // namespace gossip

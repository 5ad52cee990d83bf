#include "peer/local/door.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/hash.hpp"

namespace gossip::door {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor make_socket() {
  return Descriptor(checked(socket(AF_UNIX, SOCK_STREAM | socket_flags, 0), "make a local socket"));
}

/// Calls `bind` or `connect` with the name of a daemon's socket.
int with_name(decltype(::connect)* call, const Descriptor& socket, const Address& daemon) {
  sockaddr_un name{.sun_family = AF_UNIX};
  const auto end =
      fmt::format_to_n(&name.sun_path[1], sizeof name.sun_path - 1, "gossipd/{}/{:016x}/{}",
                       geteuid(), Digest().add(daemon.host).value(), daemon.port);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&name),
              static_cast<socklen_t>(end.out - reinterpret_cast<char*>(&name)));
}

ucred other_end(int socket) {
  ucred credentials{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof credentials;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials;
}

Descriptor if_ours(Descriptor socket) {
  return socket && other_end(socket.get()).uid == geteuid() ? std::move(socket) : Descriptor();
}

}  // namespace

Descriptor claim(const Address& daemon) {
  Descriptor socket = make_socket();
  const int bound = with_name(::bind, socket, daemon);
  if (bound < 0 && errno == EADDRINUSE) return {};
  checked(bound, "name the local socket");
  return socket;
}

Descriptor open(Descriptor claimed) {
  checked(listen(claimed.get(), SOMAXCONN), "listen on the local socket");
  return claimed;
}

Descriptor accept(const Descriptor& listener) {
  return if_ours(Descriptor(accept4(listener.get(), nullptr, nullptr, socket_flags)));
}

Descriptor connect(const Address& daemon) {
  Descriptor socket = make_socket();
  return with_name(::connect, socket, daemon) == 0 ? if_ours(std::move(socket)) : Descriptor();
}

Descriptor watch_process(int socket) { return watch_pid(other_end(socket).pid); }

}  // namespace gossip::door

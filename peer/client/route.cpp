#include "peer/client/route.hpp"

#include <netdb.h>

#include <array>
#include <memory>

#include "peer/local/descriptor.hpp"

namespace gossip::client {
namespace {

std::string numeric_host(const sockaddr* name, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(name, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

}  // namespace

std::optional<Route> Route::to(const Address& target) {
  const addrinfo hints{.ai_family = target.is_ipv6() ? AF_INET6 : AF_INET,
                       .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(target.host.c_str(), std::to_string(target.port).c_str(), &hints, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const Descriptor probe(
      checked(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), name, &size) != 0) {
    return std::nullopt;
  }
  const Address source{numeric_host(name, size)};
  return Route{source.host, source.is_loopback() ||
                                source.host == numeric_host(found->ai_addr, found->ai_addrlen)};
}

}  // namespace gossip::client

#pragma once

#include <optional>

#include "topology/address.hpp"

namespace gossip::client {

/// Our own IP address on the way to `target`, and whether `target` is this host.
struct Route {
  /// Sends nothing. Empty if the name does not resolve, or there is no way there.
  static std::optional<Route> to(const Address& target);

  std::string source;
  bool is_local = false;
};

}  // namespace gossip::client

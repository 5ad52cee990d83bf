#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "topology/config.hpp"

namespace gossip::client {

/// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

template <class Number>
std::optional<Number> number_in(const char* name) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0') {
    throw ConfigError(fmt::format(R"({} is "{:.40}", but must be a whole number up to {}.)", name,
                                  text, std::numeric_limits<Number>::max()));
  }
  return number;
}

}  // namespace gossip::client

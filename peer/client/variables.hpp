#pragma once

#include <fmt/format.h>

#include <charconv>

#include "base/variable.hpp"
#include "topology/config.hpp"

namespace gossip::client {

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

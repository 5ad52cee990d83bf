#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/element_type.hpp"

// The element types by their definitions, sharing no code with gpu/formats.hpp.

namespace gossip::reference {

inline int fraction_bits(ElementType type) {
  return std::array{23, 7, 10, 52}.at(static_cast<std::size_t>(type));
}

inline int exponent_bias(ElementType type) {
  return std::array{127, 127, 15, 1023}.at(static_cast<std::size_t>(type));
}

inline double value_of(ElementType type, std::uint64_t bits) {
  const int fraction_width = fraction_bits(type);
  const int bias = exponent_bias(type);
  const std::uint64_t sign_bit = 1ULL << ((8 * size_of(type)) - 1);
  const auto exponent = static_cast<int>((bits & (sign_bit - 1)) >> fraction_width);
  const double fraction = std::ldexp(bits & ((1ULL << fraction_width) - 1), -fraction_width);
  double magnitude =
      std::ldexp(exponent == 0 ? fraction : 1 + fraction, std::max(exponent, 1) - bias);
  if (exponent == (2 * bias) + 1) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

inline double read(ElementType type, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  return value_of(type, bits);
}

}  // namespace gossip::reference

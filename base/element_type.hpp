#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gossip {

/// The types that can be averaged. The values are part of the protocol.
enum class ElementType : std::uint8_t { float32, bfloat16, float16, float64 };

inline constexpr std::array element_types{ElementType::float32, ElementType::bfloat16,
                                          ElementType::float16, ElementType::float64};

constexpr std::size_t size_of(ElementType type) {
  return std::array<std::size_t, 4>{4, 2, 2, 8}.at(static_cast<std::size_t>(type));
}

constexpr std::string_view name_of(ElementType type) {
  return std::array{"float32", "bfloat16", "float16", "float64"}.at(static_cast<std::size_t>(type));
}

}  // namespace gossip

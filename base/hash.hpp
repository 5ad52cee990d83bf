#pragma once

#include <cstdint>
#include <string_view>

namespace gossip {

/// The SplitMix64 output function. Unlike <random>'s distributions and std::hash, it gives the
/// same values on every host, which peers that never compare notes rely on.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value += 0x9e3779b97f4a7c15U;
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31U);
}

/// Tells honest peers that they differ. Not a defence against forgery.
class Digest {
 public:
  constexpr Digest& add(std::uint64_t number) {
    state_ = scramble(state_ ^ number);
    return *this;
  }

  constexpr Digest& add(std::string_view text) {
    for (const char letter : text) add(static_cast<unsigned char>(letter));
    return add(text.size());
  }

  [[nodiscard]] constexpr std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace gossip

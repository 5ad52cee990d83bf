#pragma once

#include <cstring>
#include <span>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace gossip::gpu {

/// Writes whole cache lines without first reading them in, which saves a third of a copy's traffic.
template <std::size_t Size>
void store_uncached(void* to, std::span<const std::byte, Size> lines) {
#ifdef __x86_64__
  for (std::size_t part = 0; part < Size / sizeof(__m128i); ++part) {
    _mm_stream_si128(static_cast<__m128i*>(to) + part,
                     _mm_load_si128(reinterpret_cast<const __m128i*>(lines.data()) + part));
  }
#else
  std::memcpy(to, lines.data(), Size);
#endif
}

/// Such stores are not ordered with the message that announces them until this is called.
inline void finish_uncached_stores() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace gossip::gpu

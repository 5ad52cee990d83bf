#pragma once

#include <array>

#include "gpu/arithmetic.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace gossip::gpu {

/// A plain loop over a run of elements is what CPU compilers vectorise best.
template <class Math>
struct PlainLoop {
  static void run(const typename Math::Operands operands, int count, Tally& tally) {
    typename Math::Wide difference = 0;
    typename Math::Wide own = 0;
    // No wider than an element, or the loop would spend its time on widening. A tile cannot fill
    // it.
    using Count = std::conditional_t<sizeof(typename Math::Stored) == 2, std::uint16_t, unsigned>;
    Count non_finite = 0;
#pragma omp simd reduction(+ : difference, own, non_finite)
    for (int index = 0; index < count; ++index) {
      const auto [gap, value, fault] = Math::at(operands, index);
      if constexpr (Math::reads_theirs) {
        difference += gap * gap;
        own += value * value;
      }
      if constexpr (Math::writes_snapshot) non_finite = static_cast<Count>(non_finite + fault);
    }
    if constexpr (Math::reads_theirs) {
      tally.difference += difference;
      tally.own += own;
    }
    if (non_finite != 0) tally.non_finite += non_finite;
  }
};

/// Compilers do not vectorise conversions of halves, so this does them a piece at a time with F16C,
/// and runs the same arithmetic on the floats in between.
template <class Math>
struct HalfLoop;

#ifdef __x86_64__
template <class Math>
struct HalfLoop {
  using Widened = Arithmetic<WidenedFloat16, Math::operation>;
  static constexpr int piece = 128;
  using Floats = std::array<float, piece>;

  [[gnu::target("avx2,f16c")]] static void run(typename Math::Operands halves, int count,
                                               Tally& tally) {
    for (; count >= piece; count -= piece, halves.advance(piece)) {
      Floats tensor;
      Floats snapshot;
      Floats correction;
      Floats theirs;
      if constexpr (Math::reads_tensor) widen(halves.tensor, tensor);
      if constexpr (Math::reads_snapshot) widen(halves.snapshot, snapshot);
      if constexpr (Math::reads_correction) widen(halves.correction, correction);
      if constexpr (Math::reads_theirs) widen(halves.theirs, theirs);
      PlainLoop<Widened>::run({tensor.data(), snapshot.data(), correction.data(), theirs.data(),
                               halves.weight, halves.dither},
                              piece, tally);
      if constexpr (Math::writes_tensor) narrow(tensor, halves.tensor);
      if constexpr (Math::writes_snapshot) narrow(snapshot, halves.snapshot);
      if constexpr (Math::writes_correction) narrow(correction, halves.correction);
    }
    PlainLoop<Math>::run(halves, count, tally);
  }

  [[gnu::target("avx2,f16c")]] static void widen(const std::uint16_t* halves, Floats& floats) {
    for (std::size_t index = 0; index < floats.size(); index += 8) {
      const __m128i eight = _mm_loadu_si128(reinterpret_cast<const __m128i*>(halves + index));
      _mm256_storeu_ps(&floats[index], _mm256_cvtph_ps(eight));
    }
  }

  [[gnu::target("avx2,f16c")]] static void narrow(const Floats& floats, std::uint16_t* halves) {
    for (std::size_t index = 0; index < floats.size(); index += 8) {
      const __m128i eight = _mm256_cvtps_ph(_mm256_loadu_ps(&floats[index]), _MM_FROUND_TO_ZERO);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(halves + index), eight);
    }
  }
};
#endif

}  // namespace gossip::gpu

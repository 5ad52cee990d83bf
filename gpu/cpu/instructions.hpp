#pragma once

#include <type_traits>

#include "gpu/device.hpp"

// `flatten` inlines all that an action calls into each of these functions. So one source is
// compiled once for each instruction set, and no function that others may call has instructions
// that a processor could lack.

namespace gossip::gpu {

template <class Action>
[[gnu::flatten]] void with_baseline(const Action& action) {
  action(std::false_type());
}

#ifdef __x86_64__
template <class Action>
[[gnu::flatten, gnu::target("avx2,f16c")]] void with_avx2(const Action& action) {
  action(std::true_type());
}
#endif

/// Calls `action` with std::true_type if it runs with AVX2 and F16C, and else with std::false_type.
template <class Action>
void with_instructions([[maybe_unused]] Instructions instructions, const Action& action) {
#ifdef __x86_64__
  if (instructions == Instructions::best && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("f16c")) {
    with_avx2(action);
    return;
  }
#endif
  with_baseline(action);
}

}  // namespace gossip::gpu

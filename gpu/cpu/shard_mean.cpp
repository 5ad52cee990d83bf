#include "gpu/shard_mean.hpp"

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include "gpu/cpu/instructions.hpp"
#include "gpu/formats.hpp"

namespace gossip::gpu {
namespace {

template <class Functor>
void for_each_element(std::size_t count, Functor functor) {
  with_instructions(Instructions::best, [&](auto /*avx2*/) {
    thrust::for_each_n(thrust::device, thrust::counting_iterator<std::size_t>(0), count, functor);
  });
}

}  // namespace

ShardMean::ShardMean(const Shard& shard)
    : type_(shard.type), sums_(shard.bytes / size_of(shard.type)), counts_(sums_.size()) {}

void ShardMean::add(const std::byte* copy) {
  with_format(type_, [&]<class Format>(Format) {
    const auto* elements = reinterpret_cast<const typename Format::Stored*>(copy);
    for_each_element(sums_.size(),
                     [elements, sums = sums_.data(), counts = counts_.data()](std::size_t index) {
                       const auto value = Format::widen(elements[index]);
                       const bool finite = Format::fits(value);
                       sums[index] += finite ? value : 0;
                       counts[index] = static_cast<std::uint16_t>(counts[index] + (finite ? 1 : 0));
                     });
  });
}

void ShardMean::store(std::byte* result) const {
  with_format(type_, [&]<class Format>(Format) {
    auto* elements = reinterpret_cast<typename Format::Stored*>(result);
    for_each_element(
        sums_.size(), [elements, sums = sums_.data(), counts = counts_.data()](std::size_t index) {
          const auto mean = static_cast<typename Format::Wide>(sums[index] / counts[index]);
          elements[index] = Format::fits(mean) ? nearest<Format>(mean) : elements[index];
        });
  });
}

}  // namespace gossip::gpu

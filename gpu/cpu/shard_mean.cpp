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
    : type_(shard.type), means_(shard.bytes / size_of(shard.type)), counts_(means_.size()) {}

// A running mean cannot overflow where a sum would, and keeps a value on which all peers agree.
void ShardMean::add(const std::byte* copy) {
  with_format(type_, [&]<class Format>(Format) {
    const auto* elements = reinterpret_cast<const typename Format::Stored*>(copy);
    for_each_element(means_.size(), [elements, means = means_.data(),
                                     counts = counts_.data()](std::size_t index) {
      const auto value = Format::widen(elements[index]);
      const bool finite = Format::fits(value);
      const auto count = static_cast<std::uint16_t>(counts[index] + (finite ? 1 : 0));
      const double moved = means[index] + ((value - means[index]) / count);
      means[index] = finite ? moved : means[index];
      counts[index] = count;
    });
  });
}

void ShardMean::store(std::byte* result) const {
  with_format(type_, [&]<class Format>(Format) {
    auto* elements = reinterpret_cast<typename Format::Stored*>(result);
    for_each_element(means_.size(), [elements, means = means_.data(),
                                     counts = counts_.data()](std::size_t index) {
      const auto mean = static_cast<typename Format::Wide>(means[index]);
      elements[index] = counts[index] > 0 ? nearest<Format>(mean) : elements[index];
    });
  });
}

}  // namespace gossip::gpu

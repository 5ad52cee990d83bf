#include "peer/client/ties.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace gossip::client {
namespace {

/// The memory that a tensor covers, whatever the order in which it does.
struct Footprint {
  explicit Footprint(const Occupant& occupant)
      : index(occupant.index),
        type(occupant.view.type),
        begin(reinterpret_cast<std::uintptr_t>(occupant.view.data)) {
    for (const auto& [extent, stride] : occupant.view.axes) {
      const std::uint64_t step = static_cast<std::uint64_t>(std::abs(stride)) * size_of(type);
      if (stride < 0) begin -= (extent - 1) * step;
      if (extent > 1) steps.emplace_back(step, extent);
      elements *= extent;
    }
    std::ranges::sort(steps);
    end = begin + size_of(type);
    for (const auto& [step, extent] : steps) {
      may_repeat |= step < end - begin;
      end += (extent - 1) * step;
    }
  }

  [[nodiscard]] bool is_solid() const {
    return !may_repeat && end - begin == elements * size_of(type);
  }

  template <class Action>
  void for_each_address(Action action) const {
    std::vector<std::uint64_t> position(steps.size());
    std::uintptr_t address = begin;
    for (std::uint64_t count = 0; count < elements; ++count) {
      action(address);
      for (std::size_t axis = 0; axis < steps.size(); ++axis) {
        const auto [step, extent] = steps[axis];
        address += step;
        if (++position[axis] < extent) break;
        address -= extent * step;
        position[axis] = 0;
      }
    }
  }

  std::uint32_t index;
  ElementType type;
  std::uintptr_t begin;
  std::uintptr_t end;
  std::uint64_t elements = 1;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> steps;  ///< Bytes and count, by axis.
  bool may_repeat = false;
};

/// `cluster` is tensors whose address ranges overlap, within `begin` to `end`.
void settle(std::span<Footprint> cluster, std::uintptr_t begin, std::uintptr_t end,
            Layout& layout) {
  std::ranges::sort(cluster, [](const Footprint& left, const Footprint& right) {
    return std::tie(right.elements, left.index) < std::tie(left.elements, right.index);
  });
  const Footprint& largest = cluster.front();
  const auto refuse = [&](const Footprint& tensor, std::string_view how) {
    return std::invalid_argument(fmt::format(R"(tensor "{}" {}, so it cannot be averaged in place)",
                                             layout[tensor.index].name, how));
  };
  const auto owner_of = [&](const Footprint& tensor) {
    return std::ranges::find_if(cluster,
                                [&](const Footprint& other) {
                                  return other.begin < tensor.end && tensor.begin < other.end &&
                                         &other != &tensor;
                                })
        ->index;
  };
  for (const Footprint& tensor : cluster) {
    if (tensor.type != largest.type) {
      throw refuse(tensor, fmt::format(R"(lies in the memory of "{}", which has another type)",
                                       layout[largest.index].name));
    }
  }
  if (largest.is_solid() && largest.begin == begin && largest.end == end) {
    for (const Footprint& tensor : cluster.subspan(1)) layout[tensor.index].tied_to = largest.index;
    return;
  }

  // Slices of one buffer can interleave without touching, so only the elements can tell.
  const std::size_t size = size_of(largest.type);
  std::vector<bool> covered((end - begin) / size);
  for (const Footprint& tensor : cluster) {
    std::uint64_t shared = 0;
    tensor.for_each_address(
        [&](std::uintptr_t at) { shared += covered[(at - begin) / size] ? 1 : 0; });
    if (shared == tensor.elements) {
      layout[tensor.index].tied_to = owner_of(tensor);
      continue;
    }
    if (shared > 0) {
      throw refuse(tensor, fmt::format(R"(overlaps "{}" in part)", layout[owner_of(tensor)].name));
    }
    tensor.for_each_address([&](std::uintptr_t at) {
      if (covered[(at - begin) / size]) throw refuse(tensor, "has elements that share memory");
      covered[(at - begin) / size] = true;
    });
  }
}

}  // namespace

void find_ties(std::span<const Occupant> occupants, Layout& layout) {
  std::vector<Footprint> footprints(occupants.begin(), occupants.end());
  std::ranges::sort(footprints, {}, &Footprint::begin);
  for (auto first = footprints.begin(); first != footprints.end();) {
    auto last = first + 1;
    std::uintptr_t end = first->end;
    for (; last != footprints.end() && last->begin < end; ++last) end = std::max(end, last->end);
    if (last - first > 1 || first->may_repeat) settle({first, last}, first->begin, end, layout);
    first = last;
  }
}

}  // namespace gossip::client

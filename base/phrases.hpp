#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>
#include <string>

#include "base/rank.hpp"

namespace gossip {

/// "rank 3" or "ranks 1, 2", cut short so that a large group does not flood a log.
inline std::string name_ranks(std::span<const Rank> ranks) {
  constexpr std::size_t shown = 16;
  if (ranks.empty()) return "nobody";
  if (ranks.size() == 1) return fmt::format("rank {}", ranks.front());
  if (ranks.size() <= shown) return fmt::format("ranks {}", fmt::join(ranks, ", "));
  return fmt::format("ranks {} and {} more", fmt::join(ranks.first(shown), ", "),
                     ranks.size() - shown);
}

}  // namespace gossip

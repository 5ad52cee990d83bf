#include "peer/daemon/show_topology.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/overloaded.hpp"
#include "topology/analysis.hpp"

namespace gossip::daemon {
namespace {

constexpr std::uint32_t random_rounds_shown = 4;
constexpr std::size_t neighbours_shown = 8;

using Row = std::vector<std::string>;

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rounds_to_one_percent(double factor) {
  const double rounds = std::max(1.0, std::ceil(std::log(0.01) / std::log(factor)));
  return count_of(static_cast<std::uint64_t>(rounds), "round");
}

std::string describe(const MixingSpeed& speed) {
  return std::visit(
      Overloaded{[](ExactMean exact) {
                   return fmt::format("the exact mean after {}", count_of(exact.rounds, "round"));
                 },
                 [](SpectralGap spectral) {
                   return fmt::format("spectral gap {:.6g}; within 1% of the mean after {}",
                                      spectral.gap, rounds_to_one_percent(1 - spectral.gap));
                 },
                 [](ExpectedShrink shrink) {
                   return fmt::format(
                       "squared distance to the mean times {:.6g} a round, on average; within 1% "
                       "after about {}",
                       shrink.factor, rounds_to_one_percent(std::sqrt(shrink.factor)));
                 }},
      speed);
}

std::string describe(const std::vector<Neighbour>& neighbours) {
  if (neighbours.empty()) return "-";
  Row parts;
  for (std::size_t index = 0; index < std::min(neighbours.size(), neighbours_shown); ++index) {
    parts.push_back(fmt::format("{} ({:.3g})", neighbours[index].rank, neighbours[index].weight));
  }
  if (neighbours.size() > parts.size()) {
    parts.push_back(fmt::format("and {} more", neighbours.size() - parts.size()));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

void print_table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    std::ranges::transform(row, widths, widths.begin(), [](const auto& cell, std::size_t width) {
      return std::max(cell.size(), width);
    });
  }
  for (const Row& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      fmt::print("{:<{}}", row[column], widths[column] + 3);
    }
    fmt::print("{}\n", row.back());
  }
}

}  // namespace

void show_topology(const Config& config, std::optional<Rank> only) {
  const std::uint32_t cycle = cycle_length(config.topology, config.world_size());
  const std::uint32_t rounds = cycle == 0 ? random_rounds_shown : cycle;
  fmt::print("job \"{}\": {}, {} mode, a round every {}, patience {:g} s\n", config.job,
             count_of(config.world_size(), "peer"), name_of(config.mode),
             count_of(config.every, "step"),
             std::chrono::duration<double>(config.patience).count());
  fmt::print("{}: {}\n\n", name_of(config.topology.kind),
             describe(mixing_speed(config.topology, config.world_size())));

  std::vector<Rank> members(config.world_size());
  std::iota(members.begin(), members.end(), 0);
  std::vector<Row> rows{{"rank", "address"}};
  for (std::uint32_t round = 0; round < rounds; ++round) {
    rows.front().push_back(cycle == 1 ? "every round" : fmt::format("round {}", round));
  }
  for (const Rank rank : only ? std::vector{*only} : members) {
    Row& row = rows.emplace_back(Row{std::to_string(rank), config.peers[rank].text()});
    for (std::uint32_t round = 0; round < rounds; ++round) {
      row.push_back(describe(neighbours(config.topology, members, rank, round)));
    }
  }
  print_table(rows);
  fmt::print("\nEach entry is a neighbour's rank and (weight); the rest of 1 stays at home.\n");
  if (cycle == 0) fmt::print("Later rounds draw new pairs.\n");
  if (cycle > 1) fmt::print("These rounds repeat.\n");
}

}  // namespace gossip::daemon

#include "peer/client/settings.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <cstring>

namespace gossip::client {
namespace {

std::string_view required_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value != nullptr && *value != '\0') return value;
  throw ConfigError(fmt::format(
      "{} is not set. Start this program with `gossipd launch -n N -- COMMAND`, or set "
      "GOSSIP_CONFIG and GOSSIP_RANK to the file and rank of a `gossipd run` on this host.",
      name));
}

std::int64_t rank_from_environment() {
  const std::string_view text = required_variable("GOSSIP_RANK");
  std::int64_t rank = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
  if (error != std::errc() || end != text.end()) {
    throw ConfigError(fmt::format(R"(GOSSIP_RANK is "{:.40}", but must be a whole number.)", text));
  }
  return rank;
}

}  // namespace

Settings::Settings(const gossip_options* given) {
  if (given != nullptr) {
    if (given->size < sizeof options) {
      throw std::invalid_argument("the options must start out as GOSSIP_OPTIONS_INIT");
    }
    options = *given;
    if ((options.save_state == nullptr) != (options.load_state == nullptr)) {
      throw std::invalid_argument("give both save_state and load_state, or neither");
    }
  }
  file = options.config != nullptr ? options.config : required_variable("GOSSIP_CONFIG");
  config = load_config(file);
  file = std::filesystem::absolute(file);  // A daemon may need it after a change of directory.
  rank = place = config.checked_rank(options.rank != -1 ? options.rank : rank_from_environment());
  world_size = config.world_size();
}

// A busy host can keep a healthy daemon off the processor for longer than a very short patience.
std::chrono::milliseconds Settings::round_silence() const {
  return std::max<std::chrono::milliseconds>(config.patience, std::chrono::seconds(1));
}

void Settings::warn(const std::string& message) const {
  const std::string text = fmt::format("rank {} {}", rank, message);
  if (options.warn != nullptr) {
    options.warn(options.context, text.c_str());
  } else {
    std::fprintf(stderr, "gossip: %s\n", text.c_str());
  }
}

bool Settings::interrupted() const {
  return options.interrupted != nullptr && options.interrupted(options.context) != 0;
}

Clock::time_point deadline_after(double seconds) {
  if (std::isnan(seconds) || seconds < 0)
    throw std::invalid_argument("a timeout cannot be negative");
  const std::chrono::duration<double> timeout(seconds);
  if (seconds == 0 || timeout > std::chrono::years(100)) return Clock::time_point::max();
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

}  // namespace gossip::client

#include "peer/client/vigil.hpp"

#include <fmt/format.h>

#include <gossip/gossip.hpp>

namespace gossip::client {
namespace {

using namespace std::chrono_literals;

constexpr auto poll_interval = 50ms;

double seconds_since(Clock::time_point time) {
  return std::chrono::duration<double>(Clock::now() - time).count();
}

}  // namespace

Vigil::Vigil(const Settings& settings, std::string_view call, Clock::time_point deadline)
    : settings_(settings), call_(call), deadline_(deadline), next_poll_(begun_ + poll_interval) {}

bool Vigil::gives_up(const std::string& whom) {
  const Clock::time_point now = Clock::now();
  if (now >= next_poll_ && !interrupted_) {
    next_poll_ = now + poll_interval;
    interrupted_ = settings_.interrupted();
  }
  if (now - begun_ >= next_warning_ && !whom.empty() && !interrupted_) {
    settings_.warn(
        fmt::format("has waited {:.0f} s in {} for {}", seconds_since(begun_), call_, whom));
    next_warning_ = now - begun_ + std::min<Clock::duration>(next_warning_ * 2, 60s);
  }
  return interrupted_ || now >= deadline_;
}

bool Vigil::extend(Clock::duration time) {
  deadline_ = Clock::now() + time;
  return !interrupted_;
}

void Vigil::throw_if_interrupted() const {
  if (interrupted_) throw Error(GOSSIP_INTERRUPTED, fmt::format("{} was interrupted", call_));
}

void Vigil::fail(const std::string& whom) const {
  throw_if_interrupted();
  throw Error(GOSSIP_TIMEOUT, fmt::format("{} timed out after {:.1f} s: rank {} was waiting for {}",
                                          call_, seconds_since(begun_), settings_.rank, whom));
}

}  // namespace gossip::client

#include "peer/daemon/applicant.hpp"

#include <spdlog/spdlog.h>

#include "peer/daemon/network.hpp"
#include "proto/codec.hpp"

namespace gossip::daemon {
namespace {

using namespace std::chrono_literals;

std::vector<Address> addresses_in(const std::vector<std::string>& texts) {
  std::vector<Address> addresses;
  addresses.reserve(texts.size());
  for (const std::string& text : texts) {
    addresses.push_back(text.empty() ? Address() : Address::parse(text));
  }
  return addresses;
}

core::Identity identity_from(const Config& file, const Envelope& envelope, const Welcome& welcome) {
  core::Identity identity{.config = file, .rank = envelope.to};
  identity.config.peers = addresses_in(welcome.listed);
  identity.guests = addresses_in(welcome.guests);
  if (identity.config.fingerprint() != envelope.fingerprint ||
      envelope.to >= welcome.listed.size() + welcome.guests.size()) {
    throw std::runtime_error(fmt::format("the group has {:.200}, but this topology file has {}",
                                         welcome.settings, file.shared_settings()));
  }
  return identity;
}

}  // namespace

std::optional<core::Identity> apply(const Config& file, const Address& member, const Address& own,
                                    Stop& stop) {
  std::optional<core::Identity> identity;
  bool linked = false;
  const auto on_message = [&](std::string_view header, zmq::message_t& /*payload*/) {
    try {
      const auto envelope = decode<Envelope>(header);
      const auto* welcome = std::get_if<Welcome>(&envelope.message);
      if (welcome != nullptr && envelope.job == file.job) {
        identity = identity_from(file, envelope, *welcome);
      }
    } catch (const MalformedMessage& error) {
      spdlog::debug("dropping a message: {}", error.what());
    }
  };
  Network network(file, own, {on_message, [&](Rank, bool up) { linked = up; }});
  network.dial(0, member);
  spdlog::info("asking {} for a rank", member.text());

  PollSet poll;
  Clock::time_point ask_at;
  Clock::time_point complain_at = Clock::now() + 5s;
  while (!identity && !stop.requested()) {
    if (ask_at <= Clock::now()) {
      network.send(0, core::Lane::control,
                   encode(Envelope{.job = file.job, .message = Application{own.text()}}));
      ask_at = Clock::now() + 100ms;
    }
    if (complain_at <= Clock::now()) {
      spdlog::warn("still has no rank: {}",
                   linked ? fmt::format(R"({} is not in job "{}", or the group cannot dial {})",
                                        member.text(), file.job, own.text())
                          : "no connection to " + member.text());
      complain_at = Clock::now() + 30s;
    }
    stop.watch(poll);
    network.watch(poll);
    poll.wake_by(ask_at);
    poll.wait();
  }
  return identity;
}

}  // namespace gossip::daemon

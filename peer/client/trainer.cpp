#include "peer/client/trainer.hpp"

#include <cmath>
#include <thread>

#include "base/phrases.hpp"
#include "peer/local/door.hpp"

namespace gossip::client {
namespace {

using namespace std::chrono_literals;

constexpr double default_start_timeout_seconds = 600;

void carry_on(const std::string& /*whom*/) {}

}  // namespace

Trainer::Trainer(std::span<const gossip_tensor> tensors, const gossip_options* options)
    : settings_(options),
      model_(tensors),
      workspace_(std::make_unique<Workspace>(
          model_, max_degree(settings_.config.topology, settings_.config.world_size()))),
      steps_to_round_(settings_.config.every) {
  set_stream(settings_.options.stream);
  start();
}

// The helper's destructor waits for its round, which ends as soon as its connection does.
Trainer::~Trainer() {
  if (background_.valid()) session_->hang_up();
}

void Trainer::start() {
  const double timeout = settings_.options.timeout_seconds;
  Vigil vigil(settings_, "start-up",
              deadline_after(timeout != 0 ? timeout : default_start_timeout_seconds));
  const std::string daemon =
      fmt::format("its daemon; on this host and as this user, start `gossipd run {} --rank {}`",
                  settings_.file, settings_.rank);
  while (!connect(false)) {
    if (vigil.gives_up(daemon)) vigil.fail(daemon);
    std::this_thread::sleep_for(10ms);
  }
  const Met met = hold_meeting(vigil);
  if (!met.missing.empty()) settings_.warn("starts without " + name_ranks(met.missing));
}

void Trainer::set_stream(void* stream) {
  if (workspace_) workspace_->device().set_caller_stream(stream);
}

void Trainer::require_open() const {
  if (!workspace_) throw std::invalid_argument("this peer has finished");
  if (is_forked_copy()) throw std::invalid_argument("a peer cannot be used in a forked process");
}

bool Trainer::connect(bool resuming) {
  Descriptor socket = door::connect(settings_.daemon());
  if (!socket) return false;
  session_ =
      std::make_unique<Session>(std::move(socket), *workspace_,
                                Attach{settings_.config.fingerprint(), model_.layout, resuming});
  welcomed_ = !resuming;
  return true;
}

// A frozen daemon still accepts connections, so only an answer counts.
bool Trainer::has_daemon(std::chrono::milliseconds wait) {
  if (!session_ && !connect(true)) return false;
  if (welcomed_ || !session_->speaks_within(wait)) return welcomed_;
  welcomed_ = std::holds_alternative<Met>(session_->converse(round_silence(), carry_on));
  if (welcomed_) {
    settings_.warn("has a daemon again");
  } else {
    session_.reset();
  }
  return welcomed_;
}

void Trainer::lose_daemon(const std::string& cause) {
  session_.reset();
  settings_.warn(fmt::format("trains alone until its daemon is back: that {}", cause));
}

std::optional<Report> Trainer::step() {
  if (!round_due()) {
    --steps_to_round_;
    return std::nullopt;
  }
  steps_to_round_ = settings_.config.every;
  return settings_.config.mode == Mode::blocking ? average() : overlapped_round();
}

std::optional<Report> Trainer::overlapped_round() {
  require_open();
  std::optional<Report> report = collect();
  if (!has_daemon(0ms)) {
    workspace_->mixer().apply();
    return report ? report : report_on(DaemonLost(), std::nullopt);
  }
  session_->open_round(false);
  background_ = helper_.run([this] {
    Outcome outcome = session_->converse(round_silence(), carry_on);
    return std::pair(std::move(outcome), workspace_->mixer().end());
  });
  return report;
}

// What the round has mixed stays pending, for the next pass over the tensors to apply.
std::optional<Report> Trainer::collect() {
  if (!background_.valid()) return std::nullopt;
  Vigil vigil(settings_, "a round", Clock::time_point::max());
  session_->wish(Session::Wish::hurry);
  while (background_.wait_for(waiting_interval) != std::future_status::ready) {
    if (vigil.gives_up({})) session_->wish(Session::Wish::cancel);
  }
  const auto [outcome, distance] = background_.get();
  Report report = report_on(outcome, distance);
  vigil.throw_if_interrupted();
  return report;
}

Report Trainer::average() {
  require_open();
  collect();
  Vigil vigil(settings_, "a round", Clock::time_point::max());
  Outcome outcome = DaemonLost();
  if (has_daemon(0ms)) {
    session_->open_round(true);
    outcome = converse(vigil, round_silence());
  }
  const std::optional<double> distance = workspace_->mixer().end();
  workspace_->mixer().apply();
  Report report = report_on(outcome, distance);
  vigil.throw_if_interrupted();
  return report;
}

Report Trainer::report_on(const Outcome& outcome, std::optional<double> distance) {
  Report report{.round = latest_round_, .distance = distance.value_or(std::nan(""))};
  if (const auto* ended = std::get_if<RoundEnded>(&outcome)) {
    report.round = latest_round_ = ended->round;
    report.mixed_with = ended->mixed_with;
    report.missed = ended->missed;
  } else {
    const auto* lost = std::get_if<DaemonLost>(&outcome);
    if (session_ && welcomed_) lose_daemon(lost != nullptr ? lost->cause : "has refused a round");
    for (Rank rank = 0; rank < settings_.config.world_size(); ++rank) {
      if (rank != settings_.rank) report.missed.push_back(rank);
    }
  }
  absences_.note(report);
  return report;
}

Report Trainer::meet(Phase phase, double timeout_seconds) {
  require_open();
  const char* call = phase == Phase::finish ? "finish" : "consensus";
  Vigil vigil(settings_, call, deadline_after(timeout_seconds));
  collect();
  workspace_->mixer().apply();
  for (auto waited = 0ms; !has_daemon(waiting_interval); waited += waiting_interval) {
    if (vigil.gives_up({})) vigil.fail("its daemon");
    if (!session_ || waited >= silence_limit(settings_.config.patience)) {
      throw Error(GOSSIP_NO_DAEMON,
                  fmt::format("{} needs the daemon of rank {}, which is gone or silent", call,
                              settings_.rank));
    }
  }
  session_->open_meeting(phase);
  Met met = hold_meeting(vigil);
  if (!met.missing.empty()) {
    settings_.warn(fmt::format("took the mean for {} without {}", call, name_ranks(met.missing)));
  }
  if (!met.passengers.empty()) {
    settings_.warn(fmt::format(
        "took the final mean without the stale model of {}, which stopped long before the rest",
        name_ranks(met.passengers)));
  }
  if (phase == Phase::finish) {
    session_.reset();
    workspace_.reset();
  }
  Report report{latest_round_, std::move(met.contributors), {}, std::nan("")};
  std::ranges::merge(met.passengers, met.missing, std::back_inserter(report.missed));
  std::erase(report.mixed_with, settings_.rank);
  std::erase(report.missed, settings_.rank);
  return report;
}

Met Trainer::hold_meeting(Vigil& vigil) {
  Outcome outcome = converse(vigil, silence_limit(settings_.config.patience));
  if (const auto* failed = std::get_if<Failed>(&outcome)) {
    if (failed->failure == Failure::cancelled) vigil.fail(failed->reason);
    throw Error(failed->failure == Failure::mismatch ? GOSSIP_MISMATCH : GOSSIP_NO_DAEMON,
                failed->reason);
  }
  if (const auto* lost = std::get_if<DaemonLost>(&outcome)) {
    session_.reset();
    vigil.throw_if_interrupted();
    throw Error(GOSSIP_NO_DAEMON,
                fmt::format("the daemon of rank {} {}", settings_.rank, lost->cause));
  }
  workspace_->mixer().adopt();
  return std::get<Met>(std::move(outcome));
}

Outcome Trainer::converse(Vigil& vigil, std::chrono::milliseconds silence) {
  return session_->converse(silence, [&](const std::string& whom) {
    if (vigil.gives_up(whom)) session_->wish(Session::Wish::cancel);
  });
}

// A busy host can keep a healthy daemon off the processor for longer than a very short patience.
std::chrono::milliseconds Trainer::round_silence() const {
  return std::max<std::chrono::milliseconds>(settings_.config.patience, 1s);
}

}  // namespace gossip::client

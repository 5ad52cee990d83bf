#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>

#include "peer/daemon/daemon.hpp"
#include "peer/daemon/launch/launch.hpp"
#include "peer/daemon/show_topology.hpp"

namespace gossip::daemon {
namespace {

/// Each peer takes a handful of descriptors, and the usual soft limit is 1024.
void allow_many_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void add_log_level(CLI::App& command, std::string& level) {
  command.add_option("--log-level", level, "The least severe messages that a daemon prints")
      ->check(CLI::IsMember({"info", "warning", "error"}))
      ->capture_default_str();
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Decentralized parameter averaging.", "gossipd");
  app.set_version_flag("--version", "gossipd " GOSSIP_VERSION);
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);

  LaunchOptions options;
  CLI::App& launching = *app.add_subcommand("launch", "Run N daemons and N trainers on this host");
  launching.add_option("-n,--peers", options.peers, "How many")
      ->required()
      ->check(CLI::Range(1, 256));
  launching.add_option("--config", options.config, "A topology file; its peers are replaced")
      ->type_name("FILE");
  launching.add_option("--set", options.assignments, "Change a setting, as in averaging.every=4")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add_log_level(launching, options.log_level);
  launching.add_option("command", options.command, "The trainer, after --")->required();
  launching.positionals_at_end();

  std::string file;
  std::optional<std::int64_t> rank;
  std::string log_level = "info";
  CLI::App& running = *app.add_subcommand("run", "Run the daemon of one rank, in the foreground");
  running.add_option("file", file, "The topology file")->required();
  running.add_option("--rank", rank, "This peer's position in the file's peers, from 0")
      ->required();
  add_log_level(running, log_level);

  CLI::App& showing = *app.add_subcommand("topology", "Check a topology file and show its graph");
  showing.add_option("file", file, "The topology file")->required();
  showing.add_option("--rank", rank, "Show only this rank's neighbours");

  CLI11_PARSE(app, argc, argv);

  spdlog::set_default_logger(spdlog::stderr_color_st("gossipd"));
  spdlog::set_pattern("%T.%e gossipd %^%l%$: %v");
  spdlog::set_level(spdlog::level::from_str(log_level));
  allow_many_files();
  if (launching) return launch(options);

  const Config config = load_config(file);
  const auto checked_rank = rank ? std::optional(config.checked_rank(*rank)) : std::nullopt;
  if (running && checked_rank) run(config, *checked_rank);
  if (showing) show_topology(config, checked_rank);
  return 0;
}

}  // namespace
}  // namespace gossip::daemon

int main(int argc, char** argv) try {
  return gossip::daemon::run_command_line(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "gossipd: %s\n", error.what());
  return 1;
}

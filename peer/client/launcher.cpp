#include "peer/client/launcher.hpp"

#include "peer/client/variables.hpp"

namespace gossip::client {
namespace {

std::optional<Launcher> with_ranks(const char* name, const char* rank, const char* world_size,
                                   const char* local_rank, const char* local_size) {
  if (variable(rank).empty() || variable(world_size).empty()) return std::nullopt;
  Launcher launcher{.name = name,
                    .rank = number_in<Rank>(rank).value_or(0),
                    .world_size = number_in<Rank>(world_size).value_or(0),
                    .first_host = variable("MASTER_ADDR")};
  if (launcher.rank >= launcher.world_size) {
    throw ConfigError(fmt::format("{} is {}, but must be below {}, which is {}.", rank,
                                  launcher.rank, world_size, launcher.world_size));
  }
  launcher.local_rank = number_in<Rank>(local_rank).value_or(launcher.rank);
  launcher.on_one_host = variable(local_size) == variable(world_size);
  return launcher;
}

std::string between(const std::string& text, std::string_view before, char after) {
  const std::size_t begin = text.find(before);
  if (begin == std::string::npos) return {};
  const std::string rest = text.substr(begin + before.size());
  return rest.substr(0, rest.rfind(after));
}

std::optional<Launcher> torchrun() {
  auto launcher = with_ranks("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE");
  // Not MASTER_ADDR, which on the first host may be "localhost".
  if (launcher && !variable("MASTER_PORT").empty()) {
    launcher->run = variable("MASTER_PORT") + "/" + variable("TORCHELASTIC_RUN_ID");
  }
  return launcher;
}

std::optional<Launcher> open_mpi() {
  auto launcher = with_ranks("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                             "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
  if (!launcher) return launcher;
  launcher->run = variable("PMIX_NAMESPACE");
  if (!launcher->first_host.empty()) return launcher;
  // Only mpirun's own host is told: "prterun-HOST-PID@1" by version 5, "ID;tcp://IP,IP:PORT" by 4.
  const std::string addresses = between(variable("OMPI_MCA_orte_hnp_uri"), "tcp://", ':');
  launcher->first_host = addresses.empty() ? between(launcher->run, "prterun-", '-')
                                           : addresses.substr(0, addresses.find_first_of(",:"));
  launcher->first_host_is_a_guess = true;
  return launcher;
}

/// The first of a list such as "r[08-09]n[1,3],login".
std::string first_of_nodes(std::string_view nodes) {
  std::string host;
  while (true) {
    const std::size_t end = nodes.find_first_of("[,");
    host += nodes.substr(0, end);
    if (end == std::string_view::npos || nodes[end] == ',') return host;
    nodes.remove_prefix(end + 1);
    host += nodes.substr(0, nodes.find_first_of("-,]"));
    nodes.remove_prefix(nodes.find(']') + 1);
  }
}

// A batch script has SLURM_PROCID and SLURM_NTASKS too, although it is only one process.
std::optional<Launcher> srun() {
  auto launcher = with_ranks("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
                             "SLURM_STEP_TASKS_PER_NODE");
  if (!launcher) return launcher;
  launcher->run = variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID");
  if (launcher->first_host.empty()) {
    launcher->first_host = first_of_nodes(variable("SLURM_STEP_NODELIST"));
  }
  return launcher;
}

std::optional<Launcher> mpich() {
  if (variable("MPI_LOCALNRANKS").empty()) return std::nullopt;  // srun can set the others too.
  auto launcher =
      with_ranks("mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  if (launcher) launcher->run = variable("MASTER_PORT");
  return launcher;
}

}  // namespace

std::optional<Launcher> Launcher::detect() {
  for (const auto detect : {torchrun, open_mpi, mpich, srun}) {
    if (std::optional<Launcher> launcher = detect()) return launcher;
  }
  return std::nullopt;
}

}  // namespace gossip::client

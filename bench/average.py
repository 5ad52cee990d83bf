"""Times one average between two processes on this host: gossipd and its rivals, in one run.

Prints a table in milliseconds and checks the speed targets. The exit status is 1 if one is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from models import MODELS

BENCH = Path(__file__).parent
PYTHON = [sys.executable, str(BENCH / "contenders.py")]
CPP = [str(BENCH.parent / "build/bin/bench_average")]

SHARED_MEMORY = ["network.same_host=shared-memory"]
CURVE = ["network.same_host=tcp"]
TCP = [*CURVE, "network.security=none"]


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]


def launched(settings: list[str], command: list[str]) -> list[str]:
    options = [word for setting in settings for word in ("--set", setting)]
    return ["gossipd", "launch", "-n", "2", *options, "--", *command]


def gossip(pace: str, transport: list[str], program: list[str] | None = None) -> list[str]:
    settings = ["averaging.every=1", f"averaging.mode={pace}", *transport]
    return launched(settings, [*(program or [*PYTHON, "gossip"]), pace])


def gloo(method: str, pace: str = "blocking") -> list[str]:
    return launched([], [*PYTHON, method, pace])  # Only for the ranks; its daemons stay idle.


def mpi(transport: str) -> list[str]:
    options = f"--allow-run-as-root --oversubscribe -n 2 --mca pml ob1 --mca btl self,{transport}"
    loopback = "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
    return ["mpirun", *options.split(), *loopback.split(), *PYTHON, "mpi_swap", "blocking"]


AVERAGER = Contender("PyTorch `average_parameters`", gloo("torch_averager"))
BLOCKING = Contender("gossipd, blocking, TCP", gossip("blocking", TCP))
OVERLAPPED = Contender("gossipd, overlapped, TCP", gossip("overlapped", TCP))
CONTENDERS = [
    AVERAGER,
    Contender("Gloo `all_reduce`", gloo("gloo_all_reduce")),
    Contender("Gloo `isend`/`irecv`", gloo("gloo_swap")),
    Contender("Open MPI `Sendrecv`, TCP", mpi("tcp")),
    BLOCKING,
    Contender("gossipd, blocking, TCP, from C++", gossip("blocking", TCP, CPP)),
    Contender("gossipd, blocking, TCP with CURVE", gossip("blocking", CURVE)),
    Contender("Open MPI `Sendrecv`, shared memory", mpi("vader")),
    Contender("gossipd, blocking, shared memory", gossip("blocking", SHARED_MEMORY)),
    Contender("gossipd, `consensus`, TCP", gossip("blocking", TCP, [*PYTHON, "consensus"])),
    Contender("Gloo, overlapped by hand", gloo("gloo_overlapped", "overlapped")),
    OVERLAPPED,
    Contender("gossipd, overlapped, shared memory", gossip("overlapped", SHARED_MEMORY)),
]

# On 100 MiB, how many times shorter each must be than PyTorch's averager.
TARGETS = [(OVERLAPPED, 8), (BLOCKING, 2)]


def run(contender: Contender, models: list[str]) -> dict[str, float]:
    """The slower rank's median for each model."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        subprocess.run([*contender.command, folder, *models], env=environment, check=True)
        first, second = (json.loads(Path(folder, f"{rank}.json").read_text()) for rank in (0, 1))
    return {model: max(first[model], second[model]) for model in first}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--only", default="", help="run the contenders with this in their name")
    parser.add_argument("--passes", type=int, default=3, help="turns that each contender gets")
    args = parser.parse_args()

    # The contenders take turns, so that a change in the machine's speed hits them all.
    runs: dict[str, list[dict[str, float]]] = {}
    for number in range(1, args.passes + 1):
        for contender in (each for each in CONTENDERS if args.only in each.name):
            print(f"pass {number} of {args.passes}: {contender.name}", file=sys.stderr)
            runs.setdefault(contender.name, []).append(run(contender, args.models))
    times = {
        name: {model: statistics.median(each[model] for each in passes) for model in passes[0]}
        for name, passes in runs.items()
    }

    print(f"\n| ms | {' | '.join(args.models)} |\n|---|{'--:|' * len(args.models)}")
    for name, row in times.items():
        cells = (f"{row[model]:.3g}" if model in row else "" for model in args.models)
        print(f"| {name} | {' | '.join(cells)} |")

    if args.only or "100 MiB" not in args.models:
        return 0
    missed = False
    for contender, target in TARGETS:
        ratio = times[AVERAGER.name]["100 MiB"] / times[contender.name]["100 MiB"]
        missed |= ratio < target
        verdict = "MISSED" if ratio < target else "met"
        print(f"\n{contender.name}: 1/{ratio:.1f} of the averager; target 1/{target}: {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

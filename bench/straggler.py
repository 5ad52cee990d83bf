"""Steps per second of three healthy workers while a fourth is slow, beside PyTorch's methods.

A step sleeps for a fixed time, as a trainer does while its GPU works, so that the healthy workers
gain no processor time from an idle one. The model has the size of the demo's.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager

import gossipd

WORKERS, SLOW_RANK = 4, 3
STEP_SECONDS, WARM_UP_SECONDS, SECONDS = 0.02, 5, 20
METHODS = {
    "gossip": "gossipd",
    "averager": "`PeriodicModelAverager(8)`",
    "all_reduce": "all-reduce",
}
SLOWDOWNS = {"all healthy": 1, "one ten times slower": 10}


def step_of(method: str, rank: int, folder: str) -> Callable[[], object]:
    weights = torch.nn.Parameter(torch.randn(2_913_290))
    if method == "gossip":
        return gossipd.Peer({"weights": weights}).step
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=WORKERS)
    weights.grad = torch.zeros_like(weights)
    if method == "all_reduce":
        return lambda: dist.all_reduce(weights.grad)
    averager = PeriodicModelAverager(period=8)
    return lambda: averager.average_parameters([weights])


def work(method: str, slowdown: str, folder: str) -> None:
    rank = int(os.environ["GOSSIP_RANK"])
    step = step_of(method, rank, folder)
    counted_from = time.monotonic() + WARM_UP_SECONDS
    with open(f"{folder}/{rank}", "w", buffering=1) as times:
        while not Path(folder, "stop").exists():
            time.sleep(STEP_SECONDS * (int(slowdown) if rank == SLOW_RANK else 1))
            step()
            elapsed = time.monotonic() - counted_from
            if 0 <= elapsed < SECONDS:
                print(elapsed, file=times)
            elif elapsed > SECONDS + 1:
                Path(folder, "stop").touch()


def healthy_steps_per_second(method: str, slowdown: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        trainer = [sys.executable, __file__, method, str(slowdown), folder]
        # Collectives fail at the end, when the first worker stops, so the status says nothing.
        done = subprocess.run(
            ["gossipd", "launch", "-n", str(WORKERS), "--", *trainer],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
        )
        if not Path(folder, "stop").exists():
            sys.exit(done.stderr)
        steps = [len(Path(folder, str(rank)).read_text().split()) for rank in range(SLOW_RANK)]
    return min(steps) / SECONDS


def main() -> int:
    print(f"| steps a second | {' | '.join(SLOWDOWNS)} | kept |\n|---|--:|--:|--:|")
    kept = {}
    for method, name in METHODS.items():
        healthy, slowed = (healthy_steps_per_second(method, each) for each in SLOWDOWNS.values())
        kept[method] = slowed / healthy
        print(f"| {name} | {healthy:.1f} | {slowed:.1f} | {kept[method]:.0%} |")
    return int(kept["gossip"] < 0.9)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work(*sys.argv[1:])
    else:
        sys.exit(main())

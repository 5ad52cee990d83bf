"""One process of one contender in the benchmark. `average.py` starts these in pairs.

Each contender averages the same tensors between two processes. Rank 0 and rank 1 each write their
median time for every model, in milliseconds, to a file.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.model_averaging.utils import average_parameters

import gossipd
from models import MODELS

Tensors = list[torch.Tensor]
Average = Callable[[], object]


@contextmanager
def gossip(tensors: Tensors, call: str = "step") -> Iterator[Average]:
    peer = gossipd.Peer({str(index): tensor for index, tensor in enumerate(tensors)})

    def average() -> None:
        report = getattr(peer, call)()
        if report is not None and report.missed:
            raise RuntimeError("a round was missed, so its time means nothing")

    yield average
    peer.finish()


@contextmanager
def torch_averager(tensors: Tensors) -> Iterator[Average]:
    """What `PeriodicModelAverager` calls when its period is up."""
    parameters = [torch.nn.Parameter(tensor) for tensor in tensors]
    world: Any = dist.group.WORLD
    yield lambda: average_parameters(iter(parameters), world)


@contextmanager
def flattened(tensors: Tensors, average_flat: Callable[[torch.Tensor], None]) -> Iterator[Average]:
    """Many tensors go through one buffer that is kept, as DDP's buckets do."""
    if len(tensors) == 1:
        yield lambda: average_flat(tensors[0])
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    parts = flat.split([tensor.numel() for tensor in tensors])
    views = [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]

    def average() -> None:
        torch._foreach_copy_(views, tensors)
        average_flat(flat)
        torch._foreach_copy_(tensors, views)

    yield average


def buffer_like(tensors: Tensors) -> torch.Tensor:
    return torch.zeros(sum(tensor.numel() for tensor in tensors), dtype=tensors[0].dtype)


def start_gloo_swap(ours: torch.Tensor, theirs: torch.Tensor) -> list[Any]:
    other = 1 - dist.get_rank()
    return [dist.irecv(theirs, other), dist.isend(ours, other)]


def gloo_all_reduce(tensors: Tensors) -> AbstractContextManager[Average]:
    def average(flat: torch.Tensor) -> None:
        dist.all_reduce(flat)
        flat.div_(2)

    return flattened(tensors, average)


def gloo_swap(tensors: Tensors) -> AbstractContextManager[Average]:
    theirs = buffer_like(tensors)

    def average(flat: torch.Tensor) -> None:
        for request in start_gloo_swap(flat, theirs):
            request.wait()
        flat.lerp_(theirs, 0.5)

    return flattened(tensors, average)


@contextmanager
def gloo_overlapped(tensors: Tensors) -> Iterator[Average]:
    """Our overlapped round, written by hand: apply the last swap, snapshot, start the next."""
    snapshot, theirs = buffer_like(tensors), buffer_like(tensors)
    sizes = [tensor.numel() for tensor in tensors]
    snapshots, differences = (
        [part.view_as(tensor) for part, tensor in zip(flat.split(sizes), tensors, strict=True)]
        for flat in (snapshot, theirs)
    )
    requests: list[Any] = []

    def finish_swap() -> None:
        while requests:
            requests.pop().wait()

    def step() -> None:
        finish_swap()
        theirs.sub_(snapshot)
        torch._foreach_add_(tensors, differences, alpha=0.5)
        torch._foreach_copy_(snapshots, tensors)
        requests.extend(start_gloo_swap(snapshot, theirs))

    yield step
    finish_swap()


def mpi_swap(tensors: Tensors) -> AbstractContextManager[Average]:
    from mpi4py import MPI  # Importing it starts MPI, which only works under mpirun.

    theirs = buffer_like(tensors)
    incoming = theirs.view(torch.uint8).numpy()
    other = 1 - MPI.COMM_WORLD.rank

    def average(flat: torch.Tensor) -> None:
        MPI.COMM_WORLD.Sendrecv(flat.view(torch.uint8).numpy(), other, 0, incoming, other)
        flat.lerp_(theirs, 0.5)

    return flattened(tensors, average)


METHODS: dict[str, Callable[[Tensors], AbstractContextManager[Average]]] = {
    "gossip": gossip,
    "consensus": partial(gossip, call="consensus"),
    "torch_averager": torch_averager,
    "gloo_all_reduce": gloo_all_reduce,
    "gloo_swap": gloo_swap,
    "gloo_overlapped": gloo_overlapped,
    "mpi_swap": mpi_swap,
}


def median_milliseconds(average: Average, size: int, overlapped: bool) -> float:
    warm_up, repeats = 3, max(11, min(200, 2**28 // size))
    times = []
    for _ in range(warm_up + repeats):
        if overlapped:
            # Stands in for the steps between rounds, which on a GPU leave the processor free.
            time.sleep(0.003 + size / 200e6)
            dist.barrier()
        started = time.perf_counter()
        average()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[warm_up:])


def main(method: str, pace: str, folder: str, *models: str) -> None:
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["GOSSIP_RANK"])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    results = {}
    for model in models:
        tensors = MODELS[model]()
        size = sum(tensor.nbytes for tensor in tensors)
        with METHODS[method](tensors) as average:
            results[model] = median_milliseconds(average, size, pace == "overlapped")
    Path(folder, f"{rank}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])

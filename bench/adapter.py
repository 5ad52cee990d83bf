"""Times start-up and a training step through `attach`, beside DDP, on the workers of one torchrun.

torchrun --master-addr 127.0.0.1 --nproc-per-node 2 bench/adapter.py
"""

import collections
import itertools
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import gossipd

Wrap = Callable[[nn.Module, torch.optim.Optimizer], tuple[nn.Module, gossipd.Peer | None]]


def layers(count: int, width: int, trained: int) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(width, width) for _ in range(count)))
    model[: count - trained].requires_grad_(False)
    return model


MODELS = {
    "64 KiB": (4, 64, 4),
    "50 MiB, 400 tensors": (200, 256, 200),
    "256 MiB, 1/16 trained": (16, 2048, 1),
}
CONTENDERS: dict[str, Wrap] = {
    "no communication": lambda model, _: (model, None),
    "DDP, Gloo": lambda model, _: (DistributedDataParallel(model), None),
    "`attach`": lambda model, optimizer: (model, gossipd.torch.attach(model, optimizer)),
    "`attach`, gradients": lambda model, optimizer: (
        model,
        gossipd.torch.attach(model, optimizer, average="gradients"),
    ),
}


def milliseconds(wrap: Wrap, shape: tuple[int, int, int]) -> tuple[float, float]:
    """Of start-up, and of a step in the median run of eight, which holds one round."""
    model = layers(*shape)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    dist.barrier()
    marks = [time.perf_counter()]
    model, peer = wrap(model, optimizer)
    for _ in range(8):
        marks.append(time.perf_counter())
        for _ in range(8):
            optimizer.zero_grad()
            model(torch.randn(4, shape[1])).square().mean().backward()
            optimizer.step()
    if peer:
        peer.finish()
    start, *runs = (1000 * (end - begin) for begin, end in itertools.pairwise(marks))
    return start, statistics.median(runs) / 8


def main() -> None:
    dist.init_process_group("gloo")
    lines = [
        f"| ms a step (start-up) | {' | '.join(MODELS)} |",
        "|---" + "|--:" * len(MODELS) + "|",
    ]
    times = collections.defaultdict(list)
    for _, model, name in itertools.product(range(3), MODELS, CONTENDERS):
        times[name, model].append(milliseconds(CONTENDERS[name], MODELS[model]))
    for name in CONTENDERS:
        cells = (map(statistics.median, zip(*times[name, model], strict=True)) for model in MODELS)
        lines.append(
            f"| {name} |" + "".join(f" {step:.3g} ({start:.0f}) |" for start, step in cells)
        )
    if dist.get_rank() == 0:
        print("\n".join(lines))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

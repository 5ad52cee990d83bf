"""Times one average of CUDA tensors between two processes that share a GPU, beside the rivals.

Prints a table in milliseconds and checks the speed targets. The exit status is 1 if one is missed.
"""

import sys

import torch

from pairs import (
    PYTHON,
    SHARED_MEMORY,
    TCP,
    Contender,
    compare,
    gloo,
    gossip,
    outruns,
    parse_options,
    verdict,
)

MODELS = ["4 KiB", "11 MiB", "ResNet-50", "100 MiB bf16", "1 GiB"]

GLOO = Contender("Gloo `all_reduce`", gloo("gloo_all_reduce"))
BY_HAND = Contender("`isend`/`irecv`, tensor by tensor", gloo("tensor_by_tensor"))
BLOCKING = Contender("gossipd, blocking, shared memory", gossip("blocking", SHARED_MEMORY))
THREAD = Contender("gossipd, overlapped: the thread", gossip("overlapped", SHARED_MEMORY))
STREAM = Contender("gossipd, overlapped: the stream", gossip("stream", SHARED_MEMORY))
CONTENDERS = [
    Contender("PyTorch `average_parameters`", gloo("torch_averager")),
    GLOO,
    BY_HAND,
    BLOCKING,
    Contender("gossipd, blocking, TCP", gossip("blocking", TCP)),
    Contender("gossipd, `consensus`", gossip("blocking", SHARED_MEMORY, [*PYTHON, "consensus"])),
    THREAD,
    STREAM,
]


def main() -> int:
    options = parse_options(__doc__, MODELS)
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    times = compare(CONTENDERS, options)
    if options.only or options.models != MODELS:
        return 0
    verdicts = [
        outruns(times, model, BLOCKING, rival, target)
        for model in ("ResNet-50", "1 GiB")
        for rival, target in ((GLOO, 2), (BY_HAND, 5))
    ]
    for contender, most in ((THREAD, 0.3), (STREAM, 2)):
        held = times[contender.name]["1 GiB"]
        verdicts.append(verdict(f"{contender.name}: {held:.2f} ms; target {most}", held <= most))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

"""The tensors that the benchmark averages."""

from collections.abc import Callable
from functools import partial

import torch

KIB, MIB, GIB = 2**10, 2**20, 2**30


def flat(size: int, dtype: torch.dtype = torch.float32) -> list[torch.Tensor]:
    return [torch.randn(size // dtype.itemsize).to(dtype)]


def resnet50() -> list[torch.Tensor]:
    """The shapes of its 161 parameters, 97.5 MiB."""
    convolutions = [(64, 3, 7, 7)]
    inputs = 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        convolutions.append((4 * width, inputs, 1, 1))
        for _ in range(blocks):
            convolutions += [(width, inputs, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            inputs = 4 * width
    shapes = [each for shape in convolutions for each in (shape, shape[:1], shape[:1])]
    return [torch.randn(shape) for shape in [*shapes, (1000, 2048), (1000,)]]


MODELS: dict[str, Callable[[], list[torch.Tensor]]] = {
    "4 KiB": partial(flat, 4 * KIB),
    "11 MiB": partial(flat, 11 * MIB),
    "100 MiB": partial(flat, 100 * MIB),
    "ResNet-50": resnet50,
    "100 MiB bf16": partial(flat, 100 * MIB, torch.bfloat16),
    "100 MiB fp16": partial(flat, 100 * MIB, torch.float16),
    "1 GiB": partial(flat, GIB),
}

"""Optimizers that keep float32 master weights, and overwrite the model with them at each step."""

from collections.abc import Iterator, Mapping

import torch
from torch.optim import Optimizer

from gossipd._native import GossipError
from gossipd.torch._model import local_part


def refuse_master_weights(optimizer: Optimizer, parameters: Mapping[str, torch.Tensor]) -> None:
    """A master is a wider tensor, anywhere in the optimizer, that rounds to a parameter."""
    narrow = {name: local_part(each) for name, each in parameters.items() if each.itemsize == 2}
    # A constant, such as a bias of zeros, would match by chance. The largest are enough.
    varied = [name for name, each in narrow.items() if each.numel() and each.max() > each.min()]
    largest = sorted(varied, key=lambda name: narrow[name].numel())[-3:]
    for held in map(local_part, _tensors_in(vars(optimizer), depth=4) if largest else ()):
        for name in largest:
            own = narrow[name]
            if (
                held.dtype in (torch.float32, torch.float64)
                and held.numel() == own.numel()
                and torch.equal(held.to(own).reshape(own.shape), own)
            ):
                raise GossipError(
                    f'the optimizer keeps master weights for "{name}", so its next step would wipe '
                    "out each average; train float32 parameters under autocast, or attach a "
                    "ParameterList of the masters"
                )


def _tensors_in(value: object, depth: int) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth > 0 and isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(each, depth - 1)

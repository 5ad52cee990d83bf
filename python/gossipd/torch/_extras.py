"""What a peer that joins or is healed gets besides the model."""

import copy
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from gossipd._native import GossipError
from gossipd.torch._model import is_dtensor, local_part, trained_by

Saved = tuple[list[dict[str, Any]], dict[str, Any]]
"""The state of each optimizer, and of the others by name."""


class Stateful(Protocol):
    """Such as a learning-rate scheduler or a GradScaler."""

    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> object: ...


@dataclass
class Extras:
    optimizers: list[Optimizer]
    others: dict[str, Stateful]
    training_has_begun: bool = False
    loads: int = 0

    def save(self, file: BinaryIO) -> None:
        torch.save(self.gather(), file)

    def load(self, file: BinaryIO) -> None:
        self.restore(torch.load(file, map_location="cpu", weights_only=True))

    def gather(self) -> Saved:
        states = [_plain(optimizer.state_dict()) for optimizer in self.optimizers]
        return states, {name: _plain(each.state_dict()) for name, each in self.others.items()}

    def require_portable(self) -> None:
        """Or the first to find out would be a worker that is trying to recover."""
        try:
            file = io.BytesIO()
            torch.save(_plain(self.gather(), tensors_as=lambda _: None), file)
            torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        except Exception as error:
            raise GossipError(
                "a joiner could not get the optimizer's state and `state`: each `state_dict()` "
                "must work on one worker alone, and hold only tensors, numbers, text and containers"
            ) from error

    def restore(self, saved: Saved) -> None:
        states, others = saved
        if others.keys() != self.others.keys() or len(states) != len(self.optimizers):
            raise GossipError(
                f"the group has {len(states)} optimizers and the `state` {[*others]}, "
                f"but we have {len(self.optimizers)} and {[*self.others]}"
            )
        for optimizer, state in zip(self.optimizers, states, strict=True):
            # A healed peer's loop goes on at its own step, and so must its learning rate.
            if self.training_has_begun:
                state["param_groups"] = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict(state)
            for parameter in filter(is_dtensor, trained_by(optimizer)):
                _shard_like(parameter, optimizer.state.get(parameter, {}))
        for name, each in self.others.items():
            if not (self.training_has_begun and isinstance(each, LRScheduler)):
                each.load_state_dict(others[name])
        self.loads += 1


def _plain(value: Any, tensors_as: Callable[[Any], Any] = local_part) -> Any:
    """A DTensor would carry our group's ranks into another, and NumPy's numbers do not load."""
    if isinstance(value, torch.Tensor):
        return tensors_as(value)
    if isinstance(value, dict):
        value = copy.copy(value)
        for key in value:
            value[key] = _plain(value[key], tensors_as)
    elif type(value) in (list, tuple):
        return type(value)(_plain(each, tensors_as) for each in value)
    elif type(value).__module__ == "numpy" and value.ndim == 0:
        return value.item()
    return value


def _shard_like(parameter: Any, entry: dict[str, Any]) -> None:
    from torch.distributed.tensor import DTensor

    for key, value in entry.items():
        if isinstance(value, torch.Tensor) and value.shape == local_part(parameter).shape:
            entry[key] = DTensor.from_local(
                value,
                parameter.device_mesh,
                parameter.placements,
                shape=parameter.shape,
                stride=parameter.stride(),
            )

"""What a peer that joins or is healed gets besides the model."""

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
        # A DTensor would carry the ranks of our group into another.
        states = [optimizer.state_dict() for optimizer in self.optimizers]
        for state in states:
            state["state"] = {
                index: {key: local_part(value) for key, value in entry.items()}
                if isinstance(entry, dict)
                else entry
                for index, entry in state["state"].items()
            }
        return states, {name: each.state_dict() for name, each in self.others.items()}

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

"""Gossip for a PyTorch training script."""

import logging
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

import torch
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import register_optimizer_step_post_hook

from gossipd._native import GossipError
from gossipd._peer import Peer, Report
from gossipd._torch_tensors import moved

_Result = TypeVar("_Result")


class Stateful(Protocol):
    """Such as a learning-rate scheduler or a GradScaler."""

    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> object: ...


def attach(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    *,
    state: Mapping[str, Stateful] | None = None,
    steps: int = 0,
    config: str | os.PathLike[str] | None = None,
    rank: int | None = None,
    timeout: float | None = 600,
) -> Peer:
    """Averages the model with its peers as `optimizer` trains it.

    Call it once the model is on its device. It returns with the group's model in `model`, and from
    then on each `optimizer.step()` also calls `peer.step()`. End with `peer.finish()`.

    All parameters are averaged. The floating-point buffers in the model's `state_dict`, such as
    BatchNorm's statistics, are averaged too, except in overlapped rounds. With several models
    or optimizers, attach one `ModuleList` of them all to the optimizer that steps last.

    The optimizer's state is not averaged. A peer that joins late or is healed gets a neighbour's,
    and that of everything in `state`, such as `{"scheduler": scheduler}`; it finds the step to go
    on from in `peer.steps`. The other arguments are those of `gossipd.Peer`.
    """
    extras = _Extras(optimizer, dict(state or {}))
    peer = _AttachedPeer(
        model,
        optimizer,
        steps=steps,
        save_state=extras.save,
        load_state=extras.load,
        config=config,
        rank=rank,
        timeout=timeout,
    )
    extras.training_has_begun = True
    return peer


@dataclass
class _Extras:
    """What a peer that joins or is healed gets besides the model."""

    optimizer: torch.optim.Optimizer
    others: dict[str, Stateful]
    training_has_begun: bool = False

    def save(self, file: BinaryIO) -> None:
        saved = {name: each.state_dict() for name, each in self.others.items()}
        torch.save((self.optimizer.state_dict(), saved), file)

    def load(self, file: BinaryIO) -> None:
        of_optimizer, saved = torch.load(file, map_location="cpu", weights_only=True)
        if saved.keys() != self.others.keys():
            raise GossipError(f"the group's `state` has {[*saved]}, but ours has {[*self.others]}")
        # A healed peer's loop goes on at its own step, and so must its learning rate.
        if self.training_has_begun:
            of_optimizer["param_groups"] = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(of_optimizer)
        for name, each in self.others.items():
            if not (self.training_has_begun and isinstance(each, LRScheduler)):
                each.load_state_dict(saved[name])


class _AttachedPeer(Peer):
    """A peer that follows an optimizer, and notices when the script changes things under it."""

    def __init__(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, **options: Any
    ) -> None:
        self._model, self._optimizer = model, optimizer
        self._places = _places_in(model)
        self._attached = {id(place.tensor) for place in self._places.values()}
        self._require_all_attached()
        tensors = {name: place.tensor for name, place in self._places.items()}
        buffers = {name for name, place in self._places.items() if place.is_buffer}
        super().__init__(tensors, statistics=buffers, **options)
        self._step_is_open = False
        self._steps_unseen = 0
        # The optimizer keeps this peer alive. A global hook that did so would keep both for ever.
        after = weakref.WeakMethod(self._after_any_step)
        self._hooks = [
            optimizer.register_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(lambda *args: (after() or _ignore)(*args)),
        ]

    def step(self) -> Report | None:
        self._steps_unseen = 0
        return super().step()

    def consensus(self, timeout: float | None = None) -> Report:
        self._require_same_model()
        return super().consensus(timeout)

    def finish(self, timeout: float | None = None) -> Report:
        self._require_same_model()
        return super().finish(timeout)

    def close(self) -> None:
        super().close()
        while self._hooks:
            self._hooks.pop().remove()

    def _before_step(self, *_: object) -> None:
        self._step_is_open = True

    def _after_any_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        # A subclass that calls `super().step()` runs the hooks twice for one step.
        if optimizer is self._optimizer and self._step_is_open:
            self._step_is_open = False
            self.step()
        elif any(id(each) in self._attached for each in _parameters_of(optimizer)):
            self._steps_unseen += 1
            if self._steps_unseen % 50 == 0:
                logging.getLogger("gossipd").warning(
                    "gossip: rank %d has taken %d steps without averaging, with an optimizer other "
                    "than the attached one; call peer.step() after each of its steps",
                    self.rank,
                    self._steps_unseen,
                )

    def _run(self, call: Callable[[], _Result]) -> _Result:
        self._require_all_attached()
        for name, place in self._places.items():
            if place.key not in place.table or place.table[place.key] is not place.tensor:
                raise moved(name)
        return super()._run(call)

    def _require_all_attached(self) -> None:
        if not self._attached.issuperset(map(id, _parameters_of(self._optimizer))):
            raise GossipError(
                "the optimizer trains tensors that were not parameters of the model when it was "
                "attached, so they would not be averaged; attach a module that holds them all"
            )

    def _require_same_model(self) -> None:
        for name, place in _places_in(self._model).items():
            if id(place.tensor) not in self._attached:
                raise GossipError(f'tensor "{name}" came after `attach`, so it is not averaged')


def _ignore(*_: object) -> None:
    pass


class _Place(NamedTuple):
    """Where a module keeps a tensor. Walking the model again would slow every round."""

    table: Any
    key: str
    tensor: torch.Tensor
    is_buffer: bool


def _places_in(model: torch.nn.Module) -> dict[str, _Place]:
    # Buffers that are not saved are caches, which their modules may replace or resize at will.
    saved = {id(tensor) for tensor in model.state_dict(keep_vars=True).values()}
    places = {}
    for path, module in model.named_modules():
        prefix = f"{path}." if path else ""
        for key, parameter in module.named_parameters(recurse=False):
            places[prefix + key] = _Place(module._parameters, key, parameter, False)
        for key, buffer in module.named_buffers(recurse=False):
            if (
                id(buffer) in saved
                and buffer.is_floating_point()
                and buffer.layout == torch.strided
            ):
                places[prefix + key] = _Place(module._buffers, key, buffer, True)
    return places


def _parameters_of(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])

"""Gossip for a PyTorch training script."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from gossipd._native import GossipError
from gossipd._peer import Peer
from gossipd._torch_tensors import moved

_Result = TypeVar("_Result")


def attach(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    *,
    config: str | os.PathLike[str] | None = None,
    rank: int | None = None,
    timeout: float | None = 600,
) -> Peer:
    """Averages the model with its peers as `optimizer` trains it.

    Call it once the model is on its device. It returns with the group's model in `model`, and from
    then on each `optimizer.step()` also calls `peer.step()`. End with `peer.finish()`.

    All parameters are averaged, and the floating-point buffers in the model's `state_dict`, such as
    BatchNorm's statistics. The optimizer's state stays with each peer. The other arguments are
    those of `gossipd.Peer`.
    """
    return _AttachedPeer(model, optimizer, config=config, rank=rank, timeout=timeout)


class _AttachedPeer(Peer):
    def __init__(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, **options: Any
    ) -> None:
        _require_trained_in_place(model, optimizer)
        tensors = _tensors_of(model)
        super().__init__(tensors, **options)
        self._places = [(name, *_place_of(model, name), tensor) for name, tensor in tensors.items()]
        self._hook = optimizer.register_step_post_hook(self._after_step)

    def close(self) -> None:
        super().close()
        self._hook.remove()
        self._places = []

    def _after_step(self, *_: object) -> None:
        self.step()

    def _run(self, call: Callable[[], _Result]) -> _Result:
        for name, table, key, tensor in self._places:
            if table.get(key) is not tensor:
                raise moved(name)
        return super()._run(call)


def _tensors_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    # Buffers that are not saved are caches, which their modules may replace or resize at will.
    tensors: dict[str, torch.Tensor] = dict(model.named_parameters(remove_duplicate=False))
    saved = {id(tensor) for tensor in model.state_dict(keep_vars=True).values()}
    for name, buffer in model.named_buffers():
        if id(buffer) in saved and buffer.is_floating_point():
            tensors[name] = buffer
    return tensors


def _place_of(model: torch.nn.Module, name: str) -> tuple[dict[str, Any], str]:
    """The module's own table: `getattr` on each of a large model's tensors would slow a round."""
    path, _, key = name.rpartition(".")
    module = model.get_submodule(path)
    return (module._parameters if key in module._parameters else module._buffers), key


def _require_trained_in_place(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    own = {id(parameter) for parameter in model.parameters()}
    if any(id(each) not in own for group in optimizer.param_groups for each in group["params"]):
        raise GossipError(
            "the optimizer trains tensors that are not parameters of the model, so they would not "
            "be averaged; attach a module that holds them all, or give them to gossipd.Peer"
        )

"""Gossip for a PyTorch training script."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch.optim import Optimizer

from gossipd.torch._attached import AttachedPeer
from gossipd.torch._extras import Stateful
from gossipd.torch._gradients import GradientPeer

__all__ = ["AttachedPeer", "Stateful", "attach"]


def attach(
    model: torch.nn.Module | Sequence[torch.nn.Module],
    optimizer: Optimizer | Sequence[Optimizer],
    *,
    average: Literal["parameters", "gradients"] = "parameters",
    state: Mapping[str, Stateful] | None = None,
    steps: int = 0,
    group: "torch.distributed.ProcessGroup | None" = None,
    config: str | os.PathLike[str] | None = None,
    rank: int | None = None,
    timeout: float | None = 600,
) -> AttachedPeer:
    """Averages the model with its peers as `optimizer` trains it.

    It returns with the group's model in `model`, and from then on each `optimizer.step()` also
    calls `peer.step()`. End with `peer.finish()`.

    Parameters that require a gradient now are averaged; the others are frozen. Floating-point
    buffers in the `state_dict`, such as BatchNorm's, are averaged except in overlapped rounds.

    Args:
        model: One module or several. With `DistributedDataParallel` or `fully_shard`, the workers
            that hold it between them are one peer, and make each call together.
        optimizer: One or several. The last counts the steps, so it should be the last to step.
            Their state is not averaged, but a peer that joins or is healed gets a neighbour's.
        average: With "gradients", each step waits for the mean of the peers' gradients. That needs
            the complete graph.
        state: What else a joiner gets, such as `{"scheduler": scheduler}`.
        steps: Those that the model has behind it, if it comes from a checkpoint.
        group: The workers that keep their copies of `model` equal, if it is not their wrapper.
        config: As for `gossipd.Peer`, like `rank` and `timeout`.
    """
    kinds: dict[str, type[AttachedPeer]] = {"parameters": AttachedPeer, "gradients": GradientPeer}
    if average not in kinds:
        raise ValueError(f'average must be "parameters" or "gradients", not {average!r}')
    return kinds[average](
        model if isinstance(model, torch.nn.Module) else torch.nn.ModuleList(model),
        list(optimizer) if isinstance(optimizer, Sequence) else [optimizer],
        state=dict(state or {}),
        group=group,
        steps=steps,
        config=config,
        rank=rank,
        timeout=timeout,
    )

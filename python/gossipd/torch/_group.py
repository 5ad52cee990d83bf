"""Workers that hold one model between them, with DDP or FSDP."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from gossipd._native import GossipError
from gossipd.torch._model import Model, is_dtensor


@dataclass(frozen=True)
class Group:
    """The workers form a grid. Along each of its axes a tensor is either sharded or replicated."""

    axes: list[Any]
    """The process groups that this worker is in."""
    replicated: dict[str, list[Any]]
    """For each tensor, the axes along which it is the same."""
    model: Model

    @staticmethod
    def holding(model: Model, given: Any) -> "Group | None":
        tensors: dict[str, Any] = model.tensors()
        wrappers = (m for m in model.module.modules() if isinstance(m, DistributedDataParallel))
        groups = {each.process_group for each in wrappers} | ({given} - {None})
        meshes = {each.device_mesh for each in tensors.values() if is_dtensor(each)}
        if len(groups) + len(meshes) > 1:
            raise GossipError("all of the model must be on one process group or device mesh")
        axes = meshes.pop().get_all_groups() if meshes else list(groups)
        replicated = {
            name: [
                axis for axis, how in zip(axes, each.placements, strict=True) if how.is_replicate()
            ]
            if is_dtensor(each)
            else axes
            for name, each in tensors.items()
        }
        return Group(axes, replicated, model) if axes else None

    @property
    def size(self) -> int:
        return torch.Size(axis.size() for axis in self.axes).numel()

    @property
    def rank(self) -> int:
        rank = 0
        for axis in self.axes:
            rank = rank * axis.size() + axis.rank()
        return rank

    def owns(self, name: str) -> bool:
        """Of the workers that hold the same part of a tensor, the first gossips for them all."""
        return all(axis.rank() == 0 for axis in self.replicated[name])

    def gather(self, value: object) -> list[Any]:
        """Every worker's value, in the order of their ranks."""
        values = [value]
        for axis in reversed(self.axes):
            parts: list[Any] = [None] * axis.size()
            dist.all_gather_object(parts, values, group=axis)
            values = [each for part in parts for each in part]
        return values

    def spread(self, tensors: dict[str, torch.Tensor]) -> None:
        """Copies each tensor from its owner to its replicas."""
        for axis in self.axes:
            along = [each for name, each in tensors.items() if axis in self.replicated[name]]
            if along and axis.size() > 1:
                # What DDP uses for its buffers. It copes with any strides and types.
                dist._broadcast_coalesced(axis, along, 64 << 20, 0)  # type: ignore[attr-defined]

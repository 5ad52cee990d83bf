"""Finding a model's tensors, and noticing when the script changes them under us."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from gossipd._native import GossipError

_TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


class _Place(NamedTuple):
    """Where a module keeps a tensor. Walking the model again would slow every round."""

    table: Any
    key: str


class Model:
    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._sharded = [each for each in module.modules() if _is_fully_sharded(each)]
        self.reshard()
        parameters, buffers = _places_in(module)
        self._places = parameters | buffers
        self.statistics = list(buffers)
        tensors = self.tensors()
        _align(tensors.values())
        self.trained = [name for name in parameters if tensors[name].requires_grad]
        self.frozen = [name for name in parameters if not tensors[name].requires_grad]

    def reshard(self) -> None:
        """FSDP would otherwise go on using a gathered copy of what we are about to change."""
        for module in self._sharded:
            module.reshard()  # type: ignore[operator]

    def tensors(self) -> dict[str, torch.Tensor]:
        tensors: dict[str, Any] = {}
        for name, (table, key) in self._places.items():
            tensors[name] = table[key] if key in table else None  # noqa: SIM401 (TorchScript)
            if tensors[name] is None:
                raise GossipError(
                    f'tensor "{name}" has left the model; prune it or apply a parametrization '
                    "before `attach`"
                )
        return tensors

    def require_all_trained(
        self, tensors: dict[str, torch.Tensor], optimizers: Iterable[Optimizer]
    ) -> None:
        """Whatever trains must be averaged."""
        for name in self.frozen:
            if tensors[name].requires_grad:
                raise GossipError(
                    f'tensor "{name}" was frozen at `attach`, so it is not averaged; to thaw it '
                    "later, attach first and freeze it afterwards"
                )
        known = set(map(id, tensors.values()))
        for optimizer in optimizers:
            if any(id(each) not in known and each.requires_grad for each in trained_by(optimizer)):
                raise GossipError(
                    "the optimizer trains tensors that were not parameters of the model when it "
                    "was attached, so they would not be averaged; attach a module that holds them"
                )

    def require_nothing_new(self) -> None:
        self.reshard()
        known = set(map(id, self.tensors().values()))
        parameters, buffers = _places_in(self.module)
        for name, (table, key) in (parameters | buffers).items():
            if id(table[key]) not in known:
                raise GossipError(f'tensor "{name}" came after `attach`, so it is not averaged')


def trained_by(optimizer: Optimizer) -> Iterator[torch.Tensor]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


def is_dtensor(value: object) -> bool:
    # Importing it takes a second, and whoever has one has done so.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def local_part(tensor: Any) -> Any:
    if not is_dtensor(tensor):
        return tensor
    with torch.no_grad():
        return tensor.to_local()


def _align(tensors: Iterable[torch.Tensor]) -> None:
    """Weights that are mapped from a safetensors file can begin at any byte."""
    copies: dict[object, torch.Tensor] = {}  # So that tied ones stay tied.
    for tensor in tensors:
        if _is_plain(tensor) and not is_dtensor(tensor) and tensor.data_ptr() % tensor.itemsize:
            place = (tensor.data_ptr(), tensor.shape, tensor.stride())
            tensor.data = copies.setdefault(place, tensor.detach().clone())


def _is_fully_sharded(module: torch.nn.Module) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is not None and isinstance(module, fsdp.FullyShardedDataParallel):
        raise GossipError("FullyShardedDataParallel is not supported; use fully_shard (FSDP2)")
    return fsdp is not None and isinstance(module, fsdp.FSDPModule)


def _places_in(model: torch.nn.Module) -> tuple[dict[str, _Place], dict[str, _Place]]:
    """Those of its parameters and of its statistics, named as if it were not compiled."""
    parameters, buffers = {}, {}
    for path, module in model.named_modules():
        prefix = f"{path}.".replace("_orig_mod.", "").lstrip(".")
        if any(map(is_lazy, [*module._parameters.values(), *module._buffers.values()])):
            raise GossipError(f'module "{path}" is lazy; run a forward pass before `attach`')
        for key, tensor in module._parameters.items():
            # What is frozen may be quantised, in a type that we cannot copy.
            if tensor is not None and (tensor.requires_grad or _is_plain(tensor)):
                parameters[prefix + key] = _Place(module._parameters, key)
        for key, tensor in module._buffers.items():
            # Buffers that are not saved are caches, which their modules may resize at will.
            if _is_plain(tensor) and key not in module._non_persistent_buffers_set:
                buffers[prefix + key] = _Place(module._buffers, key)
    return parameters, buffers


def _is_plain(tensor: torch.Tensor | None) -> bool:
    tensor = local_part(tensor)
    if tensor is None or tensor.is_meta or hasattr(tensor, "__tensor_flatten__"):
        return False
    return tensor.dtype in _TYPES and tensor.layout == torch.strided

"""What PyTorch's tensors need beyond DLPack. Never imports torch: whoever has one has done so."""

import sys
from collections.abc import Mapping
from typing import Any

from gossipd._native import GossipError


class TorchTensors:
    """Those of a peer's tensors that are PyTorch's."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._torch: Any = sys.modules.get("torch")
        self._tensors = {
            name: tensor
            for name, tensor in tensors.items()
            if self._torch is not None and isinstance(tensor, self._torch.Tensor)
        }
        for name, tensor in self._tensors.items():
            if str(tensor.layout) != "torch.strided" or tensor.is_meta:
                raise GossipError(
                    f'tensor "{name}" is sparse or has no memory, so it cannot be averaged'
                )
        self._written = [each for each in self._tensors.values() if each.is_floating_point()]
        self._addresses = [tensor.data_ptr() for tensor in self._tensors.values()]
        self._gpu = next((each.device for each in self._written if each.is_cuda), None)

    def detached(self) -> dict[str, object]:
        """The same memory without autograd, which DLPack refuses."""
        return {name: tensor.detach() for name, tensor in self._tensors.items()}

    def current_stream(self) -> int:
        if self._gpu is None:
            return 0
        return int(self._torch.cuda.current_stream(self._gpu).cuda_stream)

    def require_unmoved(self) -> None:
        """`model.to(...)` gives a parameter new memory, and we would go on averaging the old."""
        for (name, tensor), address in zip(self._tensors.items(), self._addresses, strict=True):
            if tensor.data_ptr() != address:
                raise moved(name)

    def mark_written(self) -> None:
        """Lets autograd refuse a backward pass through values that we have changed since."""
        if self._written:
            self._torch.autograd.graph.increment_version(self._written)


def moved(name: str) -> GossipError:
    return GossipError(
        f'tensor "{name}" has moved to other memory since the peer was made; '
        "move or convert the model first, and update its tensors in place"
    )

"""Decentralized parameter averaging. For PyTorch, see `gossipd.torch.attach`."""

import importlib
from types import ModuleType

from gossipd._native import GossipError
from gossipd._peer import Peer, Report

__all__ = ["GossipError", "Peer", "Report"]


def __getattr__(name: str) -> ModuleType:
    # `gossipd.torch` works after a plain `import gossipd`, which must not need PyTorch.
    if name == "torch":
        return importlib.import_module("gossipd.torch")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

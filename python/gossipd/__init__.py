"""Decentralized parameter averaging. For PyTorch, see `gossipd.torch.attach`."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gossipd._native import GossipError
from gossipd._native import version as __version__
from gossipd._peer import Peer, Report

if TYPE_CHECKING:
    from gossipd import torch as torch

__all__ = ["GossipError", "Peer", "Report", "__version__"]


def __getattr__(name: str) -> ModuleType:
    # `gossipd.torch` works after a plain `import gossipd`, which must not need PyTorch.
    if name == "torch":
        return importlib.import_module("gossipd.torch")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

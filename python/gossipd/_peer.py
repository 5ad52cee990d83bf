import math
import operator
import os
import weakref
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from gossipd import _native
from gossipd._state import ExtraState, StateFunction
from gossipd._torch_tensors import TorchTensors

_Result = TypeVar("_Result")
_PeerType = TypeVar("_PeerType", bound="Peer")


@dataclass(frozen=True)
class Report:
    """What came of a round, a consensus or a finish."""

    round: int
    """The number of the latest round."""
    mixed_with: list[int]
    """The ranks whose whole model was mixed in."""
    missed: list[int]
    """The ranks that were left out, wholly or in part."""
    finishing: list[int]
    """The ranks that wait in `finish`. A slow worker can take that as its cue to stop."""
    distance: float | None
    """|theirs - ours| / |ours| before mixing. None if nothing was mixed, and outside rounds."""


class Peer:
    """One trainer's place in the group. Its tensors are averaged in place, inside its calls.

    Making one blocks until the tensors hold the group's model. Failures raise `GossipError`.

    Args:
        tensors: Writable DLPack tensors on one device, by name. All peers give the same names,
            shapes and types, in the same order. Integer and boolean tensors are never changed.
        statistics: The names of running averages, such as BatchNorm's variance, which a late
            correction could push out of range. Overlapped rounds leave them alone.
        steps: The steps that the tensors have behind them, if they come from a checkpoint. A group
            that starts takes the model with the most.
        save_state: Writes to a file what a joiner needs besides the tensors, such as the
            optimizer's state. It is called inside this peer's calls, when another asks.
        load_state: Reads that from a file, when this peer joins or is healed.
        config: The topology file. The default is `$GOSSIP_CONFIG`.
        rank: This peer's position in it. The default is `$GOSSIP_RANK`.
        timeout: Seconds to wait for the daemon and the other peers. After that a majority of them
            goes on without the rest.
        stream: The handle of the CUDA stream on which the tensors are used. The default is
            PyTorch's current stream for its tensors, and the legacy default stream for others.
    """

    def __init__(
        self,
        tensors: Mapping[str, object],
        *,
        statistics: Collection[str] = (),
        steps: int = 0,
        save_state: StateFunction | None = None,
        load_state: StateFunction | None = None,
        config: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        timeout: float | None = 600,
        stream: int | None = None,
    ) -> None:
        if not isinstance(tensors, Mapping) or not all(isinstance(key, str) for key in tensors):
            raise TypeError('tensors must map names to tensors, as in {"w": w, "b": b}')
        if unknown := set(statistics) - set(tensors):
            raise ValueError(f"statistics names what is not among the tensors: {sorted(unknown)}")
        if operator.index(steps) < 0:
            raise ValueError(f"steps cannot be negative, as {steps} is")
        if (save_state is None) != (load_state is None):
            raise ValueError("give both save_state and load_state, or neither")
        self._state = ExtraState(save_state, load_state) if save_state and load_state else None
        self._stream = stream
        self._torch_tensors = TorchTensors(tensors)
        shared = {**tensors, **self._torch_tensors.detached()}
        self._peer = _native.Peer(
            [(name, tensor, name in statistics) for name, tensor in shared.items()],
            None if config is None else os.fspath(config),
            -1 if rank is None else rank,
            _seconds(timeout),
            self._current_stream(),
            operator.index(steps),
            # The collector cannot see a cycle that runs through the native peer.
            self._state and weakref.proxy(self._state),
        )
        self._torch_tensors.mark_written()
        self.rank: int = self._peer.rank()
        self.world_size: int = self._peer.world_size()
        self.steps: int = self._peer.steps()
        """The calls of `step`, counted from the steps of the model that this peer began with."""
        self.last_report: Report | None = None
        """The report that a call gave last."""

    def step(self) -> Report | None:
        """Call after each optimizer step. Returns a report if it applied a round's result."""
        try:
            native = self._run(self._peer.step) if self._peer.round_due() else self._peer.step()
        finally:
            self.steps = self._peer.steps() or self.steps  # A closed peer has none.
        return None if native is None else self._keep(native)

    def average(self) -> Report:
        """Runs one blocking round, now."""
        return self._keep(self._run(self._peer.average))

    def consensus(self, timeout: float | None = None) -> Report:
        """Waits until all peers that train have called it, and gives them their exact mean."""
        return self._keep(self._run(lambda: self._peer.consensus(_seconds(timeout))))

    def finish(self, timeout: float | None = None) -> Report:
        """Waits while others still train, gives all their exact mean, and leaves the group."""
        report = self._keep(self._run(lambda: self._peer.finish(_seconds(timeout))))
        self.close()
        return report

    def close(self) -> None:
        """Leaves the group at once. The tensors stay as they are."""
        self._peer.close()
        self._torch_tensors = TorchTensors({})

    def __enter__(self: _PeerType) -> _PeerType:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current_stream(self) -> int:
        return self._torch_tensors.current_stream() if self._stream is None else self._stream

    def _run(self, call: Callable[[], _Result]) -> _Result:
        self._torch_tensors.require_unmoved()
        self._peer.set_stream(self._current_stream())
        try:
            return call()
        finally:
            self._torch_tensors.mark_written()

    def _keep(self, native: _native.Report) -> Report:
        distance = None if math.isnan(native.distance) else native.distance
        self.last_report = Report(
            native.round, native.mixed_with, native.missed, native.finishing, distance
        )
        return self.last_report


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds or None, not {timeout!r}")
    return math.inf if timeout is None else timeout

"""Averaging gradients. Rounds point libgossip at copies of them, and all else at the parameters."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.optim import Optimizer

from gossipd._link import Link, NamedTensors
from gossipd._native import GossipError
from gossipd._peer import Report
from gossipd.torch._attached import AttachedPeer
from gossipd.torch._extras import Stateful
from gossipd.torch._model import Model

_PRESENT = "which gradients are present"


class _Copies:
    """Of the gradients. As state it gives a joiner the parameters, which rounds do not carry."""

    def __init__(self) -> None:
        self.parameters: dict[str, torch.Tensor] = {}
        self.gradients: dict[str, torch.Tensor] = {}
        self.present = torch.zeros(0)

    def follow(self, model: Model) -> None:
        tensors = model.tensors()
        self.parameters = {name: tensors[name] for name in model.trained}
        device = next((each.device for each in self.parameters.values()), None)
        if not self.gradients or self.present.device != device:
            self.gradients = {name: torch.zeros_like(p) for name, p in self.parameters.items()}
            self.present = torch.zeros(len(self.parameters), device=device)

    def fill(self, scale: torch.Tensor | None) -> bool:
        """Returns False, and holds zeros, if the gradients are not finite."""
        gradients = [each.grad for each in self.parameters.values()]
        self.present.copy_(torch.tensor([each is not None for each in gradients]))
        copies = list(self.gradients.values())
        pairs = [(to, each) for to, each in zip(copies, gradients, strict=True) if each is not None]
        finite = _are_finite([each for _, each in pairs if each.numel()])
        if not finite or len(pairs) < len(copies):
            torch._foreach_zero_(copies)
        if finite and pairs:
            torch._foreach_copy_(*zip(*pairs, strict=True))
        if scale is not None:
            torch._foreach_div_(copies, scale)
        return finite

    def hand_back(self, scale: torch.Tensor | None) -> None:
        if scale is not None:
            torch._foreach_mul_(list(self.gradients.values()), scale)
        pairs = []
        for (name, each), share in zip(self.parameters.items(), self.present.tolist(), strict=True):
            # One that is None on all ranks stays so, or weight decay would begin to act on it.
            if each.grad is None and share > 0:
                each.grad = torch.empty_like(each)
            if each.grad is not None:
                pairs.append((each.grad, self.gradients[name]))
        if pairs:
            torch._foreach_copy_(*zip(*pairs, strict=True))

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {name: each.detach() for name, each in self.parameters.items()}

    def load_state_dict(self, state: dict[str, torch.Tensor], /) -> None:
        for name, parameter in self.parameters.items():
            parameter.detach().copy_(state[name])
            self.gradients[name].zero_()  # The donor's snapshot may have landed here.


def _are_finite(tensors: list[torch.Tensor]) -> bool:
    # The first norm is the faster, but can overflow.
    return any(torch.nn.utils.get_total_norm(tensors, kind).isfinite() for kind in (2, math.inf))


class GradientPeer(AttachedPeer):
    def __init__(
        self,
        module: torch.nn.Module,
        optimizers: list[Optimizer],
        state: dict[str, Stateful],
        **options: Any,
    ) -> None:
        self._copies = _Copies()
        self._in_round = self._has_averaged = self._has_drifted = False
        super().__init__(module, optimizers, {**state, "parameters ": self._copies}, **options)
        if self._link.facts().degree < self.world_size - 1:
            self.close()
            raise GossipError(
                "replicas would drift apart if gradients were averaged with only some peers; set "
                'kind = "complete" in the [topology] of the topology file'
            )
        if self.steps != options["steps"] and not self._extras.loads:
            self.close()
            raise GossipError("the group could not hand over its parameters")

    def step(self) -> None:
        """Only counts, since the round came before the optimizer's step."""
        self._steps_unseen = 0
        self._has_averaged = False
        self.steps += 1

    @torch.no_grad()
    def average(self) -> Report:
        """Averages the gradients now, to clip their mean for instance, and not in the step."""
        # A GradScaler leaves it to a fused optimizer to unscale, and each rank has its own scale.
        scale = getattr(self._optimizers[0], "grad_scale", None)
        self._copies.follow(self._model)
        if not self._copies.fill(scale) and scale is None:
            self._warn("has non-finite gradients at step %d, which count as zero", self.steps)
        self._in_round = True
        try:
            report = super().average()
        finally:
            self._in_round = False
        self._copies.hand_back(scale)
        self._has_averaged = True
        if report.missed and not self._has_drifted:
            self._warn("has missed gradients, so replicas differ until consensus() or finish()")
            self._has_drifted = True
        return report

    def _open(self, tensors: NamedTensors, **options: Any) -> Link:
        if self._group is not None or len(self._optimizers) > 1:
            raise GossipError("averaging gradients needs one optimizer, and no DDP or FSDP")
        return super()._open(tensors, **options)

    def _current_tensors(self) -> Mapping[str, object]:
        self._copies.follow(self._model)
        gradients = self._copies.gradients if self._in_round else {}
        return {**super()._current_tensors(), **gradients, _PRESENT: self._copies.present}

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._before_step)(optimizer, args, kwargs)
        if self._step_is_open:
            return None
        self._step_is_open = True
        if closure := args[1] if len(args) > 1 else kwargs.get("closure"):
            return args[:1], {**kwargs, "closure": lambda: self._average_after(closure)}
        if not self._has_averaged:
            self.average()
        return None

    def _average_after(self, closure: Callable[[], Any]) -> Any:
        self._has_averaged = False
        loss = closure()
        if not self._has_averaged:
            self.average()
        return loss

    def _warn(self, text: str, *values: object) -> None:
        logging.getLogger("gossipd").warning(f"gossip: rank %d {text}", self.rank, *values)

"""What ``condition`` returns."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.distributions import Distribution

from np_lightning.batch import full_mask
from np_lightning.checks.extrapolation import start_of_forecasts, warn_if_before
from np_lightning.checks.inputs import InputRules
from np_lightning.distributions import Prediction, Rescaled
from np_lightning.distributions.marginals import as_prediction
from np_lightning.errors import UsageError, collecting_warnings
from np_lightning.runtime.devices import float64_device
from np_lightning.storage.packing import packed, unpacked


class Model(Protocol):
    """What a conditioning needs of the ``NeuralProcess`` that made it."""

    trained_on: dict[str, Any] | None

    @property
    def input_rules(self) -> InputRules: ...
    def condition(self, xc: Tensor, yc: Tensor, mask: Tensor | None, **extras: Tensor) -> Conditioned: ...
    def decode(self, state: Any, xt: Tensor, mask: Tensor | None) -> Distribution: ...
    def predicting(self) -> AbstractContextManager[None]: ...
    def warn_of_context(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> None: ...
    def warn_of_targets(self, state: Any, xt: Tensor, mask: Tensor | None) -> None: ...


class Context(NamedTuple):
    x: Tensor  # [B, N, dx]
    y: Tensor  # [B, N, dy]
    mask: Tensor | None  # [B, N]


class Conditioned:
    """A model and the state that it has made of one context.

    Unless the model can ``extend`` a state, it also holds the context's points, which ``update`` reads again.
    A pickle holds the packed model and those points, or StreamISANP's sums, and makes the state anew when it is opened.
    """

    start: Tensor | None = None  # [B, 1], for a model that only forecasts
    context: Context | None = None  # in the caller's own units and precision
    generators: list[Tensor] | None = None  # their states before ``encode``, for a model that draws there
    extras: Mapping[str, Tensor] = {}  # the further inputs, which an update keeps

    def __init__(self, model: Model, state: Any, given: Context, checked: Context) -> None:
        self.model, self.state, self.start = model, state, start_of_forecasts(model.trained_on, checked.x, checked.mask)
        self.num_tasks, _, self.num_inputs = checked.x.shape
        if not hasattr(model, "extend"):  # copies, since the caller may refill its tensors with the next points
            self.context = Context(given.x.clone(), given.y.clone(), None if given.mask is None else given.mask.clone())
        rules, dtype = model.input_rules, torch.promote_types(given.y.dtype, torch.float32)
        device = float64_device(rules.device) if dtype == torch.float64 else rules.device
        self.y_map = rules.units.y_map(torch.empty(0, dtype=dtype, device=device)) if rules.units else None

    def __call__(self, xt: Tensor, mask: Tensor | None = None) -> Prediction:
        """``xt`` is [B, M, dx], and ``mask`` [B, M] is True for real targets."""
        xt, mask = self.model.input_rules.checked_targets(xt, mask, self.num_tasks, self.num_inputs)
        self.model.warn_of_targets(self.state, xt, mask)
        if self.start is not None:
            warn_if_before(self.start, xt, mask)
        with self.model.predicting():
            prediction = as_prediction(self.model.decode(self.state, xt, mask), mask)
        prediction = Rescaled(prediction, *self.y_map, mask) if self.y_map else prediction
        prediction._validate_args = True
        return prediction

    def update(self, x: Tensor, y: Tensor, mask: Tensor | None = None) -> Conditioned:
        """The model conditioned on all points so far. This object stays as it is.

        Args:
            x: [B, N, dx], the new points' inputs.
            y: [B, N, dy]
            mask: [B, N], True for real points. A task may have none.
        """
        new = Context(*self.model.input_rules.checked_update(x, y, mask, self.num_tasks, self.num_inputs))
        if self.context is not None:
            return self.model.condition(*_joined(self.context, Context(x, y, mask)), **self.extras)
        if not hasattr(self.model, "extend"):
            raise UsageError("This was pickled by a version that did not keep its points. Condition on all of them.")
        self.model.warn_of_context(*new)
        updated = copy.copy(self)
        with self.model.predicting():
            updated.state = self.model.extend(self.state, *new)  # type: ignore[operator]
        if self.start is not None:
            latest = new.x[..., 0].where(full_mask(new.x, new.mask), -torch.inf).amax(dim=1, keepdim=True)
            updated.start = self.start.maximum(latest)
        return updated

    def __copy__(self) -> Conditioned:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        has_sums = hasattr(self.model, "state_from_sums")
        if not (self.context or has_sums) or (checkpoint := packed(self.model)) is self.model:
            return vars(self)
        kept = {"checkpoint": checkpoint, "device": self.model.input_rules.device, "generators": self.generators}
        if self.context:
            return kept | {"points": [part if part is None else part.detach() for part in self.context]}
        facts = {name: getattr(self, name) for name in ("start", "num_tasks", "num_inputs", "y_map")}
        return kept | {"sums": self.state.sums.detach(), "facts": facts}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        if "checkpoint" not in kept:
            vars(self).update(kept)
            return
        model = unpacked(kept["checkpoint"]).to(kept["device"])
        if "sums" in kept:
            vars(self).update(kept["facts"], model=model, state=model.state_from_sums(kept["sums"]))
            return
        with collecting_warnings(), _drawing_from(kept["generators"], kept["device"]):  # it has warned once
            vars(self).update(vars(model.condition(*kept["points"])))


def generator_states(device: torch.device) -> list[Tensor]:
    """The CPU's, and the device's if that is another."""
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


@contextmanager
def _drawing_from(states: list[Tensor] | None, device: torch.device) -> Iterator[None]:
    def put(on_cpu: Tensor, on_device: Tensor | None = None) -> None:
        torch.set_rng_state(on_cpu)
        if on_device is not None:
            torch.get_device_module(device).set_rng_state(on_device, device)

    callers = generator_states(device)
    put(*states or callers)
    try:
        yield
    finally:
        put(*callers)


def _joined(old: Context, new: Context) -> Context:
    mask = None
    if old.mask is not None or new.mask is not None:
        mask = _after(full_mask(old.x, old.mask), full_mask(new.x, new.mask))
    return Context(_after(old.x, new.x), _after(old.y, new.y), mask)


def _after(old: Tensor, new: Tensor) -> Tensor:
    if old.dtype != new.dtype:  # torch would round whole numbers, such as timestamps, to the other's float32
        old, new = (part.to(float64_device(old.device)).double() for part in (old, new))
    return torch.cat([old, new.to(old.device)], dim=1)

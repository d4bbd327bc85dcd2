"""What ``condition`` returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from np_lightning.distributions import Prediction, Rescaled, as_prediction
from np_lightning.models.inputs import checked_targets, start_of_forecasts, warn_if_before
from np_lightning.runtime.devices import float64_device

if TYPE_CHECKING:
    from np_lightning.models.base import NeuralProcess


class Conditioned:
    """A model and the state that it has made of one context. A pickle holds both."""

    start: Tensor | None = None  # [B, 1], for a model that only forecasts

    def __init__(self, model: NeuralProcess, state: Any, xc: Tensor, mask: Tensor | None, y_dtype: torch.dtype) -> None:
        self.model, self.state, self.start = model, state, start_of_forecasts(model, xc, mask)
        self.num_tasks, _, self.num_inputs = xc.shape
        dtype = torch.promote_types(y_dtype, torch.float32)
        device = float64_device(model.device) if dtype == torch.float64 else model.device
        self.y_map = model.units.y_map(torch.empty(0, dtype=dtype, device=device)) if model.units else None

    def __call__(self, xt: Tensor, mask: Tensor | None = None) -> Prediction:
        """``xt`` is [B, M, dx], and ``mask`` [B, M] is True for real targets."""
        xt, mask = checked_targets(self.model, xt, mask, self.num_tasks, self.num_inputs)
        self.model.warn_of_targets(self.state, xt, mask)
        if self.start is not None:
            warn_if_before(self.start, xt, mask)
        prediction = as_prediction(self.model.decode(self.state, xt, mask))
        prediction = Rescaled(prediction, *self.y_map, mask) if self.y_map else prediction
        prediction._validate_args = True
        return prediction

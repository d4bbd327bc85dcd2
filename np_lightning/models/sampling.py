"""Coherent draws of whole functions, from any model."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor

from np_lightning.distributions import IndependentPrediction, LowRankMixture, Prediction, Rescaled
from np_lightning.errors import UsageError, collecting_warnings, require_positive
from np_lightning.mixture import covariance_of
from np_lightning.models.conditioned import Conditioned
from np_lightning.models.queries import in_chunks
from np_lightning.runtime.devices import float64_device


class SamplePaths:
    """Functions drawn from a model with the likelihood ``low_rank``. Each keeps its values from one call to the next.

    Calling it with ``xt`` [B, M, dx] gives [num_samples, B, M, dy], at a cost linear in M and with gradients.
    """

    def __init__(self, predict: Conditioned, x: Tensor, num_samples: int) -> None:
        """``x`` [B, any, dx] is only for a first query, which tells the sizes."""
        require_positive(num_samples=num_samples)
        with torch.no_grad(), collecting_warnings():
            first = _standard(predict(torch.zeros_like(x[:, :1])))
        if not isinstance(first, LowRankMixture):
            raise UsageError(
                "Only a model with the likelihood low_rank, such as the weights gp-1d-joint, draws functions that can "
                "be evaluated later. sample_functions draws from any model at given inputs."
            )
        self.predict, self.drawn = predict, first.draw_weights((num_samples,))

    def __call__(self, xt: Tensor, noise: bool = False) -> Tensor:
        """With ``noise`` they are new observations of those functions, which differ at each call."""
        parts = []
        for prediction, _ in in_chunks(self.predict, self._checked(xt)):
            values = cast(LowRankMixture, _standard(prediction)).path(self.drawn, noise)
            parts.append(prediction.rescaled(values) if isinstance(prediction, Rescaled) else values)
        return torch.cat(parts, dim=-2)

    def _checked(self, xt: Tensor) -> Tensor:
        """As a whole, before it is cut into chunks."""
        self.predict.model.input_rules.checked_targets(xt, None, self.predict.num_tasks, self.predict.num_inputs)
        return xt


def _standard(prediction: Prediction) -> Prediction:
    return prediction.standard if isinstance(prediction, Rescaled) else prediction


@torch.no_grad()
def draw_functions(
    condition: Callable[..., Conditioned],
    xc: Tensor,
    yc: Tensor,
    xt: Tensor,
    count: int,
    mask: Tensor | None,
    device: torch.device,
    extras: dict[str, Tensor],
) -> Tensor:
    require_positive(num_samples=count)
    prediction = condition(xc, yc, mask, **extras)(xt)
    if (covariance := covariance_of(prediction)) is not None:
        variances, axes = torch.linalg.eigh(covariance)  # which a nearly noiseless one survives
        noise = variances.clamp_min(0).sqrt() * variances.new_empty(count, *variances.shape).normal_()
        mean = prediction.mean
        return mean + torch.einsum("bymk,sbyk->sbmy", axes, noise).to(mean.dtype).to(mean.device)
    if not isinstance(_standard(prediction), IndependentPrediction):
        return prediction.sample(torch.Size([count]))

    # Independent outputs would sample as white noise. So the targets are visited in a random order, and each draw
    # joins the context of the next.
    xc, yc, xt = (torch.cat([part.to(float64_device(device))] * count) for part in (xc, yc, xt))
    mask = None if mask is None else mask.repeat(count, 1)
    extras = {name: torch.cat([part] * count) for name, part in extras.items()}
    samples = prediction.mean.new_empty(*xt.shape[:2], yc.shape[-1])
    for target in torch.randperm(xt.shape[1]).tolist():
        x = xt[:, target, None]
        with collecting_warnings():  # of its own draws, which are not the caller's to put right
            samples[:, target, None] = y = condition(xc, yc, mask, **extras)(x).sample()
        xc, yc = torch.cat([xc, x], dim=1), torch.cat([yc, y.to(yc.device)], dim=1)
        mask = None if mask is None else torch.nn.functional.pad(mask, (0, 1), value=True)
    return samples.unflatten(0, (count, -1))

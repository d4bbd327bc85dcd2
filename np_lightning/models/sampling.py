"""Coherent draws of whole functions, from any model."""

from collections.abc import Callable

import torch
from torch import Tensor

from np_lightning.distributions import IndependentPrediction, Rescaled
from np_lightning.errors import collecting_warnings, require_positive
from np_lightning.mixture import covariance_of
from np_lightning.models.conditioned import Conditioned
from np_lightning.runtime.devices import float64_device


@torch.no_grad()
def draw_functions(
    condition: Callable[..., Conditioned],
    xc: Tensor,
    yc: Tensor,
    xt: Tensor,
    count: int,
    mask: Tensor | None,
    device: torch.device,
) -> Tensor:
    require_positive(num_samples=count)
    prediction = condition(xc, yc, mask)(xt)
    if (covariance := covariance_of(prediction)) is not None:
        variances, axes = torch.linalg.eigh(covariance)  # which a nearly noiseless one survives
        noise = variances.clamp_min(0).sqrt() * variances.new_empty(count, *variances.shape).normal_()
        mean = prediction.mean
        return mean + torch.einsum("bymk,sbyk->sbmy", axes, noise).to(mean.dtype).to(mean.device)
    if not isinstance(prediction.standard if isinstance(prediction, Rescaled) else prediction, IndependentPrediction):
        return prediction.sample(torch.Size([count]))

    # Independent outputs would sample as white noise. So the targets are visited in a random order, and each draw
    # joins the context of the next.
    xc, yc, xt = (torch.cat([part.to(float64_device(device))] * count) for part in (xc, yc, xt))
    mask = None if mask is None else mask.repeat(count, 1)
    samples = prediction.mean.new_empty(*xt.shape[:2], yc.shape[-1])
    for target in torch.randperm(xt.shape[1]).tolist():
        x = xt[:, target, None]
        with collecting_warnings():  # of its own draws, which are not the caller's to put right
            samples[:, target, None] = y = condition(xc, yc, mask)(x).sample()
        xc, yc = torch.cat([xc, x], dim=1), torch.cat([yc, y.to(yc.device)], dim=1)
        mask = None if mask is None else torch.nn.functional.pad(mask, (0, 1), value=True)
    return samples.unflatten(0, (count, -1))

"""Point-wise networks. Those that touch inputs or outputs stay in full precision."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import Gaussian, Likelihood, LowRank, Mixture
from np_lightning.nn.waves import Waves

StdTransform = Literal["exp", "softplus"]


class MLP(nn.Sequential):
    """``depth`` linear layers with ReLU between them."""

    def __init__(self, dim_in: int, width: int, dim_out: int, depth: int) -> None:
        require_positive(depth=depth)
        sizes = [dim_in, *[width] * (depth - 1), dim_out]
        layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
        super().__init__(*layers[:-1])


class FullPrecisionMLP(MLP):
    """An MLP that mixed precision leaves alone: bfloat16 moves an input by 0.004 and a reward of 50 by 0.125."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            points = input.to(next(self.parameters()).dtype).flatten(0, -2)  # an in-place ReLU on a view would copy
            return super().forward(points).unflatten(0, input.shape[:-1])


class PositiveStd(nn.Module):
    """floor + (1 - floor) transform(raw)"""

    def __init__(self, floor: float, transform: StdTransform) -> None:
        super().__init__()
        if not 0 <= floor < 1:
            raise UsageError(f"std_floor must lie in [0, 1), got {floor}.")
        self.floor, self.transform = floor, transform

    def forward(self, raw: Tensor) -> Tensor:
        return self.floor + (1 - self.floor) * (raw.exp() if self.transform == "exp" else F.softplus(raw))


class Factors(nn.Module):
    """Features [..., D] -> the raw factors of ``low_rank``: [K, numbers, ..., dy], laid out as other parameters are."""

    def __init__(self, dim_in: int, width: int, dim_x: int, dim_y: int, likelihood: LowRank) -> None:
        super().__init__()
        self.waves = Waves(likelihood.rank, dim_x, likelihood.span) if dim_x and likelihood.span else None
        self.shape = (likelihood.num_components, dim_y, likelihood.rank + (self.waves is not None))
        self.mlp = FullPrecisionMLP(dim_in, width, math.prod(self.shape), 2)
        if self.waves:
            self.waves.start(cast(nn.Linear, self.mlp[-1]))

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features).unflatten(-1, self.shape).movedim((-3, -1), (0, 1))

    def directions(self, raw: Tensor, xt: Tensor | None) -> Tensor:
        """[K, B, M, dy, R], each row of length one."""
        raw = raw.movedim(1, -1)
        if not self.waves:
            return F.normalize(raw, dim=-1)
        if xt is None:
            raise UsageError("Under low_rank, a head that was given dim_x needs xt: predict(parameters, mask, xt).")
        return self.waves(F.normalize(self.waves.damped(raw), dim=-1), xt)


class Head(nn.Module):
    """Features [..., D] -> a likelihood's parameters, each [..., dy], of which ``predict`` makes a prediction.

    Under ``low_rank`` a second network gives the factors. They ride on waves if the head is told ``dim_x``, and
    ``predict`` then needs the targets' inputs.
    """

    def __init__(
        self, dim_in: int, width: int, dim_y: int, depth: int, std: PositiveStd, likelihood: Likelihood, dim_x: int = 0
    ) -> None:
        super().__init__()
        self.mlp = FullPrecisionMLP(dim_in, width, likelihood.num_parameters * dim_y, depth)
        self.std, self.likelihood = std, likelihood
        if likelihood.scale_offsets is not None:
            self.raw_std_offsets = nn.Parameter(torch.tensor(likelihood.scale_offsets))
        if isinstance(likelihood, LowRank):
            self.factors = Factors(dim_in, 2 * width, dim_x, dim_y, likelihood)

    def forward(self, features: Tensor) -> Sequence[Tensor]:
        parameters = self.likelihood.split(self.mlp(features))
        if not self.likelihood.location_scale:
            return parameters
        loc, raw_scale, *others = parameters
        if hasattr(self, "raw_std_offsets"):  # one for each component, along the first dimension
            raw_scale = raw_scale + self.raw_std_offsets.view(-1, *[1] * (raw_scale.ndim - 1))
        if self.likelihood.joint:
            others.append(self.factors(features))
        return loc, self.std(raw_scale), *others

    def predict(self, parameters: Sequence[Tensor], mask: Tensor | None, xt: Tensor | None = None) -> Prediction:
        """For parameters of [B, M] targets."""
        if self.likelihood.joint:
            parameters = [*parameters[:-1], self.factors.directions(parameters[-1], xt)]
        return self.likelihood.predict(parameters, mask)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "likelihood" not in state:  # a released pickle's
            self.likelihood = Mixture(len(self.raw_std_offsets)) if hasattr(self, "raw_std_offsets") else Gaussian()


GaussianHead = MixtureHead = Head  # released pickles name these

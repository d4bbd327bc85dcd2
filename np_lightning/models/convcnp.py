"""The Convolutional Conditional Neural Process (Gordon et al., 2020), with a U-Net."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from np_lightning.batch import observed_values
from np_lightning.distributions import Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.chunks import over_chunks
from np_lightning.nn.lattice import Lattice
from np_lightning.nn.mlp import Head, PositiveStd, StdTransform
from np_lightning.nn.unet import UNet

#: Points of each task, and weights of all points on nodes, that are held at once.
MAX_POINTS, MAX_WEIGHTS = 1024, 2**24
#: Without gradients, a batch may have this many times ``max_nodes``. Training has a batch size to lower.
MAX_GRIDS = 10


class ConvCNP(NeuralProcess):
    """It spreads the context on a grid, runs a U-Net over that, and reads the targets off it.

    The grid follows the context and not the targets, so one conditioning serves every query. Beyond the margin all
    targets get the same prediction. NaN in ``yc`` means "not observed".

    Args:
        dim_x: Size of an input: 1 or 2.
        dim_y: Size of an output.
        points_per_unit: The grid's density along each input.
        margin: How far the grid goes beyond the context's ends, at the least.
        max_nodes: A context whose range needs a larger grid is refused, and so is a batch that needs ten times this.
        width: Channels.
        num_layers: The U-Net's levels, each half as fine as the one before.
        kernel_size: Of its convolutions. It is odd.
        num_components: Gaussians in the mixture that predicts each output. The original has one.
        std_floor: Each one's std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as hurdle or categorical(5). By default num_components Gaussians.
        accepts_missing: With False, NaN in ``yc`` is refused.
    """

    accepts_missing = True
    follows_context = True
    static_shapes = False

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        points_per_unit: float = 32.0,
        margin: float = 0.5,
        max_nodes: int = 100_000,
        width: int = 64,
        num_layers: int = 5,
        kernel_size: int = 5,
        num_components: int = 1,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = True,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(points_per_unit=points_per_unit, margin=margin, max_nodes=max_nodes, width=width)
        require_positive(num_layers=num_layers, kernel_size=kernel_size)
        if dim_x > 2 or kernel_size % 2 == 0:
            raise UsageError(f"ConvCNP takes one or two inputs and an odd kernel_size, not {dim_x} and {kernel_size}.")
        self.set_outputs(likelihood, num_components=num_components)
        self.accepts_missing = accepts_missing
        self.spacing, self.margin, self.max_nodes = 1 / points_per_unit, margin, max_nodes
        self.log_scales = nn.Parameter(torch.zeros(2))  # of spreading and of reading, in spacings
        self.embedding = nn.Linear(2 * self.dim_features, width)
        self.unet = UNet(dim_x, width, num_layers, kernel_size)
        std = PositiveStd(std_floor, std_transform)
        self.head = Head(width, 2 * width, dim_y, 2, std, self.output_likelihood, dim_x)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> tuple[Lattice, Tensor]:
        y = self.output_features(yc)
        seen = observed_values(y, mask)
        anything, multiple = seen.any(dim=-1).to(xc.device), 2 ** len(self.unet.down)
        grid = Lattice.around(xc, anything, self.spacing, self.margin, self.max_nodes, multiple)
        if not torch.is_grad_enabled():
            grid.require_room(grid.size, MAX_GRIDS * self.max_nodes)
        channels = torch.cat([seen.to(y.dtype), y.where(seen, 0)], dim=-1)
        formula = "bnc,bni->bic" if self.dim_x == 1 else "bnc,bni,bnj->bijc"
        with torch.autocast(yc.device.type, enabled=False):
            spread = (
                torch.einsum(formula, values, *self._weights(grid, x, self.log_scales[0]))
                for x, values in zip(
                    *(part.split(_chunk_size(len(xc), grid), dim=1) for part in (xc, channels)), strict=True
                )
            )
            density, total = reduce(torch.add, spread).chunk(2, dim=-1)
        features = self.embedding(torch.cat([density, total / (density + 1e-6)], dim=-1))
        return grid, self.unet(features.movedim(-1, 1), _inside(grid).to(yc.device))

    def decode(self, state: tuple[Lattice, Tensor], xt: Tensor, mask: Tensor | None) -> Prediction:
        grid, features = state
        formula = "bci,bmi->bmc" if self.dim_x == 1 else "bcij,bmi,bmj->bmc"

        def answer(x: Tensor) -> list[Tensor]:
            weights = (each.to(features.dtype) for each in self._weights(grid, x, self.log_scales[1]))
            return self.head(torch.einsum(formula, features, *weights))

        return self.head.predict(over_chunks(answer, xt, _chunk_size(len(xt), grid)), mask, xt)

    def _weights(self, grid: Lattice, x: Tensor, log_scale: Tensor) -> list[Tensor]:
        """exp(-(x - node)² / (2 s²)) along each input: [B, points, nodes]. Their product is the Gaussian kernel."""
        u = grid.coordinates(x).to(log_scale.dtype).to(log_scale.device)
        offsets = (u[..., axis, None] - torch.arange(count, device=u.device) for axis, count in enumerate(grid.shape))
        return [(-0.5 * (each.clamp(-1e4, 1e4) / log_scale.exp()).square()).clamp_min(-60).exp() for each in offsets]


class ConvGNP(ConvCNP):
    """The Convolutional Gaussian Neural Process (Markou et al., 2022): ConvCNP with a covariance of low rank.

    Args:
        likelihood: Any form of low_rank. The default is the published one, whose head gives the factors directly.
    """

    def __init__(
        self, dim_x: int = 1, dim_y: int = 1, likelihood: LikelihoodSpec = "low_rank(span=None)", **kwargs: Any
    ) -> None:
        super().__init__(dim_x=dim_x, dim_y=dim_y, likelihood=likelihood, **kwargs)
        if not self.joint:
            raise UsageError(
                f"ConvGNP predicts its targets together, so it cannot take the likelihood {self.output_likelihood}. "
                "ConvCNP can."
            )


def _chunk_size(num_tasks: int, grid: Lattice) -> int:
    return min(MAX_POINTS, max(1, MAX_WEIGHTS // (num_tasks * sum(grid.shape))))


def _inside(grid: Lattice) -> Tensor:
    """[B, 1, *shape], True on each task's own grid."""
    first, *others = (
        torch.arange(count, device=grid.counts.device) < grid.counts[:, axis, None]
        for axis, count in enumerate(grid.shape)
    )
    return (first[:, :, None] & others[0][:, None] if others else first)[:, None]

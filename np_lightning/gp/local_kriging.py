"""Local kriging, in a large context: what the inducing points leave is kriged from each target's nearest rows.

The residuals get a kernel of their own, a shape and a length and a noise, chosen by how well it predicts rows from
their neighbours. All of it is on one expert's own scale, for one task.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from np_lightning.gp.algebra import shapes

NEIGHBOURS = 24
#: A tree is no help in more dimensions, so only the inputs that weigh most are searched.
MAX_COLUMNS = 8
#: Residuals must agree with their neighbours' by so many standard errors.
MIN_AGREEMENT = 3.0
#: Lengths are in units of the usual distance to the last neighbour, and noises are shares of the kernel's variance.
LENGTHS, NOISES = (0.1, 0.25, 0.6, 1.5), (1e-5, 1e-3, 0.01, 0.05, 0.2, 0.8, 3.0, 12.0)


class Kriged(NamedTuple):
    """For M targets."""

    shift: Tensor  # of the mean
    latent: Tensor  # the variance of the detail
    noise: Tensor
    kept: Tensor  # the share of an error in the summary's mean that the neighbours do not cancel
    beyond: Tensor  # how far the summary's unexplained variance passes that of every neighbour
    places: Tensor  # [M, c], in units of the kernel's length


class LocalKriging(NamedTuple):
    columns: Tensor  # [c]
    stretch: Tensor  # [c]
    tree: KDTree  # of x[:, columns] * stretch
    residuals: Tensor  # [N]
    unexplained: Tensor  # [N], the variance that the summary expects of each
    shape: int = 0
    length: float = 1.0
    noise: float = 1.0
    power: float = 0.0  # the residuals' variance goes as ``unexplained`` to this power
    scale: float = 1.0

    def at(self, x: Tensor, unexplained: Tensor, rows: Tensor | None = None) -> Kriged:
        """At standardised x [M, d]. If those are ``rows`` of the context, none is its own neighbour."""
        places = x[:, self.columns] * self.stretch
        near = self.nearest(places, rows)
        weights, latent = self.solve(self.correlations(places, near))
        sizes, own = self.sizes(near, unexplained)
        weights = weights * own[:, None] / sizes
        shift, variance = (weights * self.residuals[near]).sum(dim=-1), self.scale * own.square()
        beyond = (unexplained - self.unexplained[near].amax(dim=-1)).clamp_min(0)
        kept = (1 - weights.sum(dim=-1)).clamp(0, 1)
        return Kriged(shift, variance * latent, variance * self.noise, kept, beyond, places / self.length)

    def nearest(self, places: Tensor, rows: Tensor | None) -> Tensor:
        """[M, k]"""
        count = min(NEIGHBOURS, len(self.residuals) - 1)
        _, found = self.tree.query(places.detach().cpu().numpy(), k=count + 1, eps=0.2)
        near = torch.as_tensor(found, device=places.device)
        if rows is not None:
            near = near.gather(1, (near == rows[:, None]).to(torch.uint8).argsort(dim=1, stable=True))
        return near[:, :count]

    def correlations(self, places: Tensor, near: Tensor) -> Tensor:
        """Among each target and then its neighbours: [M, 1 + k, 1 + k]."""
        offsets = places.new_tensor(self.tree.data[near.cpu().numpy()]) - places[:, None]
        return self.among(torch.cat([torch.zeros_like(offsets[:, :1]), offsets / self.length], dim=1))

    def among(self, places: Tensor) -> Tensor:
        """[..., P, c] -> [..., P, P]"""
        places = places - places[..., :1, :]
        lengths = places.square().sum(dim=-1)
        squared = lengths[..., :, None] + lengths[..., None, :] - 2 * places @ places.mT
        return shapes(squared.clamp(1e-18, 900))[self.shape]

    def solve(self, correlations: Tensor) -> tuple[Tensor, Tensor]:
        """The neighbours' weights [M, k], and the share of the kernel's variance that they leave [M]."""
        among, cross = correlations[:, 1:, 1:], correlations[:, 1:, :1]
        weights = torch.linalg.solve_ex(among + self.noise * torch.eye(among.shape[-1]).to(among), cross).result
        return weights[..., 0], (1 - (weights * cross).sum(dim=(1, 2))).clamp_min(1e-12)

    def sizes(self, near: Tensor, unexplained: Tensor) -> tuple[Tensor, Tensor]:
        """The relative stds of the neighbours' residuals [M, k], and of the targets' [M]."""
        theirs = self.unexplained[near]
        return theirs ** (self.power / 2), unexplained.minimum(theirs.amax(dim=-1)) ** (self.power / 2)


def search_tree(points: np.ndarray) -> KDTree:
    """Not a balanced one, which crashes on ties at zero while the processor flushes denormal numbers."""
    return KDTree(points, balanced_tree=False)


def weightiest(weights: Tensor) -> Tensor:
    """The columns to search, from the kernel's weights [d]."""
    return weights.argsort(descending=True, stable=True)[:MAX_COLUMNS]


@torch.no_grad()
def fit_local_kriging(
    columns: Tensor, weights: Tensor, x: Tensor, residuals: Tensor, unexplained: Tensor, rows: Tensor
) -> LocalKriging | None:
    """x [N, c] and ``weights`` [c] are those of ``columns``. The kernel is chosen on ``rows``. None for plain noise."""
    stretches = [(weights / weights.max()).sqrt()]
    if len(columns) > 1:  # the kernel's weights say nothing of detail that its sample took for noise
        stretches.append(torch.ones_like(weights))
    candidates = []
    for stretch in stretches:
        tree = search_tree((x * stretch).cpu().numpy())
        kriging = LocalKriging(columns, stretch, tree, residuals, unexplained)
        near = kriging.nearest(x[rows] * stretch, rows)
        candidates.append((_agreement(residuals[rows], residuals[near]), kriging, near))
    agreement, kriging, near = max(candidates, key=lambda each: each[0])
    if not agreement > MIN_AGREEMENT:
        return None
    return _best_kernel(kriging, x[rows] * kriging.stretch, rows, near)


def _agreement(own: Tensor, theirs: Tensor) -> float:
    """In standard errors, with the nearest neighbour, the mean of a few, or of all."""
    products = torch.stack([own * theirs[:, :count].mean(dim=1) for count in (1, 6, NEIGHBOURS)])
    return float((products.sum(dim=1) / products.norm(dim=1).clamp_min(1e-300)).max())


def _best_kernel(kriging: LocalKriging, places: Tensor, rows: Tensor, near: Tensor) -> LocalKriging:
    reaches = (places.new_tensor(kriging.tree.data[near[:, -1].cpu().numpy()]) - places).norm(dim=-1)
    reach = float(reaches.median()) or 1e-3  # with many replicates, all neighbours share a row's input
    scored = []
    for shape, length in product(range(3), LENGTHS):
        shaped = kriging._replace(shape=shape, length=length * reach)
        correlations = shaped.correlations(places, near)
        for noise in NOISES:
            weights, latent = shaped._replace(noise=noise).solve(correlations)
            for power in (0.0, 1.0):
                candidate = shaped._replace(noise=noise, power=power)
                sizes, own = candidate.sizes(near, kriging.unexplained[rows])
                errors = kriging.residuals[rows] - own * (weights * kriging.residuals[near] / sizes).sum(dim=-1)
                variances = own.square() * (latent + noise)
                scale = (errors.square() / variances).mean().clamp_min(1e-300)
                scored.append((float((scale * variances).log().mean()), candidate._replace(scale=float(scale))))
    return min(scored, key=lambda each: each[0])[1]

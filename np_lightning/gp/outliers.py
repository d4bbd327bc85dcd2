"""An outlier that no input explains gets a term of its own, which acts only near it.

It may be a slip of the pen or a real peak, and one row cannot say which. So near it the prediction is a mixture of both
readings, and from the nearest other row on it is that of the other rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from np_lightning.gp.local_kriging import search_tree
from np_lightning.mixture import IndependentMixture

#: Values are far if a gap sets them apart that is MIN_RATIO, and so many of the others' tail index, on the log scale.
MIN_RATIO, TAIL_INDICES = 4.0, 5.0
#: More than one row in ROWS_PER_FAR is a part of the distribution, and a tail is judged by MIN_IN_TAIL or more.
ROWS_PER_FAR, MIN_IN_TAIL = 20, 4
#: The inputs explain an outlier if the other rows predict this share of its distance from the median.
EXPLAINED = 0.3
#: At its own input an outlier recurs as often as it was seen there, among all rows there and DOUBT of an ordinary one.
DOUBT = 1 / 3
#: Its std, as a share of its height.
RELATIVE_STD = 0.2


def outlier_candidates(y: Tensor, seen: Tensor) -> Tensor:
    """In y [B, N], the values beyond the outermost gap that the tail of the others makes implausible."""
    count, rank = seen.sum(dim=1, keepdim=True), torch.arange(y.shape[1], device=y.device)
    most = torch.maximum(count // ROWS_PER_FAR, (count // 8).clamp(max=2))
    far = torch.zeros_like(seen)
    for values in (y, -y):
        ordered = values.where(seen, torch.inf).sort(dim=1).values
        heights = ordered - ordered.gather(1, most)  # above a base that outliers on the other side do not move
        logs = heights.where((heights > 0) & (rank < count), 1).log()
        first = (heights <= 0).sum(dim=1, keepdim=True)
        # At each rank, as if it held the last ordinary value: Hill's estimate from the upper half of the heights.
        middle, sums = (first + rank).minimum(2 * rank) // 2, logs.cumsum(dim=1)
        tail_index = (sums - sums.gather(1, middle)) / (rank - middle).clamp_min(1) - logs.gather(1, middle)
        is_gap = logs.roll(-1, 1) - logs > (TAIL_INDICES * tail_index).clamp_min(math.log(MIN_RATIO))
        is_gap &= (rank >= first + MIN_IN_TAIL - 1) & (rank < count - 1) & (rank >= count - 1 - most)
        last_ordinary = ordered.where(is_gap, -torch.inf).amax(dim=1, keepdim=True)
        far |= seen & is_gap.any(dim=1, keepdim=True) & (values > last_ordinary)
    return far


def is_explained(values: Tensor, predictions: Tensor, median: Tensor) -> Tensor:
    """For far ``values`` [P], and each expert's ``predictions`` [E, P] of them from the other rows."""
    return ((predictions - median) / (values - median)).amax(dim=0) > EXPLAINED


class Outliers(NamedTuple):
    """The X unexplained outliers of one series."""

    rows: Tensor  # [X], their places in the context
    values: Tensor  # [X]
    origin: Tensor  # [d]
    unit: Tensor  # [d], which with the origin standardises the inputs
    tree: KDTree  # of their standardised inputs
    reach: Tensor  # [X], the distance to the nearest ordinary row at another input
    chances: Tensor  # [X], of recurring at their own inputs

    @classmethod
    def of(cls, x: Tensor, y: Tensor, weights: Tensor, is_outlier: Tensor) -> "Outliers":
        """x is [N, d], and the others are [N]."""
        x, inputs, ordinary = x.detach(), x[weights > 0].detach(), (weights > 0) & ~is_outlier
        origin, unit = inputs.mean(dim=0), inputs.std(dim=0)
        unit = unit.where(unit > 0, torch.inf)
        own, others = (((x[rows] - origin) / unit).cpu().numpy() for rows in (is_outlier, ordinary))
        others, counts = np.unique(others, axis=0, return_counts=True)
        distances, nearest = search_tree(others).query(own, k=2)
        is_shared = distances[:, 0] == 0
        reach = np.where(is_shared, distances[:, 1], distances[:, 0])
        sharing = x.new_tensor(np.where(is_shared, counts[nearest[:, 0]], 0))
        chances = weights[is_outlier] / (weights[is_outlier] + sharing + DOUBT)
        return cls(
            is_outlier.nonzero()[:, 0], y[is_outlier], origin, unit, search_tree(own), x.new_tensor(reach), chances
        )

    def at(self, x: Tensor) -> "Pull":
        """Of the outlier nearest to each target x [M, d]."""
        standard = ((x - self.origin) / self.unit).clamp(-1e100, 1e100)
        _, nearest = self.tree.query(standard.detach().cpu().numpy())
        owner = torch.as_tensor(nearest, device=x.device)
        offset = (standard - x.new_tensor(self.tree.data[nearest])) / self.reach[owner, None]
        chance = self.chances[owner] * (1 - offset.square().sum(dim=-1)).clamp_min(0).square()
        return Pull(chance, self.values[owner], owner, offset.clamp(-1, 1))


class Pull(NamedTuple):
    """What outliers do to targets. The leading sizes are [M], or [S, M] for all series."""

    chance: Tensor
    value: Tensor
    owner: Tensor
    offset: Tensor  # [..., d], from the owner, in units of its reach

    @classmethod
    def of(cls, outliers: dict[int, Outliers], x: Tensor) -> "Pull":
        """At x [S, M, d], for the outliers of some of the series."""
        zeros = torch.zeros_like(x[0, :, 0])
        none = cls(zeros, zeros, zeros.long(), torch.zeros_like(x[0]))
        pulls = [outliers[series].at(own) if series in outliers else none for series, own in enumerate(x)]
        return cls(*map(torch.stack, zip(*pulls, strict=True)))

    def joined(self, loc: Tensor, scale: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A mixture's parts [K, S, M], with one more component."""
        is_near = self.chance > 0
        own_loc = self.value.where(is_near, loc[0])
        own_scale = torch.hypot(RELATIVE_STD * (own_loc - loc[0]), scale[0])
        own_logit = self.chance.clamp_min(1e-300).logit() + logits.logsumexp(dim=0)
        return (
            torch.cat([loc, own_loc[None]]),
            torch.cat([scale, own_scale[None]]),
            torch.cat([logits, own_logit[None]]),
        )

    def correlation(self, parts: list[Tensor], ordinary: Callable[..., Tensor], block: int, noise: bool) -> Tensor:
        """Of the joined mixture, from its ``parts`` and the ``ordinary`` correlation: [S, M / block, block, block].

        An outlier's height belongs to the function. Whether it recurs is noise, or a search would gamble on a failure.
        """
        ordinary_std = IndependentMixture(*(part[:-1, ..., None] for part in parts)).stddev[..., 0]
        std = IndependentMixture(*(part[..., None] for part in parts)).stddev[..., 0]
        kept = ((1 - self.chance) * ordinary_std / std).unflatten(1, (-1, block))
        own = (self.chance * parts[1][-1] / std).unflatten(1, (-1, block))
        owner, offset = self.owner.unflatten(1, (-1, block)), self.offset.unflatten(1, (-1, block))
        lengths = offset.square().sum(dim=-1)
        squared = lengths[..., :, None] + lengths[..., None, :] - 2 * offset @ offset.mT
        alike = (-2 * squared).exp() * (owner[..., :, None] == owner[..., None, :])
        total = kept[..., :, None] * kept[..., None, :] * ordinary(block, False)
        total = total + own[..., :, None] * own[..., None, :] * alike
        return total + (1 - total.diagonal(dim1=-2, dim2=-1)).diag_embed() if noise else total

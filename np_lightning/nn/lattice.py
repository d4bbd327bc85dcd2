"""A regular grid that follows a context, and the parts of it that points can reach."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from np_lightning.batch import seen_limits
from np_lightning.errors import UsageError

#: Points, and groups of points, that pass through a block at once. They bound its memory.
MAX_POINTS, MAX_GROUPS = 8192, 256


class Patch(NamedTuple):
    """G groups of up to P points. All that a group's points reach lies in one box of L nodes."""

    points: Tensor  # [G, P], places among all the tasks' points, or -1
    nodes: Tensor  # [G, L], places among all the tasks' tokens
    exists: Tensor  # [G, L], False beyond the task's own lattice
    point_positions: Tensor  # [G, P, dx], from the box's middle
    node_positions: Tensor  # [1, L, dx], likewise
    reach: float

    def take(self, values: Tensor) -> Tensor:
        """[B, N, size] -> [G, P, size]"""
        return values.flatten(0, 1)[self.points.clamp_min(0)]

    def window(self) -> Tensor:
        """[G, L, P]: a weight that falls to zero at the reach."""
        pairs = zip(self.node_positions.unbind(dim=-1), self.point_positions.unbind(dim=-1), strict=True)
        squared = torch.stack([(node[:, :, None] - point[:, None]).square() for node, point in pairs]).sum(dim=0)
        return (1 - squared / self.reach**2).clamp_min(0) * self.exists[:, :, None] * (self.points >= 0)[:, None]


class Lattice(NamedTuple):
    """For each task, nodes that are centred on its context. They are padded to the largest task's ``shape``."""

    origin: Tensor  # [B, 1, dx], the first node
    counts: Tensor  # [B, dx]
    shape: tuple[int, ...]
    spacing: float
    #: The nodes that have a token of their own, in order. The others share one last token. None if all have one.
    held: Tensor | None = None

    @classmethod
    def around(cls, x: Tensor, seen: Tensor, spacing: float, margin: float, limit: int, multiple: int = 1) -> "Lattice":
        """For the points x [B, N, dx] that are ``seen`` [B, N]. Each count is a multiple of ``multiple``."""
        low, high = seen_limits(x.detach(), seen[..., None])
        # The slack keeps a range that is a whole number of spacings from turning on how it is rounded.
        counts = multiple * (((high - low + 2 * margin) / spacing + 1) / multiple - 1e-3).ceil()
        shape = counts.amax(dim=(0, 1)).tolist()
        if not math.prod(shape) <= limit:
            raise UsageError(
                f"The context's inputs span {(high - low).max():.4g}, which needs {math.prod(shape):,.0f} points of a "
                f"lattice {spacing:.3g} apart, and the limit is {limit:,}. Rescale the inputs, or split the context."
            )
        origin = (low + high) / 2 - spacing * (counts - 1) / 2
        return cls(origin, counts[:, 0].long(), tuple(map(int, shape)), spacing)

    @property
    def size(self) -> int:
        return len(self.counts) * math.prod(self.shape)

    @property
    def num_tokens(self) -> int:
        return self.size if self.held is None else len(self.held) + 1

    def require_room(self, needed: int, limit: int) -> None:
        if needed > limit:
            raise UsageError(
                f"These {len(self.counts):,} tasks together need {needed:,} points of a lattice {self.spacing:.3g} "
                f"apart, and the limit is {limit:,}. Rescale the inputs, or give fewer tasks at a time."
            )

    def near(self, x: Tensor, real: Tensor, reach: float, limit: int) -> "Lattice":
        """With tokens only in the boxes of the ``real`` points, if that takes fewer. Nodes that read none are alike."""
        _, first_node, box = self._boxes(x, reach)
        first_nodes = first_node[real.flatten().to(box.device)].unique()
        if not len(first_nodes):  # nothing is observed
            first_nodes = first_node[:1]
        at_most = len(first_nodes) * len(box)
        self.require_room(min(at_most, self.size), limit)
        if at_most >= self.size:
            return self
        return self._replace(held=(first_nodes[:, None] + self._number(box)).unique())

    def coordinates(self, x: Tensor) -> Tensor:
        """In spacings from the first node."""
        return (x.to(self.origin.device) - self.origin) / self.spacing

    def patches(self, x: Tensor, real: Tensor, reach: float, like: Tensor) -> list[Patch]:
        """Sort the ``real`` points into tiles one reach wide. The cost does not depend on the lattice's size.

        Positions are taken at x's precision, and only then given that of ``like``.
        """
        tile, u = math.ceil(reach / self.spacing), self.coordinates(x).flatten(0, 1)
        corner, first_node, box = self._boxes(x, reach)
        groups = _groups(first_node, real.flatten().to(u.device))
        if not len(groups):
            return []
        middle = box[-1].to(u.dtype) / 2
        node_positions = (self.spacing * (box - middle))[None].to(like.dtype).to(like.device)
        patches = []
        for points in groups.split(min(MAX_GROUPS, MAX_POINTS // groups.shape[1])):
            leader = points[:, :1]
            nodes = self._token_of(first_node[leader] + self._number(box))
            exists = (corner[leader] + box < self.counts[leader // x.shape[1]]).all(dim=-1)
            positions = u[points.clamp_min(0)] - corner[leader] - middle
            positions = positions.clamp(-3 * tile, 3 * tile)  # which is out of reach
            positions = (self.spacing * positions * (points >= 0)[..., None]).to(like.dtype)
            points, nodes, exists, positions = (part.to(like.device) for part in (points, nodes, exists, positions))
            patches.append(Patch(points, nodes, exists, positions, node_positions, reach))
        return patches

    def _boxes(self, x: Tensor, reach: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each point, its box's corner [B N, dx] and that node's number [B N]; and any box's offsets [L, dx]."""
        tile, u = math.ceil(reach / self.spacing), self.coordinates(x.detach()).flatten(0, 1)
        sides = [min(count, 3 * tile - 1) for count in self.shape]
        box = torch.cartesian_prod(*map(torch.arange, sides)).view(-1, len(sides)).to(u.device)
        last_corner = self.counts.new_tensor(self.shape) - box[-1] - 1
        corner = ((u / tile).floor() * tile - tile + 1).clamp_min(0).minimum(last_corner).long()
        task = torch.arange(len(x), device=u.device).repeat_interleave(x.shape[1])
        return corner, task * math.prod(self.shape) + self._number(corner), box

    def _number(self, places: Tensor) -> Tensor:
        """[..., dx] -> [...], counting a task's nodes row by row."""
        strides = self.counts.new_tensor([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))])
        return (places * strides).sum(dim=-1)

    def _token_of(self, nodes: Tensor) -> Tensor:
        if self.held is None:
            return nodes
        place = torch.searchsorted(self.held, nodes).clamp_max(len(self.held) - 1)
        return place.where(self.held[place] == nodes, len(self.held))


def _groups(keys: Tensor, real: Tensor) -> Tensor:
    """[G, P]: the real places, with one key to a row, and -1 where it runs out. P is a key's mean share."""
    places = real.nonzero()[:, 0]
    keys, order = keys[places].sort(stable=True)
    _, key_number, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    size = max(1, min(math.ceil(len(places) / max(1, len(counts))), MAX_POINTS))
    rows = (counts + size - 1) // size
    gaps = size * (rows.cumsum(0) - rows) - (counts.cumsum(0) - counts)  # the unfilled slots before each key
    groups = places.new_full((size * int(rows.sum()),), -1)
    groups[torch.arange(len(places), device=places.device) + gaps[key_number]] = places[order]
    return groups.view(-1, size)

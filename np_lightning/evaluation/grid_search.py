"""The paper's objectives for Bayesian optimisation: GP draws on a grid, with their noise frozen in."""

from typing import Any, Self

import torch
from torch import Tensor

from np_lightning.evaluation.bayesopt import Acquisition, Surrogate, log_expected_improvement
from np_lightning.priors.gp import X_LIMIT, GPPrior, KernelName
from np_lightning.runtime.seeding import stream_rng

GRID = torch.linspace(-X_LIMIT, X_LIMIT, 1000, dtype=torch.float64)


class GridSearches:
    """Of the values ``on_grid`` [B, M]. ``order`` [B, M] is that of random search, whose first point all start from."""

    ddof = 0

    def __init__(self, on_grid: Tensor, order: Tensor, repeats: bool, grid: Tensor = GRID) -> None:
        self.on_grid, self.order, self.repeats, self.grid = on_grid, order, repeats, grid
        self.first, self.minimum = grid[order[:, :1], None], on_grid.amin(dim=1, keepdim=True)

    @classmethod
    def drawn(cls, kernel: KernelName, count: int, seed: int) -> Self:
        values, order = [], []
        for rng in (stream_rng(seed, f"objective {kernel}", index) for index in range(count)):
            values.append(GPPrior().draw(kernel, 1, rng).sample(GRID[None, :, None], rng).flatten())
            order.append(torch.from_numpy(rng.permutation(len(GRID))))
        return cls(torch.stack(values), torch.stack(order), repeats=False)

    def values(self, x: Tensor) -> Tensor:
        return self.on_grid.gather(1, torch.searchsorted(self.grid, x[..., 0]))

    history = values

    def random_points(self, count: int) -> Tensor:
        return self.grid[self.order[:, 1 : count + 1], None]

    def next_points(self, acquisition: Acquisition, x: Tensor) -> Tensor:
        scores = acquisition(self.grid[:, None].expand(len(x), -1, -1))
        if not self.repeats:  # the noise is frozen, so a second evaluation tells nothing
            scores = scores.scatter(1, torch.searchsorted(self.grid, x[..., 0]), -torch.inf)
        return self.grid[scores.argmax(dim=1, keepdim=True), None]

    def walkthrough(self, surrogate: Surrogate, x: Tensor, steps: list[int]) -> dict[str, Any]:
        """The first search's prediction and acquisition before some of its steps, on every fifth grid point."""
        frames, grid = [], self.grid[None, :, None]
        for step in steps:
            xc, yc = x[:1, :step], self.values(x)[:1, :step]
            mean, std = (predict := surrogate(xc, yc[..., None]))(grid)
            arrays = {"mean": mean[0, ::5], "std": std[0, ::5], "xc": xc[0, :, 0], "yc": yc[0]}
            # The largest of each five, since its peak can be narrower than that.
            arrays["log_ei"] = log_expected_improvement(predict, yc.min(), grid).view(-1, 5).amax(dim=1)
            frames.append({"step": step, "next": x[0, step].item()} | {k: v.numpy() for k, v in arrays.items()})
        return {"x": self.grid[::5].numpy(), "objective": self.on_grid[0, ::5].numpy(), "frames": frames}

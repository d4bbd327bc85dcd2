"""Wheels seen as a bandit sees them."""

import math
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data.wheel import NUM_ARMS, WheelDataModule, draw_points, draw_rewards, expected_rewards

REGIONS = 8


class WheelHistoryDataModule(WheelDataModule):
    """Each context point shows the reward of one pulled arm, and NaN for the others. For models that accept NaN.

    Args:
        num_context: The longest history. Lengths are log-uniform from 1.
        num_targets: Targets of a wheel, with all five rewards.
        val_batches: Validation batches of 16 wheels.
        test_batches: Test batches of 16 wheels.
        batch_size: Wheels in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    has_gaps = True

    def __init__(
        self,
        num_context: int = 2000,
        num_targets: int = 128,
        val_batches: int = 20,
        test_batches: int = 100,
        batch_size: int = 8,
        num_workers: int = 0,
    ) -> None:
        super().__init__(
            num_context,
            num_targets,
            val_batches=val_batches,
            test_batches=test_batches,
            batch_size=batch_size,
            num_workers=num_workers,
        )

    def source(self) -> dict[str, Any]:
        return {"task": "wheel", "name": "wheel histories", "official": False}

    def padded_shapes(self) -> list[tuple[int, int]]:
        return [(math.ceil(self.num_context / 4**power), self.num_targets) for power in range(4)]

    def draw(
        self, delta: Tensor, n: int, m: int, wheel_rng: Generator, hiding_rng: Generator, same_points: bool = False
    ) -> Batch:
        length = int((n + 1) ** wheel_rng.random())
        x = draw_points((len(delta), length + m), wheel_rng)
        batch = Batch.split(x, draw_rewards(expected_rewards(x, delta), wheel_rng), length)
        pulled = torch.nn.functional.one_hot(_pulls(batch.xc, batch.yc, hiding_rng), NUM_ARMS).bool()
        return batch._replace(yc=batch.yc.where(pulled, torch.nan))


def _pulls(x: Tensor, rewards: Tensor, rng: Generator) -> Tensor:
    """A policy that knows no rules: explore at random, then mostly pull what has paid best in each of a few
    random regions. It sees the rewards of its own exploratory pulls alone. [B, N, 2] and [B, N, 5] -> [B, N]."""
    num_wheels, length, _ = x.shape
    arms = torch.from_numpy(rng.integers(NUM_ARMS, size=(num_wheels, length)))
    explored = torch.from_numpy(np.arange(length) < length * rng.random((num_wheels, 1)) ** 2)
    region = torch.cdist(x, draw_points((num_wheels, REGIONS), rng)).argmin(dim=-1)
    paid = rewards.gather(-1, arms[..., None])[..., 0] * explored
    totals, counts = (
        x.new_zeros(num_wheels, REGIONS * NUM_ARMS).scatter_add(1, region * NUM_ARMS + arms, part)
        for part in (paid, explored.float())
    )
    tie_break = 1e-3 * torch.from_numpy(rng.random(totals.shape))
    best = (totals / counts.clamp_min(1) + tie_break).unflatten(1, (REGIONS, NUM_ARMS)).argmax(dim=-1)
    still_exploring = torch.from_numpy(rng.random((num_wheels, length)) < rng.random((num_wheels, 1)) ** 2)
    return torch.where(explored | still_exploring, arms, best.gather(1, region))

"""The wheel bandit (Riquelme et al., 2018): five arms whose rewards depend on a point in the unit disk."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data.base import (
    EVAL_BATCH_SIZE,
    EVALUATION_SEED,
    TRAIN,
    VAL,
    Condition,
    TaskDataModule,
    TrainingLimits,
)
from np_lightning.errors import UsageError, require_positive
from np_lightning.runtime.seeding import stream_rng

NUM_ARMS = 5
SAFE_REWARD, LOW_REWARD, HIGH_REWARD = 1.2, 1.0, 50.0
NOISE_STD, HIGH_NOISE_STD = 0.05, 0.01
PREVIEW_DELTAS = (0.5, 0.7, 0.9)


def quadrant_arm(x: Tensor) -> Tensor:
    """Points [..., 2] -> the arm, 1 to 4, that pays 50 near the rim."""
    return 1 + 2 * (x[..., 0] < 0) + (x[..., 1] < 0)


def expected_rewards(x: Tensor, delta: Tensor | float) -> Tensor:
    """Points [B, P, 2] and δ, a number or [B, 1] -> [B, P, 5]."""
    rewards = x.new_full((*x.shape[:-1], NUM_ARMS), LOW_REWARD)
    rewards[..., 0] = SAFE_REWARD
    paid = torch.where(x.norm(dim=-1) >= delta, HIGH_REWARD, LOW_REWARD).to(x.dtype)
    return rewards.scatter(-1, quadrant_arm(x)[..., None], paid[..., None])


def draw_points(shape: tuple[int, ...], rng: Generator) -> Tensor:
    """Uniform on the unit disk: [*shape, 2]."""
    area, turn = torch.from_numpy(rng.random((2, *shape), dtype=np.float32))
    return torch.view_as_real(torch.polar(area.sqrt(), 2 * torch.pi * turn))


def draw_noise(like: Tensor, rng: Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape, dtype=np.float32))


def draw_rewards(expected: Tensor, rng: Generator, noise_std: float = NOISE_STD) -> Tensor:
    return expected + torch.where(expected == HIGH_REWARD, HIGH_NOISE_STD, noise_std) * draw_noise(expected, rng)


class WheelDataModule(TaskDataModule):
    """Predict all five rewards, on wheels whose δ is uniform on (0, 1).

    Args:
        num_context: Context points of a wheel.
        num_targets: Targets of a wheel.
        hide_probability: Chance that a context reward is replaced by N(0, 1) noise, afresh at each step.
        fixed_batch: Train on one batch of wheels for the whole run, as the code behind the paper did.
        noise_std: Std of the rewards near 1. That of the reward of 50 is 0.01.
        denoise_context: Training batches also carry the context's rewards as they were before hiding. The three
            TNPs then learn to restore them, as in the code behind the paper. Other models' losses ignore them.
        train_context: Context points of a training wheel, in place of num_context.
        train_targets: Targets of a training wheel, in place of num_targets.
        train_deltas: Train on wheels of these δ, one for each task of a batch, which all share their points.
        val_batches: Validation batches of 16 wheels.
        test_batches: Test batches of 16 wheels.
        batch_size: Wheels in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    dim_x, dim_y = 2, NUM_ARMS
    training_settings = ("fixed_batch", "denoise_context", "train_context", "train_targets", "train_deltas")

    def __init__(
        self,
        num_context: int = 512,
        num_targets: int = 50,
        hide_probability: float = 0.0,
        fixed_batch: bool = False,
        noise_std: float = NOISE_STD,
        denoise_context: bool = False,
        train_context: int | None = None,
        train_targets: int | None = None,
        train_deltas: list[float] | None = None,
        val_batches: int = 10,
        test_batches: int = 100,
        batch_size: int = 8,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(num_context=num_context, num_targets=num_targets, noise_std=noise_std)
        require_positive(val_batches=val_batches, test_batches=test_batches)
        if not 0 <= hide_probability < 1:
            raise UsageError(f"hide_probability must lie in [0, 1), got {hide_probability}.")
        if train_deltas is not None and (len(train_deltas) != batch_size or not all(0 < d < 1 for d in train_deltas)):
            raise UsageError(f"train_deltas needs {batch_size} values between 0 and 1, one for each task of a batch.")
        self.num_context, self.num_targets, self.train_deltas = num_context, num_targets, train_deltas
        self.train_context = num_context if train_context is None else train_context
        self.train_targets = num_targets if train_targets is None else train_targets
        require_positive(train_context=self.train_context, train_targets=self.train_targets)
        self.hide_probability, self.fixed_batch, self.noise_std = hide_probability, fixed_batch, noise_std
        self.val_batches, self.test_batches, self.denoise_context = val_batches, test_batches, denoise_context

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else self.test_batches

    def make_batch(self, stream: str, index: int, rng: Generator) -> Batch:
        if stream != TRAIN:
            delta = torch.from_numpy(rng.random((EVAL_BATCH_SIZE, 1)))
            return self.draw(delta, self.num_context, self.num_targets, rng, rng)._replace(yc_clean=None)
        wheel_rng = stream_rng(self.seed, "fixed wheels") if self.fixed_batch else rng
        delta = torch.from_numpy(wheel_rng.random((self.batch_size, 1)))
        if self.train_deltas:
            delta = torch.tensor(self.train_deltas)[:, None]
        batch = self.draw(delta, self.train_context, self.train_targets, wheel_rng, rng, bool(self.train_deltas))
        knows_clean_context = self.denoise_context and not self.changes_data_of(WheelDataModule)
        return batch if knows_clean_context else batch._replace(yc_clean=None)

    def draw(
        self, delta: Tensor, n: int, m: int, wheel_rng: Generator, hiding_rng: Generator, same_points: bool = False
    ) -> Batch:
        """Wheels of δ [B, 1], with n context points and m targets."""
        x = draw_points((1 if same_points else len(delta), n + m), wheel_rng).expand(len(delta), -1, -1)
        batch = Batch.split(x, draw_rewards(expected_rewards(x, delta), wheel_rng, self.noise_std), n)
        hidden = torch.from_numpy(hiding_rng.random(batch.yc.shape, dtype=np.float32) < self.hide_probability)
        return batch._replace(yc=torch.where(hidden, draw_noise(batch.yc, hiding_rng), batch.yc), yc_clean=batch.yc)

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(1, 50)

    def source(self) -> dict[str, Any]:
        protocol = (self.num_context, self.num_targets, self.noise_std) == (512, 50, NOISE_STD)
        name = "wheels" if protocol else "wheels of other sizes or noise"
        return {"task": "wheel", "name": name, "official": protocol}

    def preview(self, condition: Condition) -> dict[str, Any]:
        rng = stream_rng(EVALUATION_SEED, "preview")
        batch = self.draw(torch.tensor(PREVIEW_DELTAS)[:, None], self.num_context, self.num_targets, rng, rng)
        axis = torch.linspace(-1, 1, 31)
        grid = torch.cartesian_prod(axis, axis)
        grid = grid[grid.norm(dim=-1) <= 1]
        best = condition(batch.xc, batch.yc)(grid.expand(len(batch.xc), -1, -1)).mean.amax(dim=-1).cpu().numpy()
        wheels = [
            {"delta": d, "x": grid.numpy(), "best_reward": row} for d, row in zip(PREVIEW_DELTAS, best, strict=True)
        ]
        return {"kind": "wheel", "examples": wheels}

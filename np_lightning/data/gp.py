"""Regression on functions drawn from Gaussian processes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.data.base import (
    EVAL_BATCH_SIZE,
    EVALUATION_SEED,
    STRETCHED_TARGETS,
    TRAIN,
    VAL,
    Condition,
    TaskDataModule,
    TrainingLimits,
    check_max_points,
    draw_sizes,
    shapes_within,
)
from np_lightning.data.preview import task_preview
from np_lightning.distributions import IndependentNormal, JointNormal
from np_lightning.errors import UsageError, require_positive
from np_lightning.priors.gp import KERNELS, X_LIMIT, GPPrior, KernelName, posterior_from, sample_from
from np_lightning.runtime.seeding import stream_rng

PREVIEW_CONTEXT_SIZES = (5, 12, 30)
JITTER = 1e-8  # of the signal's variance
#: The packaged tasks' max_points and prior, by their number of inputs.
PROTOCOLS = {1: (50, GPPrior()), 2: (110, GPPrior(lengthscale=(0.2, 1.2))), 3: (110, GPPrior(lengthscale=(0.3, 1.8)))}


class GPDataModule(TaskDataModule):
    """Trains on one kernel, and tests on RBF, Matérn 5/2 and periodic draws.

    Args:
        dim_x: Size of an input. Each coordinate is uniform on [-2, 2].
        kernel: The kernel of the training and validation tasks.
        max_points: Context and targets together number fewer than this.
        lengthscale: Range of a task's lengthscale. The paper prints [0.6, 1.0] but ran the default.
        signal_std: Range of a task's signal standard deviation.
        period: Range of the periodic kernel's period.
        noise_std: Standard deviation of the observation noise.
        train_targets: Targets of every training task, in place of the protocol's random number.
        exact_targets: Give training batches the exact GP's predictions, so that a loss can average over them
            instead of using one sampled y: the same objective with less noise. Not in a subclass that changes the data.
        val_batches: Validation batches of 16 tasks.
        test_batches: Test batches of 16 tasks for each kernel.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    test_splits = KERNELS
    training_settings = ("kernel", "train_targets", "exact_targets")

    def __init__(
        self,
        dim_x: int = 1,
        kernel: KernelName = "rbf",
        max_points: int = 50,
        lengthscale: tuple[float, float] = (0.1, 0.6),
        signal_std: tuple[float, float] = (0.1, 1.0),
        period: tuple[float, float] = (0.1, 0.5),
        noise_std: float = 0.02,
        train_targets: int | None = None,
        exact_targets: bool = False,
        val_batches: int = 100,
        test_batches: int = 3000,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(dim_x=dim_x, noise_std=noise_std, val_batches=val_batches, test_batches=test_batches)
        require_positive(train_targets=1 if train_targets is None else train_targets)
        check_max_points(max_points)
        for name, (low, high) in {"lengthscale": lengthscale, "signal_std": signal_std, "period": period}.items():
            if not 0 < low <= high:
                raise UsageError(f"{name} must be a range with 0 < low <= high, got [{low}, {high}].")
        self.dim_x, self.dim_y = dim_x, 1
        self.kernel, self.max_points = kernel, max_points
        self.prior = GPPrior(tuple(lengthscale), tuple(signal_std), tuple(period), noise_std)  # type: ignore[arg-type]
        self.train_targets, self.exact_targets = train_targets, exact_targets
        self.val_batches, self.test_batches = val_batches, test_batches

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else self.test_batches

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        return GPDataModule.make_share(self, stream, index, rng, slice(None))

    def make_share(self, stream: str, index: int, rng: np.random.Generator, share: slice) -> Batch:
        batch, factor = self._draw(stream, rng, share)
        if stream != TRAIN or not self.exact_targets or self.changes_data_of(GPDataModule):
            return batch
        exact = posterior_from(factor, batch.yc.double())
        return batch._replace(yt_mean=exact.mean.float(), yt_std=exact.stddev.float())

    def padded_shapes(self) -> list[tuple[int, int]]:
        return [(n, self.train_targets or m) for n, m in shapes_within(self.max_points)]

    def _draw(self, stream: str, rng: np.random.Generator, share: slice = slice(None)) -> tuple[Batch, Tensor]:
        """A batch, and the Cholesky factor of the covariance of its context and targets."""
        num_tasks = self.batch_size if stream == TRAIN else EVAL_BATCH_SIZE
        num_context, num_targets = draw_sizes(self.max_points, rng)
        num_targets = self.train_targets if stream == TRAIN and self.train_targets else num_targets
        gps = self.prior.draw(next((name for name in KERNELS if name == stream), self.kernel), num_tasks, rng)
        x = torch.from_numpy(rng.uniform(-X_LIMIT, X_LIMIT, (num_tasks, num_context + num_targets, self.dim_x)))
        noise = torch.from_numpy(rng.standard_normal((*x.shape[:2], 1)))
        factor = gps.select(share).cholesky(x[share])
        return Batch.split(x[share], factor @ noise[share], num_context), factor

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(X_LIMIT, 4 * arguments.get("signal_std", GPPrior.signal_std)[1])

    def source(self) -> dict[str, Any]:
        protocol = (self.max_points, self.prior) == PROTOCOLS.get(self.dim_x)
        return {"task": "gp", "name": "GP draws" if protocol else "GP draws from another prior", "official": protocol}

    def baselines(self, stream: str, num_batches: int) -> dict[str, float]:
        """The exact GP, told each task's hyperparameters: the ceiling for marginal and for joint scores."""
        totals = torch.zeros(2, dtype=torch.float64)
        for index in range(num_batches):
            batch, factor = self._draw(stream, stream_rng(EVALUATION_SEED, stream, index))
            joint = posterior_from(factor, batch.yc.double())
            marginal = IndependentNormal(joint.mean, joint.stddev)
            log_probs = torch.stack([marginal.log_prob(batch.yt), joint.log_prob(batch.yt)])
            totals += (log_probs / batch.count_targets()).mean(dim=1)
        return dict(zip(("exact_gp", "exact_gp_joint"), (totals / num_batches).tolist(), strict=True))

    def exact_prediction(self, stream: str, index: int) -> JointNormal:
        batch, factor = self._draw(stream, stream_rng(EVALUATION_SEED, stream, index))
        return posterior_from(factor, batch.yc.double())

    def stretched_batch(
        self, rng: np.random.Generator, num_context: int, width: float = 1.0
    ) -> tuple[Batch, JointNormal]:
        gps, shape = self.prior.draw(KERNELS[0], EVAL_BATCH_SIZE, rng), (num_context + STRETCHED_TARGETS, self.dim_x)
        x = torch.from_numpy(width * rng.uniform(-X_LIMIT, X_LIMIT, (EVAL_BATCH_SIZE, *shape)))
        factor = gps.cholesky(x)
        batch = Batch.split(x, sample_from(factor, rng), num_context)
        return batch, posterior_from(factor, batch.yc.double())

    def preview(self, condition: Condition) -> dict[str, Any] | None:
        if self.dim_x != 1:
            return task_preview(self, condition)
        curves = []
        for arrays in self.examples():
            model = condition(arrays["xc"], arrays["yc"])(arrays["x"])
            arrays |= {"mean": model.mean, "std": model.stddev}
            curves.append({name: array.flatten().cpu().numpy() for name, array in arrays.items()})
        return {"kind": "curves", "examples": curves}

    def examples(self) -> Iterator[dict[str, Tensor]]:
        """The preview's contexts, the exact GP's predictions, and the true functions, each [1, points, 1]."""
        grid = torch.linspace(-X_LIMIT, X_LIMIT, 200, dtype=torch.float64)[None, :, None]
        for num_context in PREVIEW_CONTEXT_SIZES:
            rng = stream_rng(EVALUATION_SEED, "preview", num_context)
            gps = self.prior.draw(self.kernel, 1, rng)
            xc = torch.from_numpy(rng.uniform(-X_LIMIT, X_LIMIT, (1, num_context, 1)))
            yc = gps.sample(xc, rng)
            exact = gps.posterior(xc, yc, grid)
            # Drawing the context and then the function given it is the same as the other way round.
            identity = torch.eye(grid.shape[1], dtype=torch.float64)
            noise = (self.prior.noise_std**2 - JITTER * gps.signal_std**2) * identity
            factor = torch.linalg.cholesky(exact.scale_tril @ exact.scale_tril.mT - noise)
            arrays = {"xc": xc, "yc": yc, "x": grid, "exact_mean": exact.mean, "exact_std": exact.stddev}
            yield arrays | {"truth": exact.mean + sample_from(factor, rng)}

"""The synthetic regression tasks of Huang et al. (2023), which later Neural Processes are compared on."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import torch

from np_lightning.batch import Batch
from np_lightning.data.base import EVAL_BATCH_SIZE, EVALUATION_SEED, TRAIN, VAL, TaskDataModule, TrainingLimits
from np_lightning.distributions import IndependentNormal, JointNormal
from np_lightning.errors import UsageError, require_positive
from np_lightning.priors.functions import KERNELS, FunctionName, cholesky, draw_values
from np_lightning.priors.gp import X_LIMIT, posterior_from
from np_lightning.runtime.seeding import stream_rng

MAX_CONTEXT, SHIFT = 30, 4.0
NAMES = {"eq": "EQ", "matern": "Matérn", "weakly_periodic": "Weakly periodic"}


class SyntheticDataModule(TaskDataModule):
    """1 to 30 context points in [-2, 2]. The test ``shifted`` has the tasks of ``in_range``, moved to [2, 6].

    Args:
        function: eq, matern or weakly_periodic, which are GPs with 50 targets, or sawtooth or mixture, with 100.
        val_batches: Validation batches of 16 tasks.
        test_batches: Batches of 16 tasks in each test.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    test_splits = ("in_range", "shifted")

    def __init__(
        self,
        function: FunctionName = "eq",
        val_batches: int = 32,
        test_batches: int = 256,
        batch_size: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(val_batches=val_batches, test_batches=test_batches)
        if function not in get_args(FunctionName):
            raise UsageError(f"function must be one of {', '.join(get_args(FunctionName))}, got {function!r}.")
        self.dim_x = self.dim_y = 1
        self.function, self.num_targets = function, 50 if function in KERNELS else 100
        self.val_batches, self.test_batches = val_batches, test_batches

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else self.test_batches

    def make_batch(self, stream: str, index: int, rng: np.random.Generator) -> Batch:
        if stream == "shifted":
            rng = stream_rng(EVALUATION_SEED, "in_range", index)
        num_tasks, num_context = self.batch_size if stream == TRAIN else EVAL_BATCH_SIZE, rng.integers(MAX_CONTEXT) + 1
        x = torch.from_numpy(rng.uniform(-X_LIMIT, X_LIMIT, (num_tasks, num_context + self.num_targets, 1)))
        return Batch.split(x + SHIFT * (stream == "shifted"), draw_values(self.function, x, rng), int(num_context))

    def padded_shapes(self) -> list[tuple[int, int]]:
        return [(MAX_CONTEXT, self.num_targets)]

    @classmethod
    def training_limits(cls, arguments: Mapping[str, Any]) -> TrainingLimits:
        return TrainingLimits(X_LIMIT, 1.0 if arguments.get("function") == "sawtooth" else 4.0)

    def source(self) -> dict[str, Any]:
        name = NAMES.get(self.function, self.function.capitalize())
        return {"task": self.function, "name": f"{name} (Huang et al., 2023)", "official": True}

    def exact_prediction(self, stream: str, index: int) -> JointNormal | None:
        return self._posterior(self.batch(stream, index)) if self.function in KERNELS else None

    def baselines(self, stream: str, num_batches: int) -> dict[str, float]:
        """The exact GP, where there is one. Its joint score less a model's is the KL divergence that papers give."""
        if self.function not in KERNELS:
            return {}
        totals = torch.zeros(2, dtype=torch.float64)
        for batch in (self.batch(stream, index) for index in range(num_batches)):
            joint = self._posterior(batch)
            both = (IndependentNormal(joint.mean, joint.stddev), joint)
            totals += torch.stack([each.log_prob(batch.yt).mean() for each in both]) / self.num_targets
        return dict(zip(("exact_gp", "exact_gp_joint"), (totals / num_batches).tolist(), strict=True))

    def _posterior(self, batch: Batch) -> JointNormal:
        x = torch.cat([batch.xc, batch.xt], dim=1).double()
        return posterior_from(cholesky(self.function, x), batch.yc.double())

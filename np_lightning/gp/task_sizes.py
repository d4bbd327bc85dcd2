"""Outputs that vary in proportion to their task's size, as the sales of large and small products do.

Such a task is read as shares of its own size, so one process serves tasks that differ a thousandfold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.stats import linregress
from torch import Tensor

from np_lightning.storage.units import Units

#: The ninth decile of the tasks' sizes must be this many times the first. Below that, each task's own scale suffices.
MIN_RANGE, MIN_TASKS = 10, 8


def is_proportional(curves: Sequence[np.ndarray]) -> bool:
    """For one output's values in each task. Their std must grow clearly faster than the root of their size."""
    curves = [y for curve in curves if len(y := curve[~np.isnan(curve)]) > 1 and np.ptp(y) > 0]
    if len(curves) < MIN_TASKS or min(y.min() for y in curves) < 0 or np.mean(np.concatenate(curves) == 0) > 0.1:
        return False
    sizes, stds = np.log([(y.mean(), y.std()) for y in curves]).T
    if np.ptp(np.quantile(sizes, [0.1, 0.9])) < np.log(MIN_RANGE):
        return False
    line = linregress(sizes, stds)
    return bool(line.slope - 2.5 * line.stderr > 0.5)


def spread_within(y: np.ndarray, tasks: np.ndarray, units: Units) -> np.ndarray:
    """The std [dy] of the values y [N, dy] about their own task's mean, as a PooledNP reads them."""
    means = pd.DataFrame(y).groupby(tasks).transform("mean").to_numpy()
    unit = np.where(np.logical_and(units.y_proportional or False, means > 0), means, units.y_scale)
    return np.nanstd((y - means) / unit, axis=0)


class TaskSizes(NamedTuple):
    """standardised y = shift + scale × what is read. Each is [dy, B, 1]."""

    shift: Tensor
    scale: Tensor

    @classmethod
    def of(cls, y: Tensor, seen: Tensor, units: Units | None) -> "TaskSizes":
        """From the contexts' standardised outputs [dy, B, N], which are zero where not ``seen``."""
        mean = y.sum(dim=-1, keepdim=True) / seen.sum(dim=-1, keepdim=True).clamp_min(1)
        if not (units and units.y_proportional):
            return cls(torch.zeros_like(mean), torch.ones_like(mean))
        usual, applies = (
            y.new_tensor(each)[:, None, None]
            for each in (np.divide(units.y_shift, units.y_scale), units.y_proportional)
        )
        # A context of nothing but zeros has no size, and takes the table's.
        mean = mean.where(mean + usual > 1e-6 * usual, 0)
        return cls(mean * applies, (mean + usual).where(applies > 0, 1))

"""Where ``suggest`` looks: each input's scale, the parts that add up to a total, and random points among those."""

import itertools

import numpy as np
import pandas as pd
import torch

from np_lightning.distributions.base import bisect
from np_lightning.errors import UsageError
from np_lightning.tables.columns import is_discrete, kind_of
from np_lightning.tables.description import Description

FAR_CANDIDATES, NEAR_CANDIDATES, BEST_POINTS = 1500, 1000, 5
#: Among more inputs than this, the parts of a total are looked for only side by side.
MAX_FOR_EVERY_SUBSET = 12

Bounds = dict[str, tuple[float, float]]
Totals = dict[tuple[str, ...], float]


def totals_in(inputs: pd.DataFrame) -> Totals:
    """The sets of inputs that add up to the same in every row, but for rounding."""
    numbers = inputs.select_dtypes(float).drop_duplicates()
    names = [name for name, column in numbers.items() if 0 <= column.min() < column.max()]
    totals: Totals = {}
    for size in range(2, len(names) + 1):
        side_by_side = [tuple(names[start : start + size]) for start in range(len(names) - size + 1)]
        for parts in itertools.combinations(names, size) if len(names) <= MAX_FOR_EVERY_SUBSET else side_by_side:
            values = np.stack([numbers[name].to_numpy() for name in parts], axis=1)
            sums = values.sum(axis=1)
            if np.ptp(sums) > min(0.025 * sums.mean(), 0.1 * np.ptp(values, axis=0).min()):
                continue
            usual = [total for total in (1.0, 100.0) if abs(np.median(sums) - total) < 0.011 * total]
            is_no_accident = usual or len(np.unique(values, axis=0)) > size + 2
            if is_no_accident and not set(parts) & set(itertools.chain(*totals)):
                totals[parts] = usual[0] if usual else float(np.median(sums))
    return totals


def spans_decades(column: pd.Series) -> bool:
    """Whether its positive values cover two decades, and lie more evenly on a log scale than on a straight one."""
    values = np.unique(column[column > 0])
    if len(values) < 3 or values[-1] < 100 * values[0]:
        return False
    straight, logged = ((np.median(each) - each[0]) / np.ptp(each) for each in (values, np.log(values)))
    return straight < 0.2 and abs(logged - 0.5) < abs(straight - 0.5)


def candidates_within(
    description: Description, bounds: Bounds, totals: Totals, sign: float, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Random points, some at the bounds and some near the best so far. Whole numbers stay whole if enough are left."""
    inputs = description.inputs.iloc[description.used].reset_index(drop=True)
    best = np.argsort(-sign * description.outputs.iloc[description.used, 0].to_numpy())[:BEST_POINTS]
    centres = inputs.iloc[rng.choice(best, NEAR_CANDIDATES)]
    reach = 10 ** rng.uniform(-1.7, -0.5, NEAR_CANDIDATES)
    drawn, limits, fine, whole = pd.DataFrame(), {}, {}, {}
    for name, column in inputs.items():
        if is_discrete(column):
            if name in bounds:
                raise UsageError(f"--bounds cannot limit '{name}', which holds categories. Pass --candidates.")
            far = column.drop_duplicates().sample(FAR_CANDIDATES, replace=True, random_state=rng)
            drawn[name] = pd.concat([far, centres[name]], ignore_index=True)
            continue
        if kind_of(column) != "numbers":
            raise UsageError(f"The input '{name}' holds dates. Pass --candidates with the ones to choose from.")
        limits[name] = low, high = bounds.get(name, (column.min(), column.max()))
        is_logged, offset = name in description.logged, description.logged.get(name, 0)
        if is_logged and low + offset <= 0:
            raise UsageError(f"--log needs positive --bounds for '{name}', got {low:g}.")
        forth, back = (np.log, np.exp) if is_logged else (np.asarray, np.asarray)
        start, span = forth(low + offset), forth(high + offset) - forth(low + offset)
        near = forth(centres[name].to_numpy() + offset) + span * reach * rng.standard_normal(NEAR_CANDIDATES)
        values = back(np.r_[start + span * rng.uniform(-0.05, 1.05, FAR_CANDIDATES), near])
        drawn[name] = (values - offset).clip(low, high)
        fine[name] = 10 ** np.floor(np.log10((values if is_logged else high - low or 1) / 300))
        if (np.r_[column, low, high] % 1 == 0).all():
            whole[name] = 1.0
    for parts, total in totals.items():
        drawn[list(parts)] = _adding_up(drawn[list(parts)], total, limits)
    rounded = _rounded(drawn, fine | whole, limits, totals)
    is_enough = len(rounded) >= len(description.inputs.drop_duplicates()) + count
    return rounded if is_enough else _rounded(drawn, fine, limits, totals)


def _adding_up(parts: pd.DataFrame, total: float, limits: Bounds) -> np.ndarray:
    """Every part moves by one share of its range, as far as its limits allow. Bisection finds the share."""
    low, high = np.array([limits[name] for name in parts]).T
    if not low.sum() <= total * (1 + 1e-9) or not total * (1 - 1e-9) <= high.sum():
        raise UsageError(
            f"{', '.join(parts)} add up to {total:g} in every run, and cannot within --bounds. Widen those, or pass "
            "--candidates."
        )

    def moved(share: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy((parts.to_numpy() + share.numpy()[:, None] * (high - low)).clip(low, high))

    ones = torch.ones(len(parts), dtype=torch.float64)
    return moved(bisect(lambda share: moved(share).sum(dim=1), total * ones, -ones, ones)).numpy()


def _rounded(drawn: pd.DataFrame, steps: dict, limits: Bounds, totals: Totals) -> pd.DataFrame:
    """To each input's step. Of a total's parts, the one with the finest step takes up the difference."""
    rounded = drawn.copy()
    for name, step in steps.items():
        rounded[name] = ((drawn[name] / step).round() * step).clip(*limits[name])
    is_inside = np.ones(len(drawn), dtype=bool)
    for parts, total in totals.items():
        last, *others = sorted(parts, key=lambda name: (np.mean(steps[name]), limits[name][0] - limits[name][1]))
        rounded[last] = (total - rounded[others].sum(axis=1)).round(12 - int(np.log10(total)))
        is_inside &= rounded[last].between(*limits[last]).to_numpy()
    return rounded[is_inside].drop_duplicates()

"""The synthetic tables and series that the ``kernel`` weights are trained on."""

import math
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from np_lightning.batch import Batch
from np_lightning.data.base import EVAL_BATCH_SIZE, TRAIN, VAL, TaskDataModule
from np_lightning.errors import UsageError, require_positive

MIN_CONTEXT_POINTS, MAX_INPUTS = 3, 64
RANDOM_FEATURES = 64
#: A step's cost grows with the cube of its size, so only LARGE_SHARE of the batches have more points than USUAL_MOST.
USUAL_MOST, LARGE_SHARE = 128, 0.05


class TablePriorDataModule(TaskDataModule):
    """Smooth, rough, additive, stepped and linear functions of 1 to 64 inputs, trends, cycles and random walks.

    Inputs may be correlated, skewed, discrete, clustered, repeated or irrelevant. Outputs may be skewed, saturate, or
    be counts, events or amounts that are often zero. Their noise may be absent, dominant, heavy-tailed or uneven.

    Args:
        max_context: The largest context. Sizes are log-uniform, and one batch in twenty has more than 128 points.
        num_targets: Targets of a task.
        val_batches: Validation batches of 16 tasks.
        test_batches: Test batches of 16 tasks.
        batch_size: Tasks in a training step, shared among all devices.
        num_workers: Processes that make batches. With 0 the training process makes them.
    """

    dim_x, dim_y = MAX_INPUTS, 1  # a batch has only as many columns as it uses

    def __init__(
        self,
        max_context: int = 320,
        num_targets: int = 48,
        val_batches: int = 40,
        test_batches: int = 100,
        batch_size: int = 8,
        num_workers: int = 0,
    ) -> None:
        super().__init__(batch_size, num_workers)
        require_positive(num_targets=num_targets, val_batches=val_batches, test_batches=test_batches)
        if max_context < 2 * MIN_CONTEXT_POINTS:
            raise UsageError(f"max_context must be at least {2 * MIN_CONTEXT_POINTS}, got {max_context}.")
        self.max_context, self.num_targets = max_context, num_targets
        self.val_batches, self.test_batches = val_batches, test_batches

    def num_batches(self, stream: str) -> int:
        return self.val_batches if stream == VAL else self.test_batches

    def source(self) -> dict[str, Any]:
        return {"task": "table_prior", "name": "the table prior", "official": True}

    def make_batch(self, stream: str, index: int, rng: Generator) -> Batch:
        """Tasks have up to as many inputs as the batch, and constants in the other columns."""
        n = self._context_size(rng)
        most = MAX_INPUTS if rng.random() < 0.06 else 14
        x = np.zeros((self.batch_size if stream == TRAIN else EVAL_BATCH_SIZE, n + self.num_targets, most))
        y, used = np.empty((*x.shape[:2], 1)), 1
        for task in range(len(x)):
            inputs, y[task, :, 0] = _task(n, self.num_targets, most, rng)
            x[task, :, : inputs.shape[1]] = inputs
            used = max(used, inputs.shape[1])
        return Batch.split(torch.from_numpy(x[..., :used]), torch.from_numpy(y), n)

    def _context_size(self, rng: Generator) -> int:
        if self.max_context > USUAL_MOST and rng.random() < LARGE_SHARE:
            return int(_log_uniform(USUAL_MOST, self.max_context + 1, rng))
        fewest = MIN_CONTEXT_POINTS if rng.random() < 0.3 else 2 * MIN_CONTEXT_POINTS
        return int(_log_uniform(fewest, min(self.max_context, USUAL_MOST) + 1, rng))


def _task(n: int, m: int, most: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and outputs of n context points and then m targets."""
    kind = rng.random()
    if kind < 0.11:
        return _walk(n, m, rng)
    x, signal = _series(n, m, rng) if kind < 0.27 else _table(n + m, most, rng)
    if n >= 12 and rng.random() < 0.14:
        y = _drawn(signal, rng)
        y[n:] += 0.08 * y.std() * rng.standard_normal(m)  # or the likelihood of a tie would have no bound
        if np.ptp(y[:n]) > 0:
            return x, y
    return x, _observed(signal, x, rng)


def _log_uniform(low: float, high: float, rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)


def _table(rows: int, most: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    d = int(_log_uniform(1.3, most + 1, rng))
    x = _standard(_inputs(rows, d, rng))
    relevance = np.exp(rng.uniform(0, 1.3) * rng.standard_normal(d)) * (rng.random(d) < rng.uniform(0.4, 1.6))
    relevance[rng.integers(d)] += 0.3
    u = x * relevance / np.linalg.norm(relevance)
    signal = _function(u, rng)
    if rng.random() < 0.45:
        signal = signal + _log_uniform(0.1, 1.5, rng) * _function(u, rng)
    # The function may be simple in the logarithm of what is recorded.
    logged = rng.random(d) < (rng.uniform(0.1, 1) if rng.random() < 0.25 else 0)
    return np.where(logged, np.exp(x.clip(-4, 4) * np.exp(rng.uniform(-1, 1.4, d))), x), _standard(signal)


def _inputs(rows: int, d: int, rng: Generator) -> np.ndarray:
    layout = rng.choice(3, p=[0.5, 0.35, 0.15])
    x = rng.uniform(-1.7, 1.7, (rows, d))
    if layout == 1:  # observed, and so correlated and sometimes skewed
        factors = rng.standard_normal((rows, 1 + d // 3)) @ rng.standard_normal((1 + d // 3, d))
        x = _standard(rng.standard_normal((rows, d)) + _log_uniform(0.1, 3, rng) * factors)
        x = np.where(rng.random(d) < 0.3, _standard(np.exp(x * rng.uniform(0.2, 0.9, d))), x)
    elif layout == 2:  # as an optimiser or a laboratory leaves them: many near a few spots
        near, spots = rng.random(rows) < rng.uniform(0.2, 0.8), x[rng.integers(rng.integers(1, 5), size=rows)]
        x = np.where(near[:, None], spots + 10 ** rng.uniform(-1.7, -0.2, (rows, 1)) * rng.standard_normal(x.shape), x)
    if d > 1 and rng.random() < 0.4:
        step = 3.4 / rng.integers(2, 9, d)
        x = np.where(rng.random(d) < rng.uniform(0.2, 1.2), np.floor((x + 1.7) / step) * step, x)
    if d > 3 and rng.random() < 0.15:  # a category, one column for each level
        levels = int(rng.integers(2, d))
        x[:, :levels] = np.eye(levels)[rng.integers(levels, size=rows)]
    elif d > 1 and rng.random() < 0.08:  # a small group
        x[:, 0] = rng.random(rows) < _log_uniform(0.03, 0.25, rng)
    if rng.random() < 0.05:  # replicates
        x = x[rng.integers(max(3, rows // int(rng.integers(2, 8))), size=rows)]
    return x


def _function(u: np.ndarray, rng: Generator) -> np.ndarray:
    """Of inputs whose squared length is about one."""
    kind, d = rng.choice(7, p=[0.3, 0.2, 0.18, 0.06, 0.1, 0.08, 0.08]), u.shape[1]
    if kind == 0:
        f = _gp_draw(u / _log_uniform(0.15 if d < 3 else 0.35, 2.5, rng), rng)
    elif kind == 1:
        sizes = u.std(axis=0)
        chosen = np.argsort(-sizes)[:6]
        f = np.sum([sizes[i] * _gp_draw(_standard(u[:, [i]]) / _log_uniform(0.4, 3, rng), rng) for i in chosen], axis=0)
    elif kind == 2:
        f, activation = u * _log_uniform(0.5, 3, rng), (np.tanh, np.abs, lambda h: h.clip(0))[rng.integers(3)]
        for width in rng.integers(3, 24, rng.integers(1, 4)):
            weights = rng.standard_normal((f.shape[1], width)) / (1 if f.shape[1] == d else f.shape[1] ** 0.5)
            f = activation(f @ weights + 0.6 * rng.standard_normal(width))
        f = f @ rng.standard_normal(f.shape[1])
    elif kind == 3:
        columns = rng.choice(d, (rng.integers(1, 10), 2))
        sides = (_standard(u)[:, columns] > 0.8 * rng.standard_normal(columns.shape)).all(axis=-1)
        f = sides @ (rng.standard_normal(len(columns)) * u.std(axis=0)[columns[:, 0]]) + 0.05 * u.sum(axis=1)
    elif kind == 4:
        f = u @ rng.choice([-1, 1], d)
    elif kind == 5:  # a product, as physical laws are
        f = np.prod(1 + _log_uniform(0.3, 1.5, rng) * np.tanh(u * rng.choice([-1, 1], d) / 2) * 2, axis=1)
    else:  # a bowl or a peak, as objectives are
        squared = np.square(u - u[rng.integers(len(u))]).sum(axis=1)
        f = rng.choice([-1, 1]) * (squared if rng.random() < 0.5 else np.exp(-squared / _log_uniform(0.3, 3, rng)))
    return _standard(f)


def _gp_draw(u: np.ndarray, rng: Generator) -> np.ndarray:
    """By random features. Student-t frequencies give a Matérn kernel, from the roughest to nearly RBF."""
    freedom = rng.choice([1, 3, 5, 50, 50])
    stretch = np.sqrt(freedom / rng.chisquare(freedom, RANDOM_FEATURES))
    phases = u @ (rng.standard_normal((u.shape[1], RANDOM_FEATURES)) * stretch) + rng.uniform(0, 7, RANDOM_FEATURES)
    return np.cos(phases.astype(np.float32)) @ rng.standard_normal(RANDOM_FEATURES) / (RANDOM_FEATURES / 2) ** 0.5


def _times(n: int, m: int, forecast_share: float, rng: Generator) -> np.ndarray:
    context = np.linspace(0, 1, n) if rng.random() < 0.7 else rng.random(n)
    targets = 1 + _log_uniform(0.05, 0.7, rng) * rng.random(m) if rng.random() < forecast_share else rng.random(m)
    return np.concatenate([context, targets])[:, None]


def _walk(n: int, m: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random walk, which may drift, jump, return to its level, or be seen through noise."""
    t = _times(n, m, 0.8, rng)
    order = t[:, 0].argsort()
    gaps = np.diff(t[order, 0], prepend=t.min())
    steps = np.sqrt(gaps) * rng.standard_normal(n + m)
    if rng.random() < 0.25:
        jumps = rng.standard_normal(n + m) * (rng.random(n + m) < 1.5 * gaps)
        jumps[rng.integers(n // 2, n)] = rng.standard_normal()
        steps += _log_uniform(0.5, 30, rng) * jumps
    decays = np.exp(-gaps * (_log_uniform(3, n + 3, rng) if rng.random() < 0.15 else 0))
    y, level = np.empty(n + m), 0.0
    for row, decay, step in zip(order, decays, steps, strict=True):
        y[row] = level = decay * level + step
    if rng.random() < 0.35:
        y += _log_uniform(1, 8, rng) * rng.standard_normal() * t[:, 0]
    noise = _log_uniform(0.3, 5, rng) if rng.random() < 0.4 else 0.05
    return t, y + noise / n**0.5 * rng.standard_normal(n + m)


def _series(n: int, m: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A trend, a wandering part and often a cycle, to be filled in or forecast."""
    t = _times(n, m, 0.6, rng)
    trend = rng.standard_normal() * (t + 0.3 * rng.standard_normal() * (rng.random() < 0.4) * t**2)[:, 0]
    signal = _log_uniform(0.3, 10, rng) * trend * (rng.random() < 0.75)
    signal += _log_uniform(0.03, 2, rng) * _gp_draw(t / _log_uniform(0.03, 1, rng), rng) * (rng.random() < 0.65)
    if n >= 12 and rng.random() < 0.6:
        phase = 2 * np.pi * _log_uniform(2, n / 3.5, rng) * t
        phase += _log_uniform(0.1, 2, rng) * _gp_draw(t / 0.3, rng)[:, None] * (rng.random() < 0.2)
        orders = np.arange(1, rng.integers(2, 6))
        sizes = rng.standard_normal(len(orders)) / orders ** rng.uniform(0.5, 2.5)
        cycle = _standard(np.sin(phase * orders + rng.uniform(0, 7, len(orders))) @ sizes)
        signal += cycle * (1 + 0.6 * _gp_draw(t / _log_uniform(0.3, 2, rng), rng) * (rng.random() < 0.3))
    return t, _standard(signal + 0.01 * t[:, 0])


def _drawn(signal: np.ndarray, rng: Generator) -> np.ndarray:
    """Outputs whose noise comes with their kind: events, counts, shares, and amounts that may be zero."""
    effect, rows = _log_uniform(0.1, 2, rng) * signal.clip(-3, 3), len(signal)
    chance = 1 / (1 + np.exp(rng.uniform(-1, 3.2) - effect))
    kind = rng.choice(5, p=[0.22, 0.25, 0.08, 0.25, 0.2])
    if kind == 0:
        return (rng.random(rows) < chance).astype(float)
    if kind == 1:
        dispersion = _log_uniform(1, 100, rng)
        rate = _log_uniform(0.2, 20, rng) * np.exp(0.7 * effect) * rng.gamma(dispersion, 1 / dispersion, rows)
        return rng.poisson(rate).astype(float)
    if kind == 2:
        return rng.binomial(rng.integers(3, 40), chance).astype(float)
    is_gamma = rng.random() < 0.5
    amounts = (
        rng.gamma(_log_uniform(0.6, 6, rng), 1, rows) if is_gamma else rng.lognormal(0, rng.uniform(0.3, 1.3), rows)
    )
    if kind == 3:
        return amounts * np.exp(rng.uniform(0, 0.5) * effect) * (rng.random(rows) < chance**0.6)
    return amounts * np.exp(0.7 * effect)


def _observed(signal: np.ndarray, x: np.ndarray, rng: Generator) -> np.ndarray:
    rows = len(signal)
    noise = rng.standard_t(rng.uniform(2.5, 6), rows) if rng.random() < 0.25 else rng.standard_normal(rows)
    if rng.random() < 0.25:
        driver = signal if rng.random() < 0.5 else _standard(x[:, rng.integers(x.shape[1])])
        noise *= np.exp(rng.uniform(-0.9, 0.9) * driver.clip(-2.5, 2.5))
    level = _log_uniform(*[(0.001, 0.03), (0.03, 1.2), (1.2, 8)][rng.choice(3, p=[0.19, 0.75, 0.06])], rng)
    signal, noise = signal / max(level, 1), noise * min(level, 1)
    inside = rng.random() < 0.5  # whether the noise is distorted with the signal
    y, distortion = signal + inside * noise, rng.random()
    if distortion < 0.22:
        y = rng.choice([-1, 1], p=[0.25, 0.75]) * _standard(np.exp(_log_uniform(0.2, 2.2, rng) * y.clip(-4, 4)))
    elif distortion < 0.34:
        y = _standard(np.tanh(rng.uniform(0.5, 2) * (y - rng.uniform(-1, 1))))
    elif distortion < 0.37:
        y = _standard(np.logaddexp(0, 6 * (y - rng.uniform(-1, 0.3))))
    return y + (1e-3 * rng.standard_normal(rows) if inside else noise)

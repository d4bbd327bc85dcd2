"""A Gaussian vector autoregression over S series, fitted by EM to T times with gaps:

    x_t = A x_(t-1) + e_t,    e_t ~ N(0, Q),    for each series' standardised values x

Its precision over all times is block tridiagonal, so one pass forward and one back give every gap's mean and variance.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

#: The kernel's choices: its lengthscale in median distances, a series' own share, and the share of the rest that
#: all have in common.
LENGTHS, OWN_SHARES, COMMON_SHARES = (0.3, 1.0, 4.0), (0.01, 0.03, 0.1, 0.3, 0.6, 1.0), (0.0, 0.7)
#: A series' mean and variance start from those of its output, which count as so many rows.
POOLED_ROWS = 1
JITTER = 1e-6


class Layout(NamedTuple):
    """Of the S series."""

    stations: np.ndarray  # [S], from 0 up
    outputs: np.ndarray  # [S], from 0 up
    distances: np.ndarray | None = None  # [S, S], if the stations have coordinates


class Shrinkage(NamedTuple):
    rows: float  # that the kernel is worth, beside the covariance of the innovations that were seen
    ridge: float  # on what one series tells of another's next value


class Smoothed(NamedTuple):
    mean: np.ndarray  # [T, S], which is the value where there is one
    variance: np.ndarray  # [T, S]
    moments: tuple[np.ndarray, np.ndarray]  # the sums of cov(x_t, x_t) and of cov(x_t, x_(t-1)), each [S, S]


class Autoregression:
    """``values`` [T, S] has NaN in its gaps."""

    def __init__(self, values: np.ndarray, layout: Layout) -> None:
        self.layout, self.is_gap = layout, np.isnan(values)
        self.centre, self.spread = _usual(values, layout.outputs)
        x, is_seen = (values - self.centre) / self.spread, ~self.is_gap
        for own in (layout.outputs == output for output in np.unique(layout.outputs)):  # first, each time's average
            average = np.nansum(x[:, own], axis=1) / (is_seen[:, own].sum(axis=1) + 0.5)
            x[:, own] = np.where(is_seen[:, own], x[:, own], average[:, None])
        self.state = Smoothed(x, 0 * x, (np.diag(0.05 * self.is_gap.sum(axis=0)), np.zeros((x.shape[1],) * 2)))

    def improve(self, shrinkage: Shrinkage, steps: int) -> None:
        for _ in range(steps):
            self.state = self.step(shrinkage)

    def filled(self, state: Smoothed | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the std [T, S], in the values' units."""
        mean, variance, _ = state or self.state
        return self.centre + self.spread * mean, self.spread * np.sqrt(variance)

    def step(self, shrinkage: Shrinkage) -> Smoothed:
        (x, _, (same_time, lagged)), (times, size) = self.state, self.is_gap.shape
        level = x.mean(axis=0)
        x = x - level
        now, before = (x.T @ x + same_time) / times + JITTER * np.eye(size), (x[1:].T @ x[:-1] + lagged) / times
        # A is shrunk to one under which each principal component keeps its own share of its last value.
        variances, components = np.linalg.eigh(now)
        kept = ((components * (before @ components)).sum(axis=0) / variances).clip(-0.999, 0.999)
        transition = (components * kept) @ components.T
        transition += (before - transition @ now) @ (components / (variances + shrinkage.ridge)) @ components.T
        noise = now - transition @ before.T - before @ transition.T + transition @ now @ transition.T
        noise = (times * noise + shrinkage.rows * self._kernel(noise)) / (times + shrinkage.rows)
        start = now + noise * shrinkage.rows / times
        smoothed = _smoothed(np.where(self.is_gap, 0, x), self.is_gap, transition, noise, start)
        return smoothed._replace(mean=smoothed.mean + level)

    def _kernel(self, covariance: np.ndarray) -> np.ndarray:
        """The likeliest with its variances that depends on nothing but the distance and the two outputs."""
        stations, outputs, distances = self.layout
        sizes, is_same = np.sqrt(covariance.diagonal()), stations == stations[:, None]
        correlation, belongs = covariance / sizes / sizes[:, None], np.eye(outputs.max() + 1)[outputs]
        of_outputs = belongs.T @ (correlation * is_same) @ belongs
        of_outputs = 0.98 * of_outputs / np.sqrt(np.outer(*[of_outputs.diagonal()] * 2)) + 0.02 * np.eye(
            len(of_outputs)
        )
        shared = [np.ones_like(correlation)]
        if distances is not None and (distances > 0).any():
            near = [np.exp(-distances / np.median(distances[distances > 0]) / length) for length in LENGTHS]
            shared = [common + (1 - common) * each for each, common in itertools.product(near, COMMON_SHARES)]
        kernels = (own * is_same + (1 - own) * each for own, each in itertools.product(OWN_SHARES, shared))

        def misfit(kernel: np.ndarray) -> float:
            factor = cho_factor(kernel, check_finite=False)
            return 2 * np.log(factor[0].diagonal()).sum() + cho_solve(factor, correlation, check_finite=False).trace()

        return min((each * of_outputs[np.ix_(outputs, outputs)] for each in kernels), key=misfit) * np.outer(
            sizes, sizes
        )


def _usual(values: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' mean and std."""
    counts, centre, spread = (~np.isnan(values)).sum(axis=0), np.empty(len(outputs)), np.empty(len(outputs))
    for own in (outputs == output for output in np.unique(outputs)):
        part, rows = values[:, own], counts[own] + POOLED_ROWS
        centre[own] = np.where(counts[own] > 0, np.nansum(part, axis=0) / counts[own].clip(1), np.nanmean(part))
        squares = np.nansum(np.square(part - centre[own]), axis=0)
        spread[own] = np.sqrt((squares + POOLED_ROWS * (np.median(squares / rows) or np.nanvar(part) or 1)) / rows)
    return centre, spread


def _smoothed(
    x: np.ndarray, is_gap: np.ndarray, transition: np.ndarray, noise: np.ndarray, start: np.ndarray
) -> Smoothed:
    """x [T, S] is zero in the gaps. ``start`` is the covariance at the first time."""
    last = np.linalg.inv(noise)
    coupling = -last @ transition  # the precision's block of a time and the one before
    onward = -transition.T @ coupling
    blocks = [np.linalg.inv(start) + onward, *[last + onward] * (len(x) - 2), last]
    pull = -np.r_[x[:1] @ blocks[0], x[1:-1] @ (last + onward), x[-1:] @ last]
    pull[1:] -= x[:-1] @ coupling.T
    pull[:-1] -= x[1:] @ coupling

    # Forward: the gaps of each time given those of the next, as  mean + gain × those + errors of that covariance.
    gaps, forward = [np.flatnonzero(row) for row in is_gap], []
    link, mean, covariance = np.zeros((len(gaps[0]), 0)), np.zeros(0), np.zeros((0, 0))
    for time, (own, following) in enumerate(zip(gaps, [*gaps[1:], np.arange(0)], strict=True)):
        covariance = np.linalg.inv(blocks[time][own[:, None], own] - link @ covariance @ link.T)
        mean, link = covariance @ (pull[time, own] - link @ mean), coupling[following[:, None], own]
        forward.append((own, following, mean, -covariance @ link.T, covariance))

    x, variance, same_time, lagged = x.copy(), np.zeros_like(x), np.zeros_like(noise), np.zeros_like(noise)
    mean, covariance = np.zeros(0), np.zeros((0, 0))
    for time, (own, following, offset, gain, errors) in reversed(list(enumerate(forward))):
        across = covariance @ gain.T
        mean, covariance = offset + gain @ mean, errors + gain @ across
        x[time, own], variance[time, own] = mean, covariance.diagonal()
        same_time[own[:, None], own] += covariance
        lagged[following[:, None], own] += across

    # On a stormy day all errors are large. This is a Student-t's scale, with four degrees of freedom.
    innovations = x[1:] - x[:-1] @ transition.T
    scale = (4 + ((innovations @ last) * innovations).sum(axis=1)) / (4 + (~is_gap[1:]).sum(axis=1))
    return Smoothed(x, variance * np.r_[1, scale][:, None], (same_time, lagged))

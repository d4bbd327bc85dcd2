"""Bayesian regression of a series on some terms (seasons, special days and level shifts), and the evidence for them.

    y = B b + W w + autocorrelated noise

The background B holds all else that could explain y: a line and smooth bends along each input, time included. The
weights fall into groups, such as an octave of a season's harmonics. Each group has the variance that the evidence
prefers, so waves that the data do not support shrink to nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from np_lightning.timeseries.autocorrelation import AutocorrelatedNoise

#: The most half waves across time, and across any other input.
BENDS_IN_TIME, OTHER_BENDS = 15, 3
ROUNDS, VARIANCE_LIMITS = 7, (1e-9, 1e7)


class Term(Protocol):
    def columns(self, t: np.ndarray) -> np.ndarray:
        """[N] -> [N, F]"""

    def groups(self, width: int) -> np.ndarray:
        """For each of its columns, from 0 up. A group's weights share a variance."""


class Background:
    """For inputs [N, d], of which the first is time."""

    def __init__(self, x: np.ndarray) -> None:
        self.values = [np.unique(column) for column in x.T]
        most = [BENDS_IN_TIME] + [OTHER_BENDS] * (x.shape[1] - 1)
        self.orders = [np.arange(1, 1 + min(top, len(v) // 4)) for top, v in zip(most, self.values, strict=True)]
        groups = [0]
        for orders in self.orders:
            groups += [groups[-1] + 1, *(groups[-1] + 2 + np.log2(orders).astype(int))]
        self.groups = np.array(groups)

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Bends follow an input's ranks, so that one value far from the others wastes none."""
        columns = [np.ones((len(x), 1))]
        for column, values, orders in zip(x.T, self.values, self.orders, strict=True):
            line = (column - values.mean()) / (np.ptp(values) or np.inf)
            rank = np.interp(column, values, np.linspace(0, np.pi, len(values)))
            columns += [4 * line[:, None], np.cos(rank[:, None] * orders) / orders]
        return np.hstack(columns)


class Solution(NamedTuple):
    evidence: float  # in nats
    weights: np.ndarray  # [F]
    root: np.ndarray  # [F, F]. The weights' covariance is noise × rootᵀ root
    noise: float
    variances: np.ndarray  # [F], of the prior, in units of the noise
    freedom: np.ndarray  # [F], how much of a row each weight uses up


class Fit(NamedTuple):
    terms: tuple[Term, ...]
    choice: int  # of the autocorrelated noise
    columns: np.ndarray  # [N, F]: the background's, and then each term's
    groups: np.ndarray  # [F]
    gram: np.ndarray  # [F + 1, F + 1], of the columns and y under that noise
    solution: Solution


class Regression:
    """Of y [N] on inputs x [N, d], sorted by the first. That is time, in which rows usually lie ``step`` apart."""

    def __init__(self, x: np.ndarray, step: float) -> None:
        self.t, self.background, self.noise = x[:, 0], Background(x), AutocorrelatedNoise(x[:, 0], step)
        self.base = self.background.columns(x)

    def of_terms(self, y: np.ndarray, terms: Sequence[Term] = ()) -> Fit:
        fit = self._fit(y, (), self.base, self.background.groups, self.noise.likeliest(y))
        return self.extended(y, fit, terms)[0] if terms else fit

    def refitted(self, y: np.ndarray, fit: Fit) -> Fit:
        """To other outputs."""
        return self._fit(y, fit.terms, fit.columns, fit.groups, fit.choice)

    def extended(self, y: np.ndarray, fit: Fit, terms: Sequence[Term]) -> tuple[Fit, float]:
        """With more terms, and the evidence that they gain."""
        columns, groups = [fit.columns], fit.groups
        for term in terms:
            own = term.columns(self.t)
            columns.append(own)
            groups = np.r_[groups, groups[-1] + 1 + term.groups(own.shape[1])]
        larger = self._fit(y, (*fit.terms, *terms), np.hstack(columns), groups, fit.choice)
        before = fit.solution.evidence
        if larger.choice != fit.choice:  # they get no credit for leading to a better choice of noise
            old = np.r_[: len(fit.groups), -1]
            before = max(before, self._solve(larger.gram[np.ix_(old, old)], fit.groups, larger.choice).evidence)
        return larger, larger.solution.evidence - before

    def innovations(self, y: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and what the autocorrelated level leaves of them."""
        residuals = y - fit.columns @ fit.solution.weights
        return residuals, self.noise.innovations(fit.choice, residuals[:, None])[:, 0]

    def _fit(self, y: np.ndarray, terms: tuple[Term, ...], columns: np.ndarray, groups: np.ndarray, choice: int) -> Fit:
        """The weights for one choice of noise, then the choice for those weights, and the weights again."""
        both = np.c_[columns, y]

        def under(choice: int) -> Fit:
            gram = both.T @ self.noise.innovations(choice, both)
            return Fit(terms, choice, columns, groups, gram, self._solve(gram, groups, choice))

        fit = under(choice)
        # Time's bends are left in. They would hide the autocorrelation from which they cannot be told.
        weights = fit.solution.weights.copy()
        weights[2 : 2 + len(self.background.orders[0])] = 0
        if (better := self.noise.likeliest(y - columns @ weights)) == choice:
            return fit
        return max(fit, under(better), key=lambda each: each.solution.evidence)

    def _solve(self, gram: np.ndarray, groups: np.ndarray, choice: int) -> Solution:
        """MacKay's rule: a group's variance is its weights' sum of squares over their degrees of freedom."""
        count, identity, following = len(self.t), np.eye(len(groups)), np.ones(len(groups))
        for _ in range(ROUNDS):
            variances, stds = following, np.sqrt(following)
            factor, _ = dpotrf(identity + gram[:-1, :-1] * stds * stds[:, None], lower=True)
            inverse, _ = dtrtri(factor, lower=True)
            projected = inverse @ (stds * gram[:-1, -1])
            weights = stds * (projected @ inverse)
            noise = max(gram[-1, -1] - projected @ projected, 1e-7 * gram[-1, -1]) / count
            freedom = 1 - np.square(inverse).sum(axis=0)
            ratios = np.bincount(groups, weights**2) / noise / np.maximum(np.bincount(groups, freedom), 1e-12)
            following = ratios.clip(*VARIANCE_LIMITS)[groups]
        misfit = count * np.log(noise) + self.noise.log_determinants[choice]
        evidence = -misfit / 2 - np.log(factor.diagonal()).sum()
        return Solution(evidence, weights, inverse * stds, noise, variances, freedom)

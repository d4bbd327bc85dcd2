"""The quick look at a short series must pass on whatever the regression would find."""

import numpy as np
import pytest

from np_lightning.tables.description import TimeAxis
from np_lightning.timeseries import decomposition
from np_lightning.timeseries.screening import is_plain


def short_series(kind, rng):
    t = np.arange(rng.integers(12, 21))
    y, size, period = rng.normal(size=len(t)), 10 ** rng.uniform(0, 1.5), rng.integers(2, len(t) // 2 + 1)
    y += size * rng.normal(size=period)[t % period] * ("season" in kind)
    y += size * rng.normal() * t / 3 * ("trend" in kind)
    y[rng.integers(2, len(t)) :] += 3 * size * ("jump" in kind)
    y[rng.integers(len(t))] += 8 * size * ("outlier" in kind)
    return t.astype(float), y + rng.integers(2) * (rng.uniform(0, 2) * y.std() - y.min())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["season", "season and trend", "jump", "season and outlier"])
def test_it_skips_no_series_in_which_something_is_found(kind, monkeypatch):
    monkeypatch.setattr(decomposition, "is_plain", lambda *series: False)
    rng = np.random.default_rng(1)
    every = [short_series(kind, rng) for _ in range(80)]
    found = [(t, y) for t, y in every if decomposition.decompose(t[:, None], y, TimeAxis("t"))]
    assert found and not any(is_plain(t, y, 1.0) for t, y in found)


def test_it_skips_most_smooth_curves():
    t, rng = np.arange(12.0), np.random.default_rng(1)
    assert np.mean([is_plain(t, np.sin(t / 3 + phase) + rng.normal(0, 0.1, 12), 1.0) for phase in range(100)]) > 0.5

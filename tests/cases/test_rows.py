"""Extreme values, rare events and long tables, on files that once went wrong. They skip without ../shared."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import ndtr

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from tests.cases.test_series import CASES, file, rmse

pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="needs ../shared/cases")


def at_targets(case, x, y):
    return npl.predict(file(case), x=x, y=y, targets=file(case, "targets"))


def test_a_typo_acts_only_near_itself():
    with pytest.warns(OutsideTraining, match="line 16"):
        found = at_targets("one-wild-value", "day", "temp")
    assert found.temp_mean.tolist() == approx(20 + 5 * np.sin(found.day / 4), abs=1)


def test_the_best_run_counts():
    (found,) = at_targets("best-run-dropped", "temp,ph", "yield").itertuples()
    assert found.yield_lower < 67.9 < found.yield_upper
    targets = pd.DataFrame({"ligand": ["D"], "temp": [60]})
    found = npl.predict(file("best-run-dropped", "ligands"), x="ligand,temp", y="yield", targets=targets)
    assert found.yield_mean[0] == approx(65, abs=3)


def test_a_value_that_an_input_explains_counts():
    assert at_targets("promotion-days", "day,promo", "units").units_mean.tolist() == approx([100, 400, 100], abs=15)
    assert at_targets("whole-group", "kind,size", "price").price_mean.tolist() == approx([15, 115], abs=2)


def test_a_new_level():
    found = npl.predict(file("new-level"), x="day", y="load", horizon=7)
    assert (found.load_lower < 90).all() and (found.load_upper > 90).all()


def test_the_std_of_plain_noise():
    assert npl.predict(file("narrow-intervals"), x="step", y="value", horizon=7).value_std.between(0.85, 1.1).all()


@pytest.mark.parametrize("name", ["data", "words"])
def test_a_rate_of_failures(name):
    found = npl.predict(file("rare-failures", name), x="batch", y="cracked", grid=40)
    assert found.cracked_mean.mean() == approx(0.15, abs=0.03) and found.cracked_mean.between(0, 1).all()
    assert (found.cracked_lower == 0).all() and found.cracked_upper.isin([0, 1]).all()


def test_a_cluster_at_the_edge():
    found = at_targets("edge-cluster", "conc", "signal")
    assert found.signal_mean.tolist() == approx([100, 100], abs=5) and (found.signal_std < 6).all()


def test_noise_that_varies():
    found = at_targets("uneven-noise", "x", "y")
    assert (found.y_std / (0.05 + 0.1 * found.x)).between(1 / 1.5, 1.5).all()


def test_intervals_widen_as_a_random_walk_does():
    found = npl.predict(file("random-walk"), task="unit", x="step", y="value", horizon=60)
    last, std = found.unit.map(pd.read_csv(file("random-walk")).groupby("unit").value.last()), (found.step - 249) ** 0.5
    inside = ndtr((found.value_upper - last) / std) - ndtr((found.value_lower - last) / std)
    assert inside.groupby(found.step).mean().between(0.86, 0.95).all()


def test_rain():
    found = npl.predict(file("mostly-zeros"), x="date", y="precip", grid=364)
    assert found.precip_mean.mean() == approx(0.121, rel=0.2) and found.precip_lower.min() == 0


def test_a_rare_label_among_many_rows():
    assert at_targets("rare-label", "site,x", "y").y_mean.tolist() == approx([5, 15], abs=1)


def test_gaps_in_a_long_series():
    found = npl.predict(file("long-series"), x="time", y="temp", targets=file("long-series", "truth"))
    assert rmse(found.temp_mean, found.temp.astype(float)) <= 0.83

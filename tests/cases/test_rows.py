"""Outliers, rare events and long tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import ndtr

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from tests.cases.makers import cracked_parts, dates, noise, one_good_ligand, one_good_run, rmse, rng, saved


def at(table, y, **inputs):
    return npl.predict(table, x=list(inputs), y=y, targets=pd.DataFrame(inputs))


def test_a_typo_acts_only_near_itself():
    table = pd.DataFrame({"day": range(30), "temp": 20 + 5 * np.sin(np.arange(30) / 4) + noise(30, 0.15)})
    table.loc[14, "temp"] *= 100
    with pytest.warns(OutsideTraining, match="line 16"):
        found = at(saved(table), "temp", day=[3, 10, 20, 27])
    assert found.temp_mean.tolist() == approx(20 + 5 * np.sin(found.day / 4), abs=1)


@pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
def test_the_best_run_counts():
    (found,) = at(one_good_run(), "yield", temp=[85], ph=[7.6]).itertuples()
    assert found.yield_lower < 67.9 < found.yield_upper
    assert at(one_good_ligand(), "yield", ligand=["D"], temp=[60]).yield_mean[0] == approx(65, abs=3)


@pytest.mark.slow
def test_a_value_that_an_input_explains_counts():
    has_promo = np.isin(range(120), [17, 44, 71, 102])
    sales = pd.DataFrame({"day": dates(120), "promo": has_promo, "units": 100 + 300 * has_promo + noise(120, 8)})
    found = at(sales, "units", day=dates(123)[120:], promo=[False, True, False])
    assert found.units_mean.tolist() == approx([100, 400, 100], abs=15)
    kind, size = np.r_[rng().choice(["basic", "plus"], 192), ["premium"] * 8], rng(1).uniform(0, 10, 200)
    prices = pd.DataFrame(
        {"kind": kind, "size": size, "price": 10 + size + 100 * (kind == "premium") + noise(200, 0.5)}
    )
    assert at(prices, "price", kind=["basic", "premium"], size=5).price_mean.tolist() == approx([15, 115], abs=2)


def test_a_new_level():
    table = pd.DataFrame({"day": dates(100), "load": 50 + 40 * (np.arange(100) >= 95) + noise(100)})
    found = npl.predict(table, x="day", y="load", horizon=7)
    assert (found.load_lower < 90).all() and (found.load_upper > 90).all()


@pytest.mark.slow
def test_the_std_of_plain_noise():
    table = pd.DataFrame({"step": range(400), "value": 100 + noise(400)})
    assert npl.predict(table, x="step", y="value", horizon=7).value_std.between(0.85, 1.1).all()


def test_a_rate_of_failures_in_digits_and_in_words():
    parts = cracked_parts()
    found = npl.predict(parts, x="batch", y="cracked", grid=40)
    assert found.cracked_mean.mean() == approx(0.15, abs=0.03) and found.cracked_mean.between(0, 1).all()
    assert (found.cracked_lower == 0).all() and found.cracked_upper.isin([0, 1]).all()
    words = saved(parts.assign(cracked=np.where(parts.cracked, "yes", "no")))
    pd.testing.assert_frame_equal(npl.predict(words, x="batch", y="cracked", grid=40), found)


def test_a_cluster_at_the_edge():
    conc = np.r_[rng().uniform(0, 0.01, 8), np.logspace(0, 3, 16)]
    found = at(pd.DataFrame({"conc": conc, "signal": 100 / (1 + conc / 19) + noise(24, 2)}), "signal", conc=[0, 0.005])
    assert found.signal_mean.tolist() == approx([100, 100], abs=5) and (found.signal_std < 6).all()


@pytest.mark.parametrize("width", [1e-6, 1e-4, 1e-2])
def test_near_blanks_on_other_curves_have_a_std_near_the_noise(width):
    stds = []
    for draw in map(rng, range(8)):
        conc = np.r_[draw.uniform(0, width, 8), np.logspace(0, 3, 16)]
        signal = 100 / (1 + conc / 10 ** draw.uniform(0.5, 2)) + draw.normal(0, 2, 24)
        stds.append(at(pd.DataFrame({"conc": conc, "signal": signal}), "signal", conc=[0, 0.1]).signal_std)
    at_zero, in_the_gap = np.transpose(stds)
    assert at_zero.max() < 3.5 and np.median(in_the_gap) < 3


def test_an_input_that_acts_over_six_decades_keeps_its_logarithm():
    rate, new = np.logspace(-6, 0, 30), np.logspace(-5.9, -4, 9)
    found = at(pd.DataFrame({"rate": rate, "loss": np.sin(np.log(rate)) + noise(30, 0.03)}), "loss", rate=new)
    assert rmse(found.loss_mean, np.sin(np.log(new))) < 0.1


def test_heteroscedastic_noise():
    x = rng(1).uniform(0, 10, 200)
    found = at(pd.DataFrame({"x": x, "y": np.sin(x) + (0.05 + 0.1 * x) * noise(200)}), "y", x=[0.5, 2, 5, 9.5])
    assert (found.y_std / (0.05 + 0.1 * found.x)).between(1 / 1.5, 1.5).all()


@pytest.mark.slow
def test_intervals_widen_as_a_random_walk_does():
    walks = 100 + noise((10, 250)).cumsum(axis=1)
    table = pd.DataFrame({"unit": np.arange(10).repeat(250), "step": np.tile(range(250), 10), "value": walks.ravel()})
    found = npl.predict(table, task="unit", x="step", y="value", horizon=60)
    last, std = walks[found.unit, -1], (found.step - 249) ** 0.5
    inside = ndtr((found.value_upper - last) / std) - ndtr((found.value_lower - last) / std)
    assert inside.groupby(found.step).mean().between(0.86, 0.95).all()


@pytest.mark.slow
def test_rain():
    table = pd.DataFrame({"date": dates(364), "precip": (rng().gamma(0.7, 0.5, 364) * (rng(1).random(364) < 0.33))})
    found = npl.predict(table.round({"precip": 2}), x="date", y="precip", grid=364)
    assert found.precip_mean.mean() == approx(table.precip.mean(), rel=0.2) and found.precip_lower.min() == 0


@pytest.mark.slow
def test_a_rare_label_among_many_rows():
    site, x = np.where(np.arange(20_000) % 3, "bb", "a").astype(object), rng(1).uniform(0, 10, 20_000).round(1)
    site[rng().choice(20_000, 6, replace=False)] = "rare"
    table = pd.DataFrame(
        {"site": site, "x": x, "y": x + 10 * (site == "bb") + 20 * (site == "rare") + noise(20_000, 0.5)}
    )
    assert at(table, "y", site=["a", "bb", "rare"], x=5).y_mean.tolist() == approx([5, 15, 25], abs=1)


@pytest.mark.slow
def test_gaps_in_a_long_series_are_filled_better_than_by_a_line():
    hour = np.arange(8700)
    weather = np.convolve(noise(8747), np.hanning(48) / 2, "valid") + 5 * np.sin(2 * np.pi * hour / 24)
    table = pd.DataFrame(
        {"time": dates(8700, "h"), "temp": 55 - 20 * np.cos(hour / 1395) + weather + noise(8700, 0.5, 1)}
    )
    hidden = table.iloc[4000:4400:10]
    found, kept = at(table.drop(hidden.index), "temp", time=hidden.time), table.temp.drop(hidden.index)
    assert rmse(found.temp_mean, hidden.temp) <= rmse(np.interp(hidden.index, kept.index, kept), hidden.temp)


@pytest.mark.filterwarnings("ignore::np_lightning.errors.OutsideTraining")
@pytest.mark.parametrize("row", [0, 5, 11])
def test_one_event_in_a_dozen_rows_keeps_a_rate_that_so_few_rows_allow(row):
    table = pd.DataFrame({"x": rng().random(12), "y": 1 * (np.arange(12) == row)})
    assert npl.predict(table, x="x", y="y", grid=20).y_mean.min() >= 1 / 26

"""Fields at any angle, and checks that hold out what will be predicted."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import np_lightning as npl
from np_lightning.tabular.options import predicting
from np_lightning.tabular.slant import slant_of
from tests.cases.makers import cracked_parts, noise, rmse, rng, said

EAST_NORTH = {"x": "easting,northing", "y": "y"}


def places(count, seed=0):
    return pd.DataFrame(rng(seed).uniform(0, 100, (count, 2)), columns=["easting", "northing"])


def test_a_slanted_plume():
    table = places(360)
    truth = 5 + 80 * np.exp(-(((table.easting - table.northing) / 20) ** 2))
    found = npl.predict(table.assign(y=truth + noise(360))[:60], targets=table[60:], **EAST_NORTH)
    assert rmse(found.y_mean, truth[60:]) < 2 and "45° east of north" in said(found, "anisotropy")


def test_a_field_with_no_direction_is_seldom_turned():
    def field(seed):
        x = places(40, seed).to_numpy()
        covariance = np.exp(-np.linalg.norm(x[:, None] - x, axis=-1) / 50) + 0.05 * np.eye(40)
        return x, np.linalg.cholesky(covariance) @ noise(40, seed=100 + seed)

    assert np.mean([slant_of(*field(seed)) is not None for seed in range(20)]) <= 0.1


@pytest.mark.parametrize(
    ("x", "period", "is_found"), [("a,b", None, True), ("a,b", "none", False), ("lon,lat", None, False)]
)
def test_no_periodicity_is_sought_along_coordinates_or_against_the_users_word(x, period, is_found):
    table = (places(120) / 2).set_axis(x.split(","), axis=1)
    table["y"] = np.sin(table.iloc[:, 0]) + noise(120, 0.1)
    options = {
        "context": table,
        "x": x,
        "y": "y",
        "period": period,
        "model": "kernel",
        "device": "cpu",
        "threads": None,
    }
    with predicting(options) as predictor:
        ((_, reading),) = predictor.fit().batch.predict.state.readings
    assert (
        bool(torch.any(reading.views.periodicity.strength > 0)) == is_found
        and predictor.model.layer.aperiodic_inputs == ()
    )


@pytest.mark.slow
def test_a_check_of_clustered_cores_states_the_error_of_the_map():
    cores, wanted = places(14).iloc[np.arange(14).repeat(10)] + noise((140, 2), 0.6), places(200, 1)
    cores["y"], truth = (
        40 + 8 * np.sin(each.easting / 13) + 8 * np.cos(each.northing / 11) for each in (cores, wanted)
    )
    cores["y"] += noise(140, 0.5, 1)
    error, scores = rmse(npl.predict(cores, targets=wanted, **EAST_NORTH).y_mean, truth), npl.check(cores, **EAST_NORTH)
    assert error / 2 < scores.rmse[0] < 2 * error and "whole areas" in scores.attrs["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(("gaps", "words"), [(range(30, 50), "whole stretches"), (range(3, 80, 9), "cross-validation")])
def test_a_check_holds_out_gaps_as_long_as_the_real_ones(gaps, words):
    table = pd.DataFrame({"t": range(80), "y": pd.Series(noise(80).cumsum()).drop(gaps)}, index=range(80))
    assert words in npl.predict(table, x="t", y="y", fill=True, check=True).attrs["summary"]


@pytest.mark.slow
def test_yes_or_no_is_scored_as_a_probability():
    scores = npl.check(cracked_parts(), x="batch", y="cracked")
    entropy = -(0.15 * np.log(0.15) + 0.85 * np.log(0.85))
    assert scores.log_loss.tolist() == approx([entropy] * 3, abs=0.05) and "Brier score" in scores.attrs["summary"]

"""Estimators and conditioned models, as each release pickled them. ``write_samples.py`` says what they hold."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import np_lightning
from np_lightning.storage.checkpoints import write_checkpoint
from np_lightning.storage.restoring import checkpoint_of
from tests.helpers import FIRST_RELEASE, REPOSITORY, SECOND_RELEASE, THIRD_RELEASE

TARGETS = torch.linspace(-1.5, 1.5, 5)[None, :, None]
#: These hold text columns of pandas 3, which an earlier pandas cannot open.
NEED_PANDAS_3 = {("frame_regressor", SECOND_RELEASE), ("forecaster", THIRD_RELEASE)}


def unpickled(name, release):
    if (name, release) in NEED_PANDAS_3:
        pytest.importorskip("pandas", minversion="3")
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def answers_of(release):
    return json.loads((release / "answers.json").read_bytes())


def assert_answers(release, name, mean, std):
    expected = answers_of(release)[name]
    np.testing.assert_allclose([np.ravel(mean), np.ravel(std)], expected, rtol=1e-3, atol=1e-5, err_msg=name)


def test_a_regressor_of_arrays():
    regressor, x, mean, std = unpickled("regressor", FIRST_RELEASE)
    np.testing.assert_allclose(regressor.predict(x, return_std=True), (mean, std), rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_regressor_of_a_frame_with_categories_and_dates(release):
    targets = pd.read_csv(release / "frame_targets.csv", parse_dates=["day"])
    mean, std = unpickled("frame_regressor", release).predict(targets, return_std=True)
    # It reads its rows again with today's code, and must come at least as near the truth as it did.
    truth = (0.3 * targets.heat + 9 * (targets.solvent == "ethanol") + 4 * (targets.stirred == "yes")).to_numpy()
    former_mean, former_std = np.array(answers_of(release)["frame_regressor"])
    rounding = 1 + 1e-6  # its network works in float32
    assert np.square(mean - truth).mean() <= rounding * np.square(former_mean - truth).mean()
    assert np.square(std - 0.5).mean() <= rounding * np.square(former_std - 0.5).mean()


def test_a_regressor_with_a_season_a_limit_and_a_time_zone(monkeypatch):
    """It reads its rows again with today's code, which differs from that release's by mean reversion alone."""
    regressor, days = unpickled("forecaster", THIRD_RELEASE)
    rates = np.array([30] * 5 + [2] * 2)  # of the Poisson counts
    assert (abs(regressor.predict(days) - rates) < rates**0.5 / 2).all()
    monkeypatch.setattr("np_lightning.timeseries.stationary.MIN_ROWS", 10**9)
    regressor, days = unpickled("forecaster", THIRD_RELEASE)
    assert_answers(THIRD_RELEASE, "forecaster", *regressor.predict(days, return_std=True))


@torch.no_grad()
def test_a_botorch_model(release):
    pytest.importorskip("botorch")
    posterior = unpickled("botorch_model", release).posterior(TARGETS[0].double(), observation_noise=True)
    assert_answers(release, "botorch", posterior.mean, posterior.variance.sqrt())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_a_conditioned_model_of_each_family(release):
    conditioned = unpickled("conditioned", release)
    assert set(conditioned) == set(answers_of(release)) - {"botorch", "frame_regressor", "forecaster"}
    for name, predict in conditioned.items():
        assert_answers(release, name, predict(TARGETS).mean, predict(TARGETS).stddev)


@torch.no_grad()
def test_a_kernel_checkpoint_reads_a_new_context(release):
    x = torch.linspace(-2, 2, 30)[None, :, None]
    prediction = np_lightning.load(release / "kernel.ckpt").condition(x, (2 * x).sin())(TARGETS)
    torch.testing.assert_close(prediction.mean, (2 * TARGETS).sin(), atol=0.02, rtol=0)


@pytest.mark.slow
def test_a_retired_model_opens_by_its_stored_name_in_a_process_that_has_not_imported_it(tmp_path):
    checkpoint = checkpoint_of(np_lightning.models.GeneralISANP(width=8))
    assert checkpoint["np_lightning"]["model"]["class_path"] == "np_lightning.models.GeneralISANP"
    write_checkpoint(checkpoint, tmp_path / "general.ckpt")
    program = "import sys, np_lightning; assert np_lightning.load(sys.argv[1]).max_context == 300"
    subprocess.run([sys.executable, "-c", program, tmp_path / "general.ckpt"], check=True, cwd=REPOSITORY)

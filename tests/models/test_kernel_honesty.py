"""The shipped `kernel` weights count every row, and are honest at any size. A warning that is not expected fails."""

import numpy as np
import pytest
import torch
from pytest import approx

from benchmarks import sweep
from np_lightning.errors import OutsideTraining, collecting_warnings
from np_lightning.gp.outliers import outlier_candidates
from np_lightning.gp.repeats import row_weights
from np_lightning.models.weights import shared_model

pytestmark = pytest.mark.filterwarnings("error::np_lightning.errors.OutsideTraining")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tasks(values, count=1):
    """Rows, or rows of inputs, as [count, rows, size]."""
    return torch.tensor(np.c_[values], dtype=torch.float64).expand(count, -1, -1)


@torch.no_grad()
def predicted(x, y, xt):
    """y is [N], or [B, N] for B tasks with the same inputs."""
    y = torch.tensor(np.atleast_2d(y), dtype=torch.float64)[..., None]
    return shared_model("kernel").condition(tasks(x, len(y)), y)(tasks(xt, len(y)))


def flat(values):
    return values.flatten().numpy()


def held(prediction, truth):
    """Whether each 90% interval holds the truth: [B, M]."""
    return (
        prediction.cdf(torch.tensor(np.atleast_2d(truth), dtype=torch.float64)[..., None])[..., 0] - 0.5
    ).abs() < 0.45


@pytest.mark.parametrize("slips", [{14: 1829}, {14: -999, 16: 999}, {13: 1829, 16: 1e9}])
def test_a_slip_of_the_pen_is_named_and_acts_only_near_itself(rng, slips):
    day, wanted = np.arange(30), np.array([3, 10, 12, 15, 20, 27])
    y = 20 + 5 * np.sin(day / 4) + rng.normal(0, 0.2, 30)
    y[list(slips)] = list(slips.values())
    with collecting_warnings() as warned:
        prediction = predicted(day, y, wanted)
    assert [[place["point"] for place in places] for places in warned.values()] == [list(slips)]
    assert flat(prediction.mean) == approx(20 + 5 * np.sin(wanted / 4), abs=0.5) and prediction.stddev.max() < 0.5


@pytest.mark.slow
def test_a_slip_among_many_rows_acts_only_near_itself(rng):
    x = np.linspace(0, 6, 900)
    y = np.sin(x) + rng.normal(0, 0.2, 900)
    y[450] = 5000
    with pytest.warns(OutsideTraining, match="point 450"):
        prediction = predicted(x, y, [1, 2.9, 5])
    assert flat(prediction.mean) == approx(np.sin([1, 2.9, 5]), abs=0.1)


def test_the_one_good_run_is_believed_where_it_was_made(rng):
    x = np.r_[[[85, 7.6]], rng.uniform([20, 3], [70, 10], (23, 2))]
    with pytest.warns(OutsideTraining, match="point 0"):
        prediction = predicted(x, np.r_[67.9, rng.normal(3, 0.5, 23)], [[85, 7.6], [87, 7.5], [40, 5]])
    assert held(prediction, [67.9, 67.9, 3]).all() and (flat(prediction.mean) > [30, 30, 2]).all()
    assert prediction.mean[0, 2] < 4


def test_a_failed_run_promises_no_improvement_near_it(rng):
    x = np.r_[[[0.95, 0.9]], 0.8 * rng.random((23, 2))]
    y = np.r_[1000, 3 - x[1:].sum(axis=1) + rng.normal(0, 0.03, 23)]
    with pytest.warns(OutsideTraining, match="point 0"):
        prediction = predicted(x, y, x[0] + rng.uniform(-0.1, 0.1, (40, 2)))
    std_of_the_function = prediction.covariance(noise=False).diagonal(dim1=-2, dim2=-1).sqrt()
    assert (flat(prediction.mean) - 3 * flat(std_of_the_function) > y.min()).all()


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "marked"), [(60, 3), (120, 4), (200, 8), (1000, 40)])
def test_extremes_that_an_input_explains_are_ordinary_rows(rng, rows, marked):
    x = np.c_[rng.permutation(rows) < marked, rng.uniform(0, 10, rows)]
    prediction = predicted(x, 10 + 100 * x[:, 0] + x[:, 1] + rng.normal(0, 1, rows), [[0, 5], [1, 5]])
    assert flat(prediction.mean) == approx([15, 115], abs=2) and prediction.stddev.max() < 4


def test_a_new_level_is_within_the_forecast(rng):
    prediction = predicted(np.arange(100), np.r_[[50] * 95, [90] * 5] + rng.normal(0, 1, 100), np.arange(100, 107))
    assert held(prediction, [90] * 7).all()


def test_long_tails_and_rare_events_are_not_outlier_candidates(rng):
    tails = [rng.lognormal(0, 1.5, (200, 60)), rng.exponential(1, (200, 60)) * (rng.random((200, 60)) < 0.3)]
    y = torch.tensor(np.concatenate([*tails, rng.random((200, 60)) < 0.03, np.logspace(0, 11, 60)[None]]))
    assert outlier_candidates(y, y >= 0).any(dim=1).double().mean() < 0.01


def test_replicates_are_evidence_of_a_rate(rng):
    cracked = (rng.random((6, 120)) < 0.12).astype(float)
    prediction = predicted(np.repeat(np.arange(40), 3), cracked, np.arange(40))
    assert flat(prediction.mean.mean(dim=1)) == approx(cracked.mean(axis=1), abs=0.015)


def test_replicates_that_agree_are_evidence_too():
    prediction = predicted(np.repeat([1, 2, 3], 20), np.repeat([5, 7, 6], 20), [1, 2, 3])
    assert flat(prediction.mean) == approx([5, 7, 6], abs=0.2)


def test_pasted_rows_do_not_pass_for_no_noise(rng):
    x = rng.uniform(0, 5, 125)
    y = np.sin(x) + rng.normal(0, 0.3, (10, 125))
    assert held(predicted(np.tile(x[:25], 4), np.tile(y[:, :25], 4), x[25:]), y[:, 25:]).double().mean() > 0.8
    x, y = torch.tensor([[0.0, 0, 0, 1, 1]] * 2).double(), torch.tensor([[1.0, 1, 1, 0, 0], [1, 1, 0, 1, 1]]).double()
    assert row_weights(x[..., None], y, y >= 0).tolist() == [[3, 0, 0, 2, 0], [1] * 5]


def test_amounts_that_are_mostly_zero_keep_their_mean(rng):
    rain = rng.gamma(0.6, 0.65, 364) * (rng.random(364) < 0.3)
    assert predicted(np.arange(364), rain, np.arange(364)).mean.mean().item() == approx(rain.mean(), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [400, 1000])
def test_plain_noise_keeps_its_size_with_many_rows(rng, rows):
    y = rng.normal(100, 1, rows)
    assert flat(predicted(np.arange(rows), y, rows + np.arange(7)).stddev) == approx(y.std(), rel=0.08)


@pytest.mark.slow
def test_the_std_follows_noise_that_varies(rng):
    x = rng.uniform(0, 10, 200)
    stds = predicted(x, np.sin(x) + rng.normal(0, 0.05 + 0.1 * x, (7, 200)), [0.5, 2, 5, 9.5]).stddev[..., 0]
    quietest, *others = flat(stds.median(dim=0).values) / [0.1, 0.25, 0.55, 1.0]
    assert others == approx([1] * 3, abs=0.3) and 1 < quietest < 2  # the card names this limit


def test_a_cluster_at_an_inputs_edge_is_not_magnified(rng):
    x = np.r_[rng.uniform(0.001, 0.01, 8), np.logspace(0, 3, 16)]
    prediction = predicted(x, 100 / (1 + x / 20) + rng.normal(0, 3, 24), [0, 0.005])
    assert flat(prediction.mean) == approx(100, abs=5) and prediction.stddev.max() < 6


def test_each_task_of_a_batch_chooses_its_own_warp(rng):
    x = np.r_[rng.uniform(0, 1e-5, 8), np.logspace(0, 3, 16)]
    curves = np.stack([100 / (1 + x / 20), -5 * np.log(x), 100 / (1 + x / 0.5)]) + rng.normal(0, 1, (3, 24))
    ((_, reading),) = shared_model("kernel").condition(tasks(x, 3), torch.tensor(curves)[..., None]).state.readings
    assert len(reading.views.x_warp.offset[:, -1].unique()) == 3
    for together, curve in zip(predicted(x, curves, [0, 0.1, 5]).stddev, curves, strict=True):
        assert flat(together) == approx(flat(predicted(x, curve, [0, 0.1, 5]).stddev), rel=1e-4)


@pytest.mark.slow
def test_a_random_walks_interval_grows_as_the_root_of_the_steps(rng):
    prediction = predicted(np.arange(250), rng.normal(size=(6, 250)).cumsum(axis=1), [250, 309])
    widths = (prediction.icdf(0.95) - prediction.icdf(0.05))[..., 0].quantile(0.5, dim=0)
    assert flat(widths) == approx(2 * 1.645 * np.sqrt([1, 60]), rel=0.2)


@pytest.mark.slow
def test_a_rare_label_is_not_lost_among_many_rows(rng):
    x = np.c_[np.arange(8000) < 4, rng.uniform(0, 10, 8000)]
    prediction = predicted(x, 10 * x[:, 0] + x[:, 1] + rng.normal(0, 0.5, 8000), [[0, 5], [1, 5]])
    assert flat(prediction.mean) == approx([5, 15], abs=1)


@pytest.mark.slow
def test_gaps_in_a_long_series_are_filled_better_than_by_straight_lines(rng):
    hours, is_gap = np.arange(4000), np.isin(np.arange(4000), rng.choice(4000, 200))
    weather = np.convolve(rng.normal(size=4029), np.hanning(30), "valid")
    y = 20 * np.sin(hours / 700) + weather + rng.normal(0, 0.3, 4000)
    prediction = predicted(hours[~is_gap], y[~is_gap], hours[is_gap])
    lines = np.interp(hours[is_gap], hours[~is_gap], y[~is_gap])
    assert np.square(flat(prediction.mean) - y[is_gap]).mean() < np.square(lines - y[is_gap]).mean()
    assert 0.84 < held(prediction, y[is_gap]).double().mean() < 0.96


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["heavy tails", "uneven noise", "skewed", "rare events", "amounts or zero"])
def test_a_quick_part_of_the_sweep(family):
    *figures, failures = sweep.cell(family, 100, range(5))
    assert not failures, figures

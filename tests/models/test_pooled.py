import numpy as np
import pandas as pd
import pytest
import torch

from np_lightning.batch import Batch, Survey
from np_lightning.data import TableDataModule
from np_lightning.errors import UsageError
from np_lightning.metrics import TaskScores
from np_lightning.models import PooledNP
from np_lightning.optim.recipe import Recipe
from np_lightning.testing import CHECKS

STEPS = 60


def trained(table, x, y):
    table.to_csv("table.csv", index=False)
    data = TableDataModule("table.csv", "task", x, y, batch_size=16, new_places=False)
    data.setup()
    torch.manual_seed(0)
    model = PooledNP(data.dim_x, data.dim_y, max_inputs=30)
    model.adapt(data.survey())
    optimizer, schedule = Recipe(lr=0.1, schedule="linear").build(model, STEPS)
    for step in range(STEPS):
        optimizer.zero_grad()
        model.loss(data.batch("train", step)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    model.units = data.units
    return model.eval().requires_grad_(False), data


def scores_of(model, data):
    scores = TaskScores()
    for batch in (data.batch("test", index) for index in range(8)):
        scores.update(model(batch), batch, data.units)
    return scores.compute()


@pytest.mark.slow
def test_it_learns_each_stations_offset_and_knows_that_a_new_place_has_one():
    """Each day is flat, and the stations differ from it by fixed offsets of std 3 and by noise of std 0.5."""
    rng = np.random.default_rng(0)
    stations = pd.DataFrame({"lon": rng.uniform(-90, -80, 20), "lat": rng.uniform(30, 40, 20)})
    stations["offset"] = rng.normal(0, 3, 20)
    table = stations.merge(pd.DataFrame({"task": range(100), "level": rng.normal(50, 10, 100)}), how="cross")
    table["y"] = table.level + table.offset + rng.normal(0, 0.5, len(table))
    model, data = trained(table, "lon,lat", "y")
    scores = scores_of(model, data)
    assert scores["rmse"] < 0.9 and 0.83 < scores["coverage_90"] < 0.97

    x = torch.tensor(stations[["lon", "lat"]].to_numpy())[None]
    y = 50 + torch.tensor(stations.offset.to_numpy()).view(1, -1, 1)
    predict, targets = model.condition(x[:, 3:], y[:, 3:]), torch.cat([x[:, :3], x[:, :3] + 0.7], dim=1)
    prediction = predict(targets)
    assert (prediction.mean[:, :3] - y[:, :3]).abs().max() < 0.7
    assert prediction.stddev[:, :3].max() < 1 < 1.5 < prediction.stddev[:, 3:].min()
    torch.testing.assert_close(predict(targets.float()).mean, prediction.mean, atol=1e-3, rtol=0)

    # Going on to another table, which lacks a station, moves no station's terms to another.
    before = predict(x[:, 1:3]).mean
    survey = data.survey()
    is_kept = (survey.recurring != model.units.standard_x(x[0, 0]).float()).any(dim=1)
    model.adapt(survey._replace(recurring=survey.recurring[is_kept]))
    assert int(model.known.count) == 19
    torch.testing.assert_close(model.condition(x[:, 3:], y[:, 3:])(x[:, 1:3]).mean, before)


@pytest.mark.slow
def test_it_learns_the_mean_curve_where_no_input_recurs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"task": np.repeat(range(100), 4), "x": rng.uniform(0, 6, 400)})
    table["y"] = 5 * np.sin(2 * table.x) + np.repeat(rng.normal(0, 5, 100), 4) + rng.normal(0, 0.3, 400)
    model, data = trained(table, "x", "y")
    assert not model.known.count and scores_of(model, data)["rmse"] < 1  # three points alone leave about 4


def with_known_inputs(x):
    model = PooledNP(2, 2, max_inputs=30).eval()
    model.adapt(Survey(x, x, torch.tensor([0.5, 1.0]), len(x), 100))
    torch.nn.init.normal_(model.own_terms)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_it_keeps_the_contract_at_known_inputs_among_new_ones(check):
    torch.manual_seed(0)
    x = torch.rand(1, 12, 2).expand(3, -1, -1)
    check(with_known_inputs(x[0, 2:10]), Batch.split(x, torch.rand(3, 12, 2), 7))


@torch.no_grad()
def test_its_covariance_is_valid_across_known_and_new_places_and_agrees_in_blocks():
    torch.manual_seed(0)
    x = torch.rand(2, 10, 2)
    prediction = with_known_inputs(x[0, :7]).condition(x[:, :4], x[:, :4])(x[:, 4:])
    covariance = prediction.covariance()
    torch.testing.assert_close(covariance.diagonal(dim1=-2, dim2=-1).float(), prediction.variance.mT)
    assert torch.linalg.eigvalsh(prediction.covariance(noise=False)).min() > 0 and covariance[0, :, 0, -1].all()
    torch.testing.assert_close(prediction.covariance(block=3)[:, :, 1], covariance[..., 3:, 3:])


@torch.no_grad()
def test_a_gap_in_one_output_leaves_the_other_and_counts_as_no_point():
    torch.manual_seed(0)
    x, y = torch.rand(2, 1, 8, 2)
    model, with_gap = with_known_inputs(x[0]), y.clone()
    with_gap[0, 0, 1] = torch.nan
    mean = model.condition(x, with_gap)(x).mean
    torch.testing.assert_close(mean[..., 0], model.condition(x, y)(x).mean[..., 0])
    torch.testing.assert_close(mean[..., 1], model.condition(x[:, 1:], y[:, 1:])(x).mean[..., 1])


def test_long_tasks_have_the_same_loss_in_groups_as_one_by_one():
    torch.manual_seed(0)
    model = PooledNP(max_inputs=150).eval()
    tasks = [(*torch.rand(2, size, 1), *torch.rand(2, 160 - size, 1)) for size in (150, 3, 70, 20, 9)]
    each = [model.loss(Batch(*(part[None] for part in task))) for task in tasks]
    torch.testing.assert_close(model.loss(Batch.pad(tasks)), torch.stack(each).mean())


def test_a_context_past_the_limit_or_in_other_units_is_refused():
    with pytest.raises(UsageError, match="their units"):
        PooledNP().condition(1e12 * torch.linspace(1, 2, 30).view(1, 30, 1), torch.rand(1, 30, 1))
    with pytest.raises(UsageError, match="4,001 points.*LocalISANP"):
        PooledNP().condition(torch.rand(1, 4001, 1), torch.rand(1, 4001, 1))

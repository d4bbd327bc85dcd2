"""NaN among the outputs, and padding under a distribution that knows of none."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import distributions as D
from torchmetrics import MeanSquaredError, MeanSquaredLogError, R2Score

import np_lightning
from np_lightning import models
from np_lightning.batch import Batch
from np_lightning.data import TaskDataModule
from np_lightning.distributions import IndependentNormal, JointNormal
from np_lightning.distributions.marginals import as_prediction
from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.evaluation.diagnostics import Diagnostics
from np_lightning.loops.data_units import agree_with_data
from np_lightning.metrics import TaskScores, UserMetrics
from np_lightning.records.fingerprint import fingerprint
from np_lightning.settings.components import model_of
from np_lightning.storage.training_limits import TrainingLimits
from np_lightning.storage.units import Units
from np_lightning.testing import check_model
from tests.helpers import small

pytestmark = pytest.mark.filterwarnings("ignore")
BRIEF = {"trainer.max_steps": 2, "trainer.accelerator": "cpu", "eval_batches": 1, "threads": 1}


def test_a_joint_gaussian_scores_the_marginal_of_what_is_observed():
    factor = torch.rand(1, 6, 6, dtype=torch.float64).add(0.3).tril().requires_grad_()
    loc, y = torch.rand(2, 1, 3, 2, dtype=torch.float64)
    y[0, 0, 1] = y[0, 1, 0] = torch.nan
    seen = ~y.isnan().flatten()
    marginal = D.MultivariateNormal(loc.flatten()[seen], (factor @ factor.mT)[0][seen][:, seen])
    found, expected = JointNormal(loc, factor).log_prob(y)[0], marginal.log_prob(y.flatten()[seen])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, factor)[0].tril() for each in (found, expected)))


def test_scores_count_only_observed_values_in_their_own_units():
    y = torch.tensor([[[1.0, torch.nan], [1.0, 1.0]], [[torch.nan] * 2] * 2])
    scores = TaskScores()
    scores.update(IndependentNormal(torch.zeros(2, 2, 2), torch.ones(2, 2, 2)), Batch(y, y, y, y), units_of([2.0, 5.0]))
    found, stds = scores.compute(), torch.tensor([2.0, 2.0, 5.0])
    assert found["tasks"] == len(scores.latest) == 1
    assert found["log_likelihood"].item() == pytest.approx(D.Normal(0, stds).log_prob(stds).sum().item() / 1.5)
    assert found["rmse"] == pytest.approx(11**0.5) and (found["coverage_50"], found["coverage_90"]) == (0, 1)


def test_a_users_metric_scores_every_value_where_outputs_are_observed_at_different_inputs():
    mean, y = torch.randn(2, 1, 10, 2)
    y[:, :4, 0] = y[:, 4:, 1] = torch.nan
    given = {"rmse": MeanSquaredError(squared=False), "mse": MeanSquaredError(num_outputs=2), "r2": R2Score()}
    metrics = UserMetrics(given, y.device, dim_y=2)
    for part in (slice(0, 3), slice(3, 10)):
        metrics.update(IndependentNormal(mean[:, part], mean[:, part].exp()), Batch(*[y[:, part]] * 4))
    squares, variances = (mean - y)[0].square(), np.nanvar(y[0].numpy(), axis=0)
    expected = {"rmse": squares.nanmean().sqrt().item()}
    for output, mse in enumerate(squares.nanmean(dim=0).tolist()):
        expected |= {f"mse_{output}": mse, f"r2_{output}": 1 - mse / variances[output]}
    assert metrics.compute() == pytest.approx(expected, rel=1e-4)


def test_a_users_metric_that_is_not_finite_is_left_out_with_a_warning():
    y = torch.full((1, 3, 1), -2.0)
    metrics = UserMetrics({"log": MeanSquaredLogError(), "mse": MeanSquaredError()}, y.device, dim_y=1)
    metrics.update(IndependentNormal(y + 1, y.exp()), Batch(y, y, y, y))
    with pytest.warns(UserWarning, match="left out: log"):
        assert metrics.compute() == {"mse": 1}


def test_data_gets_its_own_units_back_for_a_model_of_real_numbers():
    data = GappyCounts()
    data.units = units_of([5.0])
    for likelihood, scale in [("hurdle", 1), ("hurdle", 1), ("student_t", 5)]:
        model = models.CNP(width=8, likelihood=likelihood)
        agree_with_data(model, data, training=True)
        assert model.units == data.units == units_of([scale])


def units_of(scales):
    return Units([0.0], [1.0], [0.0] * len(scales), scales)


@pytest.mark.parametrize("cls", [models.TNPD, models.TNPND, models.TNPA, models.LBANP, models.ANP, models.BNP])
def test_a_point_with_nothing_observed_is_as_if_absent_and_a_gap_is_no_zero(cls):
    model, (x, y) = small(cls, dim_x=2, dim_y=2, accepts_missing=True).double(), torch.rand(2, 2, 5, 2).double()

    def mean(xc, yc):
        torch.manual_seed(0)
        return model.condition(xc, yc)(x).mean

    y[:, 0] = y[:, 1, 0] = torch.nan
    torch.testing.assert_close(mean(x, y), mean(x[:, 1:], y[:, 1:]))
    assert not torch.allclose(mean(x[:, 1:], y[:, 1:]), mean(x[:, 1:], y[:, 1:].nan_to_num()), atol=1e-9, rtol=0)
    y[1] = torch.nan  # a task with nothing at all
    model.loss(Batch(x, y, x, y, yt_mean=y.nan_to_num(), yt_std=x)).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


class Plain(models.NeuralProcess):
    FAMILIES = {
        "poisson": lambda raw: D.Poisson(raw.exp()),
        "bernoulli": lambda raw: D.Bernoulli(logits=raw),
        "student_t": lambda raw: D.StudentT(4.0, raw),
        "log_normal": lambda raw: D.LogNormal(raw, 1.0),
    }

    def __init__(self, dim_x=1, dim_y=1, family="poisson"):
        super().__init__(dim_x, dim_y)
        self.gain, self.family = torch.nn.Parameter(torch.tensor(0.5)), family

    def encode(self, xc, yc, mask):
        return None

    def decode(self, state, xt, mask):
        return D.Independent(self.FAMILIES[self.family](self.gain * xt), 2)


@pytest.mark.parametrize("family", Plain.FAMILIES)
def test_a_plain_torch_distribution_keeps_the_contract_and_its_padding_is_not_scored(family):
    model, ones = Plain(family=family), torch.ones(3, 1)
    check_model(model)
    padded = Batch.pad([(ones, ones, ones[:count], ones[:count]) for count in (1, 3)])
    torch.testing.assert_close(model.loss(padded), model.loss(Batch(*[ones[None]] * 4)))


def test_a_joint_torch_distribution_refuses_padding():
    whole = D.TransformedDistribution(D.Normal(torch.zeros(1, 2, 1), 1), D.AffineTransform(0, 2, event_dim=2))
    with pytest.raises(UsageError, match="TransformedDistribution, which cannot leave padding"):
        as_prediction(whole, torch.tensor([[True, False]])).log_prob(torch.zeros(1, 2, 1))


class GappyCounts(TaskDataModule):
    dim_x = dim_y = 1
    has_gaps = True

    def num_batches(self, stream):
        return 1

    @classmethod
    def training_limits(cls, arguments):
        return TrainingLimits(x=2)

    def origins(self, stream, index):
        return [7, 8, 9, 10]

    def make_batch(self, stream, index, rng):
        x, y = rng.uniform(-2, 2, (4, 9, 1)), rng.poisson(3, (4, 9, 1)).astype(float)
        y[:, ::3] = y[1, 4:] = np.nan  # one task has no target
        return Batch.split(torch.from_numpy(x), torch.from_numpy(y), 4)


@pytest.mark.slow
def test_a_task_of_counts_with_gaps_sets_its_model_up():
    task = {"model": {"likelihood": "negative_binomial"}}
    run = np_lightning.fit([task, "models/cnp.yaml"], BRIEF | {"model.width": 8}, data=GappyCounts())
    model, scores = np_lightning.load(run.folder), run.record["scores"]["test"]
    assert model.accepts_missing and str(model.output_likelihood) == "negative_binomial"
    assert scores["tasks"] == 3 and np.isfinite(scores["log_likelihood"]) and not run.record["is_density"]
    assert np.load(run.folder / "result.scores.npz")["test.origin"].tolist() == [7, 9, 10]
    in_a_suite = model_of({"model": {"class_path": "CNP", "init_args": task["model"] | {"width": 8}}}, GappyCounts())
    assert run.record["model"]["fingerprint"] == fingerprint(in_a_suite) is not None
    with pytest.warns(OutsideTraining, match="inputs within ±2"):  # as its checkpoint says
        model.condition(torch.full((1, 1, 1), 9.0), torch.ones(1, 1, 1))
    tests = Diagnostics(model, GappyCounts(), 1)
    assert tests.shifted(0)["model"] == pytest.approx(scores["log_likelihood"], abs=1e-5)
    assert np.isfinite([tests.joint("test")["model"], tests.calibration()["model"]["crps"]]).all()


def test_a_model_that_cannot_read_a_tasks_gaps_or_take_its_likelihood_is_named():
    with pytest.raises(UsageError, match="yc holds NaN, which this CNP cannot read.*has_gaps"):
        np_lightning.fit({}, BRIEF, model=models.CNP(width=8), data=GappyCounts())
    task = {"defaults_for": {"NeuralProcess": {"model.likelihood": "hurdle"}}, "model": "KernelNP"}
    with pytest.raises(UsageError, match="KernelNP cannot take the likelihood hurdle"):
        np_lightning.fit(task, BRIEF, data=GappyCounts())


@pytest.mark.slow
def test_a_model_accepts_partly_observed_rows_exactly_when_it_has_trained_on_some():
    rng, x, y = np.random.default_rng(0), torch.rand(1, 4, 1), torch.rand(1, 4, 2)
    table = pd.DataFrame({"shop": np.repeat(range(12), 5), "day": np.tile(range(5), 12)})
    table[["a", "b"]] = rng.normal(size=(60, 2))
    table.to_csv("whole.csv", index=False)
    table.assign(a=table.a.mask(table.index % 7 == 0)).to_csv("gappy.csv", index=False)
    columns = {"task": "shop", "x": "day", "y": "a,b"}
    small_local = {"model": {"class_path": "LocalISANP", "width": 8, "num_layers": 1}}
    whole = np_lightning.fit("tasks/table.yaml", BRIEF | small_local | {"data": columns | {"path": "whole.csv"}})
    assert not whole.model.accepts_missing and not np_lightning.load(whole.folder).accepts_missing
    y[0, 0] = torch.nan  # as if the point were absent
    torch.testing.assert_close(whole.model.condition(x, y)(x).mean, whole.model.condition(x[:, 1:], y[:, 1:])(x).mean)
    y[0, 1, 0] = torch.nan
    with pytest.raises(UsageError, match="partly observed rows"):
        whole.model.condition(x, y)
    further = BRIEF | {"init": str(whole.folder), "data": columns | {"path": "gappy.csv"}}
    gappy = np_lightning.load(np_lightning.fit("tasks/table.yaml", further, run_dir="further").folder)
    assert gappy.accepts_missing and gappy.condition(x, y)(x).mean.isfinite().all()


@pytest.mark.slow
def test_a_tables_counts_stay_counts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.repeat(range(12), 5), "day": np.tile(range(5), 12), "sold": rng.poisson(30, 60)})
    table.to_csv("sales.csv", index=False)
    settings = {"data": {"path": "sales.csv", "task": "shop", "x": "day", "y": "sold"}, "start": "aligned"}
    settings |= {"model": {"class_path": "LocalISANP", "likelihood": "negative_binomial", "width": 8, "num_layers": 1}}
    run = np_lightning.fit("table", BRIEF | settings)
    assert run.record["scores"]["test"]["baselines"] == {}  # which are densities
    x, y = torch.tensor([[[0.0], [3.0]]]), torch.tensor([[[28.0], [33.0]]])
    prediction = np_lightning.load(run.folder).condition(x, y)(x)
    for values in (prediction.sample((50,)), prediction.icdf(0.9)):
        assert torch.equal(values, values.round()) and (values >= 0).all()
    assert prediction.log_prob(y).isfinite().all()
    predicted = np_lightning.predict(table, x="day", y="sold", task="shop", grid=3, model=run.folder)
    assert (predicted.filter(regex="lower|upper") % 1 == 0).all(axis=None) and len(predicted) == 36

"""A run that has learned nothing from its context says so."""

from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer

import np_lightning
from np_lightning import models
from np_lightning.batch import Batch
from np_lightning.data import GPDataModule, TaskDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.records.task_scores import KeepTaskScores
from np_lightning.report import write_report
from np_lightning.training.scoring import score
from np_lightning.training.summary import verdict
from tests.helpers import SILENT, fit_args, record_of
from tests.made_up import rows_in

VERDICT = "Verdict: this model is no better than a prediction that ignores the context."


class Slopes(TaskDataModule):
    """y = 5 x + a level of the task's own, so that x alone says much."""

    dim_x = dim_y = 1

    def num_batches(self, stream):
        return 32

    def make_batch(self, stream, index, rng):
        x = rng.normal(size=(16, 8, 1))
        y = 5 * x + rng.normal(size=(16, 1, 1)) + 0.1 * rng.normal(size=x.shape)
        return Batch.split(torch.from_numpy(x), torch.from_numpy(y), 4)


class Known(models.NeuralProcess):
    """It knows the slope. ``joint`` draws on how the targets go together, and ``reads`` on the context."""

    calls = 0

    def __init__(self, reads: bool = False, joint: bool = False, std: float = 1.0):
        super().__init__(1, 1)
        self.reads, self.joint, self.std = reads, joint, std

    def forward(self, batch):
        self.calls += 1
        mean = 5 * batch.xt + self.reads * (batch.yc - 5 * batch.xc).mean(dim=1, keepdim=True)
        mean = mean + 0.01 * torch.randn(mean.shape)  # as a model that samples does
        prediction = IndependentNormal(mean, torch.full_like(mean, self.std))
        if self.joint:
            together = torch.distributions.MultivariateNormal(mean[..., 0], 1 + 0.01 * torch.eye(4))
            prediction.log_prob = lambda y: together.log_prob(y[..., 0])
        return prediction


def scored(model, data):
    trainer = Trainer(accelerator="cpu", callbacks=[KeepTaskScores()], **SILENT)
    return score(trainer, model, data)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("settings", "beaten_by"),
    [
        ({"reads": True, "std": 0.11}, None),
        ({"reads": True, "std": 2.0}, None),  # a poor model, but not a useless one
        ({}, "swapped"),
        ({"joint": True}, "swapped"),
        ({"reads": True, "joint": True}, None),
        ({"reads": True, "joint": True, "std": 0.01}, "marginal"),  # as a TNP-ND that has failed to start
        ({"reads": True, "std": 0.01}, "constant"),
    ],
)
def test_a_model_must_beat_one_gaussian_and_itself_with_another_context(settings, beaten_by):
    model = Known(**settings)
    record = scored(model, Slopes())
    gains = record["context_check"]["gains"]
    assert [name for name in gains if gains[name] < 0.02] == ([beaten_by] if beaten_by else [])
    assert record["context_check"]["no_better"] == verdict(record).startswith(VERDICT) == bool(beaten_by)
    constant = -np.log(2 * np.pi * np.e * 26) / 2
    if beaten_by != "constant":  # whose losses are capped
        assert gains["constant"] == pytest.approx(record["scores"]["test"]["log_likelihood"] - constant, abs=0.05)
    assert model.calls <= 32 + 4


@pytest.mark.filterwarnings("ignore")
def test_one_wild_task_does_not_condemn_a_useful_model():
    class Wild(Slopes):
        def make_batch(self, stream, index, rng):
            batch = super().make_batch(stream, index, rng)
            batch.yt[0] += 20 * (index == 5)
            return batch

    record = scored(Known(reads=True, std=0.11), Wild())
    assert record["scores"]["test"]["log_likelihood"] < -20 and not record["context_check"]["no_better"]


@pytest.mark.filterwarnings("ignore")
def test_good_weights_pass_though_they_fail_on_another_kernel():
    data = GPDataModule()
    data.max_eval_batches, data.test_splits = 2, ("periodic", "rbf")
    record = scored(np_lightning.load("isanp-gp"), data)
    assert record["scores"]["periodic"]["log_likelihood"] < -1.5 and not verdict(record)


@pytest.mark.slow
@pytest.mark.parametrize(("config", "more"), [("tnpnd_gp", []), ("np_gp", ["--test=false"])])
def test_an_untrained_run_says_so_in_its_last_line_its_record_and_its_row(cli, config, more):
    assert cli(*fit_args(config, 1, "run", *more)).splitlines()[-1].startswith(VERDICT)
    record = record_of("run", "val_result.json" if more else "result.json")
    assert record["context_check"]["no_better"]
    if not more:
        write_report([record], Path("out"), draw=False)
        assert rows_in(Path("out/table4.md"))[1][1].endswith("†¶∅")

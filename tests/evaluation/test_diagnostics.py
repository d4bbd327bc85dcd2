import math
from pathlib import Path

import pytest
import torch
from pytest import approx

import np_lightning
from np_lightning.batch import Batch
from np_lightning.data import DigitsDataModule, GPDataModule, TaskDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.evaluation.diagnostics import LEVELS, Diagnostics
from np_lightning.models import CNP, NeuralProcess
from np_lightning.records.record import find_records
from np_lightning.report import write_report
from np_lightning.runtime.seeding import stream_rng
from tests.helpers import record_of

pytestmark = pytest.mark.renders

ONE_GP = {"lengthscale": (0.4, 0.4), "signal_std": (1, 1), "noise_std": 0.1}


class Oracle(NeuralProcess):
    """The marginals of the one GP that makes all tasks."""

    def encode(self, xc, yc, mask):
        return xc, yc

    def decode(self, state, xt, mask):
        exact = GPDataModule(**ONE_GP).prior.draw("rbf", len(xt), stream_rng(0, "")).posterior(*state, xt)
        return IndependentNormal(exact.mean, exact.stddev, mask)


def test_the_exact_gp_rolled_out_scores_the_exact_gps_marginal_and_joint_scores():
    tests = Diagnostics(Oracle(), GPDataModule(**ONE_GP), 3)
    for found in (tests.shifted(10), tests.widened(2), tests.with_context(60), tests.joint("rbf")):
        assert found["model"] == approx(found["exact"], abs=1e-3) and found["tasks"] == 48
    assert tests.joint("rbf")["model"] > tests.shifted(0)["model"]
    assert tests.widened(4)["exact"] == approx(tests.widened(1)["exact"], abs=0.2)


def test_crps_and_calibration_of_a_known_gaussian():
    data = GPDataModule(**ONE_GP)
    found, expected = Diagnostics(Oracle(), data, 20).calibration()["model"], []
    for index in range(20):
        exact = data.exact_prediction("rbf", index)
        z = (data.batch("rbf", index).yt - exact.mean) / exact.stddev
        closed_form = (
            z * (2 * torch.special.ndtr(z) - 1) + (2 / math.pi) ** 0.5 * (-z.square() / 2).exp() - math.pi**-0.5
        )
        expected.append((exact.stddev * closed_form).mean().item())
    assert found["crps"] == approx(sum(expected) / 20, rel=0.005) and found["below"] == approx(LEVELS, abs=0.04)


def test_images_have_larger_contexts_but_no_wider_range_and_no_exact_answer():
    data = DigitsDataModule()
    data.setup()
    tests = Diagnostics(CNP(dim_x=2, width=8), data, 1)
    assert tests.widened(1) is tests.with_context(1000) is None and set(tests.with_context(10)) == {"model", "tasks"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_command_shows_who_survives_a_shift_and_gives_joint_scores(cli, refusal):
    sizes = ["--batches=2", "--shifts", 0, 50, "--widths", 1, 3, "--context_sizes=5", "--report=false"]
    for name in ("gp-1d", "gp-1d-lattice"):
        cli("diagnose", "--model", name, "--out", f"all/{name}", *sizes)
    fixed, moving = (
        record_of(f"all/{name}", "diagnose.json")["results"]["shift"] for name in ("gp-1d", "gp-1d-lattice")
    )
    assert (
        moving["50"]["model"] == approx(moving["0"]["model"], abs=0.005)
        and fixed["50"]["model"] < 0 < fixed["0"]["model"]
    )
    assert "--overwrite" in refusal("diagnose", "--model=gp-1d", "--out=all/gp-1d")

    cli("report", "all", "--out=report")
    joint = Path("report/diagnose_gp_joint.md").read_text(encoding="utf-8")
    assert "LatticeISANP, autoregressive, 32 tasks" in joint and "Exact GP, 32 tasks" in joint
    for part in ("shift", "width", "context", "calibration", "joint"):
        assert Path(f"report/diagnose_gp_{part}.csv").exists() and Path(f"report/diagnose_gp_{part}.png").exists()


class Classes(TaskDataModule):
    dim_x = dim_y = 1

    def num_batches(self, stream):
        return 1

    def make_batch(self, stream, index, rng):
        x = torch.from_numpy(rng.uniform(0, 3, (4, 9, 1)))
        return Batch.split(x, x.floor(), 6)


@pytest.mark.slow
def test_classes_are_diagnosed_without_quantiles_and_not_compared_with_a_density(cli, refusal):
    brief = {"trainer.max_steps": 1, "trainer.accelerator": "cpu", "model.width": 8}
    classes, density = (
        np_lightning.fit("models/cnp.yaml", brief | {"model.likelihood": each, "name": each[:3]}, data=Classes()).folder
        for each in ("categorical(3)", "gaussian")
    )
    cli("diagnose", "--model", classes, "--out", classes / "diagnosis", "--shifts", 0, 1, "--report=false")
    (found,) = [record["results"] for record in find_records(classes) if record["kind"] == "diagnose"]
    assert found["calibration"] == {} and found["shift"]["0"]["model"] == approx(-math.log(3), abs=0.3)
    report = write_report(find_records(classes), Path("out"), draw=False)
    assert [table.name.rpartition("_")[2] for table in report.tables if "diagnose" in table.name] == ["shift", "joint"]
    assert "the other probabilities" in refusal("compare", classes, density)

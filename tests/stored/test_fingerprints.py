"""What the models compute, and what the shipped weights score.

``56c9153/fingerprints.json`` holds the ``fingerprint`` of each case under the code of 56c9153, where the
paper's 14 models agree with the authors' code within 3e-15. A change to one of these numbers is a change of model.
"""

import json
import random

import pytest
import torch
from lightning.pytorch import Trainer

import np_lightning
from np_lightning import models
from np_lightning.data import GPDataModule, WheelHistoryDataModule
from np_lightning.records.fingerprint import fingerprint, same_function
from np_lightning.records.record import read_record
from tests.helpers import FIRST_RELEASE, REPOSITORY, SILENT

FROZEN = json.loads((FIRST_RELEASE / "fingerprints.json").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "arguments", "expected"), FROZEN, ids=[f"{n}-{a['dim_y']}" for n, a, _ in FROZEN])
def test_a_model_computes_what_it_did(name, arguments, expected):
    assert fingerprint(getattr(models, name)(**arguments)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "record"),
    [("gp-1d-lattice", "lattice_isanp_gp"), ("gp-1d-stream", "stream_isanp_gp"), ("kernel", "kernel")]
    + [("gp-1d-joint", "local_isanp_gp_joint")],
)
def test_later_weights_compute_what_they_did_in_training(name, record):
    recorded = read_record(REPOSITORY / f"results/long/{record}.json")["model"]["fingerprint"]
    assert fingerprint(np_lightning.load(name)) == pytest.approx(recorded, rel=1e-7)


def test_every_paper_model_is_frozen_on_one_output_and_on_several():
    frozen = {(name, arguments["dim_y"] > 1) for name, arguments, _ in FROZEN}
    assert len({name for name, several in frozen if several} & {name for name, several in frozen if not several}) >= 14


def test_a_fingerprint_sees_a_small_change_and_neither_weights_nor_the_generator():
    class Nudged(models.ISANP):
        def encode(self, xc, yc, mask):
            return super().encode(xc, 1.0001 * yc, mask)

    class Same(models.ISANP):
        pass

    first, nudged, same = (cls(width=16, num_layers=2) for cls in (models.ISANP, Nudged, Same))
    state, weights = torch.get_rng_state(), same.latents.clone()
    assert fingerprint(same) == fingerprint(first) and not same_function(fingerprint(nudged), fingerprint(first))
    assert torch.equal(torch.get_rng_state(), state) and torch.equal(same.latents, weights)


def test_a_model_that_does_not_repeat_has_no_fingerprint():
    class Noisy(models.CNP):
        def encode(self, xc, yc, mask):
            return super().encode(xc, yc + random.random(), mask)

    assert fingerprint(Noisy(width=8)) is None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "data", "record"),
    [
        ("isanp-gp", GPDataModule(), "isanp_gp"),
        ("gp-1d", GPDataModule(), "local_isanp_gp"),
        ("wheel", WheelHistoryDataModule(), "local_isanp_wheel"),
    ],
)
def test_shipped_weights_score_what_they_did(name, data, record):
    model, data.max_eval_batches = np_lightning.load(name), 3
    Trainer(accelerator="cpu", **SILENT).test(model, data, verbose=False)
    expected = json.loads((FIRST_RELEASE / "shipped_scores.json").read_bytes())[name]
    assert {split: each["log_likelihood"] for split, each in model.scores.items()} == pytest.approx(expected, abs=2e-3)
    recorded = read_record(REPOSITORY / f"results/long/{record}.json")["model"]
    assert recorded["parameters"] == sum(weight.numel() for weight in model.parameters())

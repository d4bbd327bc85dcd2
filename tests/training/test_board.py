"""What a run's TensorBoard says of whether it is learning."""

from pathlib import Path

import numpy as np
import pytest
import torch

import np_lightning
from np_lightning import models
from np_lightning.data import EMNISTDataModule, GPDataModule
from np_lightning.records.published import published_level
from np_lightning.training.learning_signs import LEAD, by_context_size
from tests.helpers import board_of, small

pytestmark = pytest.mark.slow

QUICK = {"trainer.accelerator": "cpu", "eval_batches": 4, "test": False, "threads": 1}


def points(folder, tag):
    return [(event.step, event.value) for event in board_of(folder).Scalars(tag)]


def test_groups_of_context_sizes_lie_between_their_quartiles():
    sizes = np.array([3, 3, 9, 10, 40, 50, 99, 100.0])
    found = by_context_size(sizes, -sizes)
    assert [tag.partition("/")[2] for tag in found] == ["003_to_003", "009_to_010", "040_to_050", "099_to_100"]
    assert list(found.values()) == [-3, -9.5, -45, -99.5] and by_context_size(sizes[:2], sizes[:2]) == {}


class Deaf(models.CNP):
    def encode(self, xc, yc, mask):
        return super().encode(0 * xc, 0 * yc, mask)


def test_only_a_model_that_reads_its_context_leads_a_swapped_one():
    leads = {}
    for name, model in {"deaf": Deaf(width=8), "trained": np_lightning.load("gp-1d")}.items():
        settings = QUICK | {"trainer.max_steps": 1, "recipe.lr": 1e-9}
        np_lightning.fit({}, settings, model=model, data=GPDataModule(), run_dir=name)
        leads[name] = points(name, LEAD)[0][1]
    assert leads["deaf"] == pytest.approx(0, abs=1e-5) and leads["trained"] > 3
    tags = sorted(tag for tag in board_of("trained").Tags()["scalars"] if tag.startswith("score_by_context_size/"))
    by_size = [points("trained", tag)[0][1] for tag in tags]
    batches = [GPDataModule().batch("val", index) for index in range(4)]
    size = max(each.xc.shape[1] for each in batches)
    largest = [model(b).log_prob(b.yt).mean().item() / b.yt.shape[1] for b in batches if b.xc.shape[1] == size]
    assert tags[-1].endswith(f"/{size}_to_{size}") and by_size[0] < by_size[-1] == pytest.approx(np.mean(largest), 1e-4)


def test_a_run_has_its_levels_its_settings_and_pictures_at_fixed_steps(monkeypatch):
    monkeypatch.setattr("np_lightning.training.board.EARLY_PICTURES", (1,))
    monkeypatch.setattr("np_lightning.training.board.PICTURE_INTERVAL", 3)
    settings = QUICK | {"trainer.max_steps": 4, "trainer.accumulate_grad_batches": 2}
    np_lightning.fit("tasks/gp", settings, model=small(models.ISANP), run_dir="run")
    board = board_of("run")
    for tag in ("predictions", "predictions/attention"):
        assert [each.step for each in board.Images(tag)] == [0, 1, 3, 4]
    assert "    model.width: 16\n" in board.Tensors("settings/text_summary")[0].tensor_proto.string_val[0].decode()
    exact = GPDataModule().baselines("val", 4)["exact_gp"]
    for name, level in {"exact_gp": exact, "published": published_level(models.ISANP(), GPDataModule())}.items():
        line = points(f"run/references/{name}", "overview/validation_score")
        assert line == [(step, pytest.approx(level)) for step in range(5)]

    again = ["--overwrite", "--trainer.max_steps=1", "--eval_batches=1", "--test=false", "--data.noise_std=0.1"]
    np_lightning.fit("tasks/gp", again, model=small(models.CNP), run_dir="run")
    assert [file.parent.name for file in Path("run/references").rglob("events*")] == ["exact_gp"]


def test_the_published_level_is_for_the_papers_task_and_model():
    class Variant(models.ISANP):
        pass

    assert published_level(small(Variant, dim_x=2), EMNISTDataModule()) == 1.39
    assert published_level(small(models.CNP), GPDataModule(val_batches=3)) == 0.26
    assert published_level(small(models.CNP), GPDataModule(kernel="periodic")) is None
    assert published_level(small(models.ISANP, num_latents=5), GPDataModule()) is None


def test_maps_that_fail_cost_a_run_only_its_maps():
    class OwnTargetsOnly(models.ISANP):
        def decode(self, state, xt, mask):
            assert xt.shape[1] != 128 or not torch.equal(xt, xt.sort(dim=1).values)
            return super().decode(state, xt, mask)

    with pytest.warns(UserWarning, match="No attention maps were drawn"):
        run = np_lightning.fit("tasks/gp", QUICK | {"trainer.max_steps": 1}, model=small(OwnTargetsOnly), run_dir="run")
    assert run.record["run"]["steps"] == 1

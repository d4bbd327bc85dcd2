import shutil
from pathlib import Path

import pytest
import torch

from tests.helpers import REPOSITORY

BASE = ["fit", "--config", "isanp_gp", "--trainer.max_steps=1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["fitt"], "Did you mean 'fit'?"),
        (["fit"], "No "),
        (["fit", "--config", "configs/isanp_emnst.yaml"], "Did you mean 'isanp_emnist'?"),
        ([*BASE, "--model", "ISNAP"], "Did you mean 'ISANP'?"),
        ([*BASE, "--model.num_latent", "4"], "Did you mean 'num_latents'?"),
        ([*BASE, "--data.batchsize", "4"], "Did you mean 'batch_size'?"),
        ([*BASE, "--trainer.max_step", "4"], "Did you mean 'trainer.max_steps'?"),
        ([*BASE, "--model.width", "30"], "must be a multiple of num_heads"),
        ([*BASE, "--model.width", "wide"], "wide"),
        ([*BASE, "--model.num_latents", "0"], "num_latents must be positive"),
        ([*BASE, "--data.max_points", "5"], "max_points must be at least 7"),
        ([*BASE, "--data.batch_size", "-1"], "batch_size must be positive"),
        ([*BASE, "--trainer.max_steps", "0"], "max_steps must be positive"),
        ([*BASE, "--trainer.val_check_interval", "0"], "val_check_interval"),
        ([*BASE, "--trainer.max_epochs", "3"], "--trainer.max_steps"),
        ([*BASE, "--recipe.lr", "0"], "lr must be positive"),
        ([*BASE, "--import", "absent.py"], "absent.py"),
        ([*BASE, "--data.lengthscale", "[" * 2000 + "]" * 2000], "32 levels deep"),
        (["fit", "--config", "isanp_digits", "--data.max_points", "200"], "8 x 8"),
    ],
)
def test_a_mistake_names_its_cause(refusal, args, expected):
    assert expected in refusal(*args)


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_not_there(refusal):
    assert "torch finds none" in refusal(*BASE, "--trainer.accelerator=gpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("include: other.yaml", "mine.yaml -> other.yaml -> mine.yaml"),
        ("include: isanp_gp.yaml\ntrainr:\n  max_steps: 3", "Did you mean 'trainer.max_steps'?"),
        ("include: isanp_gp.yaml\nmodel:\n  widht: 3", "Did you mean 'width'?"),
        ("include: isanp_gp.yaml\nmodel:\n\twidth: 3", "line 3"),
        ("include: isanp_gp.yaml\nname:\xa0mine\ncompile: false", "no-break spaces"),
        ("model: CNP\nmodel: NP", "given twice"),
        ("include: isanp_gp.yaml\nmodel: [CNP]", "model"),
        ("", "key: value"),
        ("include: isanp_gp.yaml\ntest:", "'test' has no value"),
        ("include: isanp_gp.yaml\nmodel.width:", "'model.width' has no value"),
        pytest.param("name: " + "[" * 2000 + "]" * 2000, "32 levels deep", id="brackets"),
        pytest.param("a." * 400 + "b: 1", "32 levels deep", id="dots"),
        ("name: &self [*self]", "alias inside itself"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(10)),
            "200,000 characters",
            id="aliases",
        ),
    ],
)
def test_a_mistake_in_a_file_names_its_cause(refusal, text, expected):
    Path("mine.yaml").write_text(text, encoding="utf-8")
    Path("other.yaml").write_text("include: mine.yaml")
    assert expected in refusal("fit", "--config", "mine.yaml")


def test_a_copy_of_a_packaged_recipe_is_told_where_its_neighbour_is(refusal):
    shutil.copy(REPOSITORY / "configs/recipes/fast_images.yaml", "mine.yaml")
    assert "The package has recipes/fast.yaml." in refusal("fit", "--config=cnp_digits", "--config=mine.yaml")

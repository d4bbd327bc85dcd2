import json
from pathlib import Path

import pytest
import torch

import np_lightning
from np_lightning import models
from np_lightning.data import DigitsDataModule, GPDataModule
from np_lightning.storage.pixels import unpacked
from np_lightning.training.token_drawing import draw_token_maps
from np_lightning.training.token_maps import token_maps, tokens_in_use
from tests.helpers import small

pytestmark = pytest.mark.renders


def test_tokens_are_in_use_only_if_targets_tell_them_apart():
    own = torch.eye(8).repeat(1, 3, 1)
    assert tokens_in_use(own) == pytest.approx(8) and tokens_in_use(own[:, :3]) == pytest.approx(3)
    assert tokens_in_use(torch.full((4, 24, 8), 1 / 8)) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_every_model_with_tokens_has_maps(cls):
    maps = token_maps(small(cls), GPDataModule(val_batches=1))
    assert bool(maps) == ("ISANP" in cls.__name__ or cls in (models.LBANP, models.IPNP))
    if maps:
        assert all(0.99 < count <= maps["tokens"] for count in maps["in_use"] if count is not None)
        assert unpacked(json.loads(json.dumps(maps))["picture"]["reads"][0]).shape == (maps["tokens"], 128)


def test_a_token_is_drawn_where_it_lies_in_an_image():
    model, data = small(models.LocalISANP, dim_x=2, num_latents=2, initial_scales=(0.3, 0.3)), DigitsDataModule()
    model.positions.data = torch.tensor([[-1.0, 1.0], [1.0, -1.0]])  # top right, and bottom left
    data.setup("fit")
    _, reads, read_by = draw_token_maps(token_maps(model, data)).axes
    for mosaic in (reads, read_by):
        first = mosaic.images[0].get_array()[1 : data.size + 1, 1 : data.size + 1]
        assert first[0, -1] > 0.5 and first[-1, 0] < 0.01
    data.may_be_pictured = False
    assert set(token_maps(model, data)) == {"tokens", "in_use"}


@pytest.mark.slow
def test_diagnose_draws_the_maps_and_counts_the_tokens(cli):
    printed = cli(
        "diagnose", "--model=gp-1d", "--out=out", "--batches=1", "--shifts=0", "--widths=1", "--context_sizes=3"
    )
    in_use = json.loads(Path("out/diagnose.json").read_text())["results"]["tokens"]["in_use"]
    expected = token_maps(np_lightning.load("gp-1d"), GPDataModule())["in_use"]
    assert in_use[:2] == [None, None] and in_use[2:] == pytest.approx(expected[2:], rel=1e-3)
    assert "pseudo-tokens in use" in printed and f"{in_use[-1]:.1f}" in printed
    assert "(diagnose_gp_attention.png)" in Path("out/report.md").read_text(encoding="utf-8")

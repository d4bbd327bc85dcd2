import pytest
import torch
from lightning.pytorch import Trainer

from np_lightning.data import DigitsDataModule, GPDataModule
from np_lightning.errors import UsageError
from np_lightning.models import GridConvCNP
from np_lightning.nn import pixels
from np_lightning.records.fingerprint import fingerprint
from np_lightning.testing import check_model
from tests.helpers import SILENT


@pytest.mark.slow
def test_it_keeps_the_contract():
    check_model(GridConvCNP, size=12, width=16)


def test_it_computes_what_it_did_when_photos_was_trained():
    recorded = [-2.7643896159390295, 0.23109536813824183, -140.24594558352192, 3.2100924953413514, 113.93353555914582]
    assert fingerprint(GridConvCNP()) == pytest.approx(recorded, rel=1e-7)


def test_points_give_what_the_picture_does():
    model, picture, known = GridConvCNP(size=9, width=8), torch.rand(1, 3, 9, 9), torch.rand(1, 1, 9, 9) < 0.4
    x, y = torch.cartesian_prod(*2 * [torch.linspace(-1, 1, 9)])[None], picture.flatten(2).mT
    prediction = model.condition(x, y, known.view(1, -1))(x)
    expected = model.inpaint(picture.masked_fill(~known, torch.nan), known).flatten(3).mT
    torch.testing.assert_close(torch.stack([prediction.mean, prediction.stddev], dim=1), expected)


def test_a_dim_picture_is_filled_as_a_bright_one(monkeypatch):
    monkeypatch.setattr(pixels, "MIN_CONTRAST", 0)
    model, picture = GridConvCNP(width=8).double(), torch.rand(1, 3, 20, 30, dtype=torch.float64)
    known = torch.rand(1, 1, 20, 30) < 0.3
    (mean, std), dim = model.inpaint(picture, known)[0], model.inpaint(0.1 * picture + 0.3, known)[0]
    torch.testing.assert_close(dim, torch.stack([0.1 * mean + 0.3, 0.1 * std]))


@pytest.mark.parametrize(("data", "message"), [(DigitsDataModule, "the data has 8"), (GPDataModule, "not of images")])
def test_data_off_its_grid_is_refused(data, message):
    with pytest.raises(UsageError, match=message):
        Trainer(accelerator="cpu", max_steps=1, **SILENT).fit(GridConvCNP(dim_y=1, width=8), data())

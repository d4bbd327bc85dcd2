import pytest
import torch

from np_lightning.data import WheelDataModule
from np_lightning.data.wheel import expected_rewards
from np_lightning.settings import config_files


def test_only_the_quadrants_arm_pays_beyond_delta():
    x = torch.tensor([[[0.1, 0.1], [0.6, 0.6], [0.6, -0.6], [-0.6, 0.6], [-0.6, -0.6]]])
    expected = torch.tensor([1.2, 1, 1, 1, 1]).repeat(5, 1) + torch.tensor([0.0, 49, 49, 49, 49]).diag()
    torch.testing.assert_close(expected_rewards(x, 0.5)[0], expected)


def test_hiding_replaces_half_of_the_context_and_no_target():
    clean, hidden = (WheelDataModule(hide_probability=share).batch("train", 0) for share in (0, 0.5))
    replaced = clean.yc != hidden.yc
    assert clean.yc.shape == (8, 512, 5) and torch.equal(clean.yt, hidden.yt)
    assert replaced.float().mean().item() == pytest.approx(0.5, abs=0.02)
    assert hidden.yc[replaced].std().item() == pytest.approx(1, abs=0.03)
    assert clean.yc[..., 0].std().item() == pytest.approx(0.05, rel=0.05)
    assert (clean.xc.norm(dim=-1) < 0.5).float().mean().item() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_fixed_batch_keeps_its_wheels_but_hides_afresh(fixed):
    first, second = (WheelDataModule(hide_probability=0.5, fixed_batch=fixed).batch("train", i) for i in (0, 1))
    assert torch.equal(first.xc, second.xc) == fixed
    assert not torch.equal(first.yc, second.yc)


def test_the_clean_context_is_offered_only_on_request_and_only_for_training():
    clean = WheelDataModule().batch("train", 0)
    denoising = WheelDataModule(hide_probability=0.5, denoise_context=True)
    assert torch.equal(denoising.batch("train", 0).yc_clean, clean.yc)
    assert clean.yc_clean is None and denoising.batch("val", 0).yc_clean is None


def test_the_authors_wheels_share_their_points_and_leave_the_test_alone():
    data = WheelDataModule(**config_files.load(config_files.find("recipes/authors_wheel"))["data"]["init_args"])
    batch = data.batch("train", 5)
    assert (batch.xc.shape, batch.xt.shape) == ((8, 512, 2), (8, 562, 2)) and (batch.xt == batch.xt[0]).all()
    smallest_paying = batch.xt.norm(dim=-1).where(batch.yt.amax(dim=-1) > 25, 1).amin(dim=1)
    assert smallest_paying.tolist() == pytest.approx([0.088, 0.132, 0.307, 0.49, 0.496, 0.634, 0.768, 0.896], abs=0.06)
    assert data.digest(["val", "test"]) == WheelDataModule(train_context=9).digest(["val", "test"])
    assert WheelDataModule(train_context=9).batch("train", 0).xc.shape[1] == 9

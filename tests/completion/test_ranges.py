"""Dim 16-bit pictures and rasters are filled in their own range."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import np_lightning
from np_lightning.completion.pictures import NO_DATA_TAG
from tests.completion.test_complete import RELEASED_PHOTOS

pytestmark = pytest.mark.slow

PLACE = {33550: (30.0, 30.0, 0.0), 33922: (0.0, 0.0, 0.0, 5e5, 4e6, 0.0), 34735: (1, 1, 0, 1, 3072, 0, 1, 32633)}


def field(low, high):
    smooth = gaussian_filter(np.random.default_rng(66).normal(size=(96, 96)), 4)
    return low + (high - low) * (smooth - smooth.min()) / np.ptp(smooth)


def gaps():
    unknown = np.random.default_rng(0).random((96, 96)) < 0.07
    unknown[40:43, 20:60] = True
    return unknown


def pixels_of(file):
    with Image.open(file) as image:
        return np.asarray(image)


def rmse(filled, truth):
    return np.sqrt(np.mean((filled.astype(float) - truth)[gaps()] ** 2))


@pytest.mark.parametrize(("model", "hot_pixel"), [("photos", 1023), ("photos", 65535), (RELEASED_PHOTOS, 1023)])
def test_a_dim_sixteen_bit_picture(cli, model, hot_pixel):
    truth = field(100, 1023).round().astype(np.uint16)
    camera = np.where(gaps(), 0, truth)
    if hot_pixel > truth.max():
        camera[tuple(np.argwhere(~gaps())[-1])] = hot_pixel
    Image.fromarray(camera).save("camera.png")
    Image.fromarray(gaps()).save("mask.png")
    cli("complete", "--image=camera.png", "--mask=mask.png", "--out=out.png", f"--model={model}")
    filled = pixels_of("out.png")
    assert np.array_equal(filled[~gaps()], camera[~gaps()])
    assert np.median(np.abs(filled.astype(float) - truth)[gaps()]) < 10
    assert hot_pixel > truth.max() or rmse(filled, truth) < 15


@pytest.mark.parametrize(("low", "high"), [(300, 700), (-40, -10), (0.001, 0.002), (1e9, 1e9 + 1)])
def test_a_raster_with_nan_holes_gives_one_answer_in_any_units(low, high):
    truth = field(low, high)
    done, unit = (np_lightning.complete(np.where(gaps(), np.nan, each)) for each in (truth, field(0, 1)))
    assert np.array_equal(done.mean[~gaps(), 0], truth[~gaps()]) and rmse(done.mean[..., 0], truth) < (high - low) / 100
    np.testing.assert_allclose((done.mean - low) / (high - low), unit.mean, atol=1e-4)
    np.testing.assert_allclose(done.std / (high - low), unit.std, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "missing"),
    [("f4", 300, 700, np.nan), ("f4", 0.01, 0.02, -3.4e38), ("f4", -50, 900, -9999), ("i4", -50, 900, -32768)],
)
def test_a_geotiff_keeps_its_units_and_its_place(dtype, low, high, missing):
    truth = field(low, high).astype(dtype)
    tags = PLACE if np.isnan(missing) else PLACE | {NO_DATA_TAG: str(missing)}
    Image.fromarray(np.where(gaps(), missing, truth).astype(dtype)).save("in.tif", tiffinfo=tags)
    np_lightning.complete("in.tif", out="out.tif", plot="plot.png" if np.isnan(missing) else None)
    filled = pixels_of("out.tif")
    assert np.array_equal(filled[~gaps()], truth[~gaps()]) and rmse(filled, truth) < (high - low) / 100
    with Image.open("out.tif") as written:
        assert {tag: written.tag_v2[tag] for tag in PLACE} == PLACE


def test_a_masked_array_says_what_is_unknown():
    masked = np.ma.masked_equal(np.where(gaps(), -9999, field(300, 700)), -9999)
    assert np.array_equal(np_lightning.complete(masked).mean, np_lightning.complete(masked.filled(np.nan)).mean)


def test_a_raster_with_no_negative_value_gets_none():
    assert np_lightning.complete(field(-30, 30).clip(0), keep=0.2).mean.min() == 0

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

import np_lightning
from benchmarks.completion import nearest
from np_lightning.cli import main
from np_lightning.completion import filling, pictures
from np_lightning.data import DigitsDataModule
from np_lightning.errors import UsageError
from np_lightning.models import ANP, TNPD
from np_lightning.storage.checkpoint_format import spec_of
from tests.helpers import THIRD_RELEASE, small

#: A ConvCNP, which fills a picture tile by tile.
RELEASED_PHOTOS = THIRD_RELEASE.with_name("photos_of_51e90e3.ckpt")


def scene(height=30, width=41):
    noise = np.random.default_rng(0).normal(size=(height, width, 4))
    smooth = gaussian_filter(noise[..., :1] + 0.4 * noise[..., 1:], (3, 3, 0), mode="wrap")
    return (255 * (smooth - smooth.min()) / (np.ptp(smooth) + 1e-9)).astype(np.uint8)


def a_zero():
    image = Image.new("L", (112, 112))
    ImageDraw.Draw(image).ellipse((26, 14, 86, 98), outline=255, width=14)
    return np.asarray(image.resize((28, 28), Image.Resampling.BICUBIC))


def scratch(shape):
    unknown = np.zeros(shape[:2], bool)
    unknown[5:9, 3:20] = True
    return unknown


def with_holes(levels, unknown):
    return Image.fromarray(np.dstack([levels, np.where(unknown, 0, 255).astype(np.uint8)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "levels", "most"),
    [("photos", scene(), 0.7), (RELEASED_PHOTOS, scene(), 0.7), ("emnist", a_zero()[..., None], 0.7)],
)
def test_the_shipped_weights_beat_the_nearest_pixel(model, levels, most):
    done = np_lightning.complete(levels, model, keep=0.2)
    errors, truth = (done.mean - levels / 255)[~done.known], levels / 255
    assert done.known.mean() == pytest.approx(0.2, abs=0.002)
    assert done.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert done.rmse < most * np.sqrt(np.mean((nearest(truth, done.known) - truth)[~done.known] ** 2))
    assert np.mean(np.abs(errors) < 2 * done.std[~done.known]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("model", ["photos", "emnist"])
@pytest.mark.parametrize("shape", [(1, 2), (9, 70), (41, 25)])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_size_keeps_its_size_and_its_known_pixels(model, shape, channels):
    levels = scene(*shape)[..., :channels]
    done = np_lightning.complete(levels, model, keep=0.4)
    assert done.image.size == shape[::-1]
    assert np.array_equal(np.atleast_3d(done.image)[done.known], levels[done.known])
    assert (done.std[done.known] == 0).all()
    assert np.isfinite(done.std).all() and (done.std[~done.known] > 0).all()


@pytest.mark.parametrize("model", ["photos", RELEASED_PHOTOS])
def test_a_hole_wider_than_a_tile_takes_its_surroundings_colour_and_is_least_sure_inside(model):
    levels, unknown = np.full((90, 90, 3), (200, 120, 40), np.uint8), np.zeros((90, 90), bool)
    unknown[15:75, 15:] = True
    done = np_lightning.complete(levels, model, mask=unknown)
    assert np.abs(done.mean - levels / 255).max() < 0.1
    assert done.std[45, 60].mean() > done.std[15, 60].mean()


def test_regions_leave_no_seams(monkeypatch):
    levels = scene(70, 150)
    whole = np_lightning.complete(levels, keep=0.3)
    monkeypatch.setattr(filling, "REGION", 80)
    parts = np_lightning.complete(levels, keep=0.3)
    assert 0 < np.abs(parts.mean - whole.mean).max() < 0.01


def test_dark_ink_on_paper_is_read_as_light_on_dark_is():
    light, dark = (np_lightning.complete(levels, "emnist", keep=0.2) for levels in (a_zero(), 255 - a_zero()))
    np.testing.assert_allclose(dark.mean, 1 - light.mean, atol=1e-4)


def test_every_way_to_mark_a_hole_gives_one_answer_whatever_lies_under_it(tmp_path):
    levels = scene()
    unknown = scratch(levels.shape)
    expected = np_lightning.complete(levels, mask=unknown).mean
    painted = np.where(unknown[..., None], 255, levels).astype(np.uint8)
    with_holes(painted, unknown).save(tmp_path / "holes.png")
    turned = Image.Exif()
    turned[0x0112] = 6  # as a phone saves a picture that was taken upright
    with_holes(painted, unknown).rotate(90, expand=True).save(tmp_path / "phone.png", exif=turned)
    Image.fromarray(255 * unknown.astype(np.uint8)).save(tmp_path / "mask.jpg")
    red_strokes = with_holes(np.full_like(levels, (255, 0, 0)), ~unknown)
    ways = [(tmp_path / name, None) for name in ("holes.png", "phone.png")]
    ways += [(np.where(unknown[..., None], np.nan, levels / 255), None)]
    ways += [(painted, mask) for mask in (tmp_path / "mask.jpg", red_strokes, unknown.astype(np.uint8))]
    for image, mask in ways:
        np.testing.assert_allclose(np_lightning.complete(image, mask=mask).mean, expected, atol=1e-5)


def test_sixteen_bits_a_palette_and_a_colour_profile_survive(tmp_path):
    deep = scene()[..., 0].astype(np.uint16) * 250 + 7
    Image.fromarray(deep).save(tmp_path / "deep.png", icc_profile=b"a profile")
    done = np_lightning.complete(tmp_path / "deep.png", keep=0.5, out=tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as written:
        assert np.array_equal(np.asarray(written)[done.known], deep[done.known])
        assert written.info["icc_profile"] == b"a profile"

    palette = Image.fromarray(scene()).quantize(16)
    palette.save(tmp_path / "palette.gif", transparency=3)
    assert np.array_equal(np_lightning.complete(tmp_path / "palette.gif").known, np.asarray(palette) != 3)


@pytest.mark.parametrize("way", [lambda image: image, lambda image: image.convert("RGBA"), np.asarray])
@pytest.mark.parametrize(("role", "output"), [("image", "out"), ("mask", "plot")])
def test_an_input_that_was_opened_first_is_not_replaced(way, role, output):
    Image.fromarray(scene()).save("in.png")
    with Image.open("in.png") as opened, pytest.raises(UsageError, match="would replace in.png"):
        np_lightning.complete(**{"image": scene()[::-1], "keep": 0.5, role: way(opened), output: "in.png"})


def test_an_earlier_result_is_replaced():
    first, second = (np_lightning.complete(a_zero(), "emnist", keep=keep, out="out.png") for keep in (0.2, 0.5))
    with Image.open("out.png") as written:
        assert np.array_equal(written, second.image) and not np.array_equal(written, first.image)


@pytest.mark.parametrize("cls", [TNPD, ANP])
def test_a_model_of_ones_own_reads_no_more_pixels_than_in_training(cls):
    model, sizes = small(cls, dim_x=2).eval(), []
    model.trained_on = spec_of(DigitsDataModule(max_points=20))
    model.warn_of_context = lambda xc, yc, mask: sizes.append(xc.shape[1])
    first, second = (np_lightning.complete(a_zero(), model, keep=0.5).mean for _ in range(2))
    assert sizes == [20, 20]
    assert np.array_equal(first, second)


@pytest.mark.slow
def test_the_command_writes_what_the_function_returns(tmp_path, capsys):
    holes, out, plot = (str(tmp_path / name) for name in ("holes.png", "filled.png", "plot.png"))
    with_holes(a_zero(), scratch((28, 28))).save(holes)
    main(["complete", "--model", "emnist", "--image", holes, "--out", out, "--plot", plot])
    assert "Filled in 68 of 784 pixels" in capsys.readouterr().out
    with Image.open(out) as written, Image.open(plot) as drawn:
        assert np.array_equal(written, np_lightning.complete(holes, "emnist").image)
        assert drawn.width > 2 * drawn.height


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "text.png"}, "is not an image"),
        ({"image": "cut.png"}, "Cannot read cut.png"),
        ({"image": "absent.png"}, "There is no image"),
        ({"image": "film.gif"}, "several frames"),
        ({"image": "large.png"}, "6,000 x 5,000 pixels"),
        ({"image": 255.0 * np.ones((4, 4, 3))}, "between 0 and 1"),
        ({"image": 255.0 * np.ones((4, 4))}, "only a .tif keeps"),
        ({"image": np.ones((4, 4), complex)}, "real numbers"),
        ({"image": np.full((4, 4), np.nan)}, "No pixel is known"),
        ({"keep": None}, "No pixel is unknown"),
        ({"keep": 20}, "keep must lie between"),
        ({"mask": np.ones((30, 41), bool)}, "No pixel is known"),
        ({"mask": np.zeros((30, 41), bool)}, "marks no pixel"),
        ({"mask": np.ones((3, 4), bool)}, "The mask has 4 x 3"),
        ({"mask": "scene.png"}, "looks like a picture"),
        ({"model": "gp-1d"}, "not trained on images"),
        ({"out": "scene.png"}, "would replace"),
        ({"plot": "out.png"}, "would replace"),
        ({"out": "out.csv"}, "must end in"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(scene()).save("scene.png")
    Image.fromarray(scene()).save("film.gif", save_all=True, append_images=[Image.fromarray(255 - scene())])
    (tmp_path / "text.png").write_text("x,y\n1,2\n")
    (tmp_path / "cut.png").write_bytes((tmp_path / "scene.png").read_bytes()[:400])
    if message.startswith("6,000"):
        assert pictures.MAX_PIXELS < 6000 * 5000
        Image.new("1", (6000, 5000)).save("large.png")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(UsageError, match=message):
        np_lightning.complete(**{"image": "scene.png", "keep": 0.5, "out": "out.png"} | options)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before

"""A task's picture, in the run folder, TensorBoard and the report."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

import np_lightning
from np_lightning.batch import Batch
from np_lightning.data import TableDataModule, TaskDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.drawing import as_recorded, draw_preview, image_panels, image_title
from np_lightning.errors import UsageError
from np_lightning.models import ISANP
from np_lightning.records.record import read_record
from np_lightning.report import write_report
from np_lightning.storage.pixels import unpacked
from np_lightning.storage.units import Units
from tests.fixtures.my_model import MeanPool
from tests.helpers import REPOSITORY, board_of, small

pytestmark = pytest.mark.renders

Z_90 = 1.6449


class Planes(TaskDataModule):
    """Output k is k + 1 times the last input. One task is padded, and a target is missing."""

    def __init__(self, dim_x: int = 1, dim_y: int = 1, gaps: bool = False):
        super().__init__()
        self.dim_x, self.dim_y, self.gaps = dim_x, dim_y, gaps

    def num_batches(self, stream):
        return 2

    def make_batch(self, stream, index, rng):
        x = torch.from_numpy(rng.uniform(1, 2, (2, 9, self.dim_x)))
        batch = Batch.split(x, self.truth(x), num_context=5)
        if self.gaps:
            batch.yt[:, 0] = torch.nan
        return batch._replace(context_mask=torch.arange(5) < torch.tensor([[5], [3]]))

    def truth(self, x):
        return x[..., -1:] * torch.arange(1, self.dim_y + 1)


def knowing(truth):
    """A ``condition`` that predicts the truth, with a std of 1."""

    def condition(xc, yc):
        torch.testing.assert_close(truth(xc), yc, rtol=1e-6, atol=0)
        return lambda xt: IndependentNormal(truth(xt), torch.ones_like(truth(xt)))

    return condition


def test_curves_show_each_output_without_padding_or_gaps():
    data = Planes(dim_y=2, gaps=True)
    curves = data.preview(knowing(data.truth))["examples"]
    assert [(each["context_size"], len(each["xt"]), each["axes"][1]) for each in curves] == [
        (5, 3, "y₁"),
        (3, 3, "y₂"),
        (5, 3, "y₁"),
    ]
    for x, y in [("xc", "yc"), ("xt", "yt"), ("x", "centre")]:
        assert curves[1][y] == pytest.approx(2 * np.array(curves[1][x]), abs=2e-3)
    assert curves[1]["high"] == pytest.approx(np.array(curves[1]["centre"]) + Z_90, abs=2e-3)


def test_a_curve_keeps_timestamps_and_tiny_values_in_their_own_units():
    data = Planes()
    data.units = Units([1.7e9], [60.0], [0.0], [1e-9])
    curve = json.loads(json.dumps(data.preview(knowing(lambda x: 1e-9 * (x - 1.7e9) / 60))))["examples"][0]
    assert min(curve["x"]) >= 1.7e9 + 60 and len(set(curve["x"])) == len(curve["x"])
    assert curve["centre"] == pytest.approx(1e-9 * (np.array(curve["x"]) - 1.7e9) / 60, rel=1e-3, abs=0)


def test_a_surface_has_its_second_input_upwards():
    data = Planes(dim_x=2)
    surface = data.preview(knowing(data.truth))["examples"][0]
    mean, width, *_ = draw_preview({"kind": "surfaces", "examples": [surface]}).axes
    assert mean.get_ylim() == width.get_ylim() == tuple(surface["extent"][2:]) and mean.images[0].origin == "lower"
    upwards = np.linspace(*surface["extent"][2:], 65)[1::2]  # the pixels' centres
    np.testing.assert_allclose(unpacked(surface["centre"]), np.tile(upwards[:, None], 32), atol=0.003)
    np.testing.assert_allclose(unpacked(surface["width"]), 2 * Z_90, atol=1e-3)
    assert surface["xc"][1] == pytest.approx(surface["yc"], abs=1e-3)
    assert Planes(dim_x=3).preview(None) is None


@pytest.mark.parametrize(
    ("likelihood", "meaning", "values"),
    [("categorical(3)", "likeliest class", {2}), ("bernoulli", "probability of 1", {0.5}), ("hurdle", "mean", None)],
)
def test_each_kind_of_output_is_shown_in_its_own_terms(likelihood, meaning, values):
    data, model = Planes(), small(ISANP, likelihood=likelihood).requires_grad_(False)
    data.truth = lambda x: (x > 1.5).double()
    *_, last = (module for module in model.head.modules() if isinstance(module, torch.nn.Linear))
    last.weight.zero_()
    last.bias.copy_(torch.tensor([0.0, -0.1, 0.1])[: len(last.bias)])  # the median class would be 1
    curve = data.preview(model.condition)["examples"][0]
    assert curve["meaning"] == meaning
    if values:
        assert set(curve["centre"]) == values and "low" not in curve
    else:
        assert set(curve["low"]) == {0}  # where a Gaussian's would be negative


def test_a_table_of_two_inputs_is_shown_with_its_own_names_and_units():
    rows = [f"{site},{east},{north},{3 * north}" for site in range(12) for east in (1, 2, 3) for north in (50, 60, 70)]
    Path("table.csv").write_text("\n".join(["site,east,north,heat", *rows]))
    data = TableDataModule("table.csv", task=["site"], x=["east", "north"], y=["heat"])
    data.setup("fit")
    surface = data.preview(knowing(lambda x: 3 * x[..., 1:]))["examples"][0]
    assert surface["axes"] == ["east", "north", "heat"] and set(np.round(surface["yc"], 3)) <= {150, 180, 210}


def test_a_model_that_refuses_the_grid_loses_only_its_picture():
    def condition(xc, yc):
        return lambda xt: xt.view(1, 4, 1)

    with pytest.warns(UserWarning, match="No picture was drawn.*invalid for input"):
        assert Planes().preview(condition) is None


class OwnFigure(Planes):
    def preview(self, condition):
        batch = self.batch("val", 0)
        figure, axes = pyplot.subplots(figsize=(2.3, 1.7))
        axes.plot(condition(batch.xc, batch.yc)(batch.xt).mean[0], color="tab:blue", linewidth=6)
        return figure


@pytest.mark.slow
@pytest.mark.parametrize(("data", "slug"), [(Planes(), "planes"), (OwnFigure(), "ownfigure")])
def test_a_picture_reaches_the_folder_the_board_and_the_report(monkeypatch, data, slug):
    monkeypatch.setattr("np_lightning.training.board.draw_preview", draw_preview)
    settings = {"trainer.max_steps": 1, "trainer.accelerator": "cpu"}
    run = np_lightning.fit({}, settings, model=MeanPool(data.dim_x), data=data, run_dir="run")
    board = board_of("run")
    assert [each.step for each in board.Images("predictions")] == [0, 1] and not pyplot.get_fignums()
    assert {"val/rmse", "val/coverage_90"} <= set(board.Tags()["scalars"])
    write_report([run.record], Path("out"))
    assert f"(task_{slug}_predictions.png)" in Path("out/report.md").read_text(encoding="utf-8")
    mean_blue = (0x1F, 0x77, 0xB4, 255)
    for file in ("run/predictions.png", f"out/task_{slug}_predictions.png"):
        assert mean_blue in [colour for _, colour in Image.open(file).getcolors(10**6)]
    assert Image.open(io.BytesIO(board.Images("predictions")[-1].encoded_image_string)).size == (
        Image.open("run/predictions.png").size
    )


@pytest.mark.slow
@pytest.mark.parametrize(("tested", "last"), [(True, {"seen", "unseen"}), (False, {"val"})])
def test_no_test_image_is_shown_before_the_test(monkeypatch, tested, last):
    shown = []
    monkeypatch.setattr("np_lightning.training.board.draw_preview", lambda each: shown.append(each) or Figure((1, 1)))
    monkeypatch.setattr("np_lightning.training.fit.draw_preview", lambda each: Figure((1, 1)))
    run = np_lightning.fit("cnp_digits", {"trainer.max_steps": 1, "eval_batches": 1, "model.width": 8, "test": tested})
    assert {example["split"] for each in shown for example in each["examples"]} == {"val"}
    assert {example["split"] for example in run.record["preview"]["examples"]} == last


def test_a_preview_of_another_type_is_named():
    with pytest.raises(UsageError, match="Figure or None, got tuple"):
        as_recorded((None, None))


def test_packed_images_are_small_and_look_as_stored_lists_do():
    stored = read_record(REPOSITORY / "results/images/isanp_emnist.json")["preview"]
    small = json.loads(json.dumps(as_recorded(stored)))
    assert len(json.dumps(small)) < len(json.dumps(stored)) / 6
    for before, after in zip(stored["examples"], small["examples"], strict=True):
        assert image_title(after) == image_title(before)
        for name, pixels in image_panels(before).items():
            np.testing.assert_allclose(image_panels(after)[name], pixels, atol=1 / 255)

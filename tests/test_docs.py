"""The worked examples in the docs, with their training runs cut short."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from tests import command_reference
from tests.helpers import QUICK, REPOSITORY

pytestmark = pytest.mark.slow

QUICKER = {"fit": ["--trainer.max_steps=3", *QUICK], "test": QUICK, "reproduce": ["--workers=1"]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("page", "products"),
    [
        ("own-data.md", ["predictions.png", "check.png"]),
        ("forecasting.md", ["ahead.csv", "ahead.png"]),
        ("experiments.md", ["next.csv"]),
        ("sensor-networks.md", ["filled.csv", "map.png", "next.png"]),
        ("related-curves.md", ["forecast.csv"]),
        (
            "tutorial.md",
            ["runs/pooled_sines/seed0/result.json", "runs/study/report/task_sines.tex", "runs/tnpd_visits"]
            + ["runs/ablation/qk_norm_sines/seed1/result.json"],
        ),
        ("images.md", ["filled.png", "try.png", "heights.tif"]),
        ("api.md", []),
        ("parts.md", []),
        ("tuning.md", ["runs/grid/1e-3/val_result.json"]),
        ("attention.md", []),
        ("joint.md", []),
        ("ideas.md", []),
    ],
)
def test_a_pages_examples_run(cli, monkeypatch, in_this_process, page, products):
    pytest.importorskip("botorch")
    monkeypatch.setattr("np_lightning.proposals.region.CELLS_ACROSS", 8)
    monkeypatch.syspath_prepend(Path.cwd())
    if page == "images.md":
        ramp = Image.linear_gradient("L").resize((28, 28))
        mask = ramp.point(lambda level: 255 * (level > 200))
        Image.merge("LA", [ramp, ImageOps.invert(mask)]).save("scratched.png")
        for name, picture in {"photo.jpg": ramp, "seven.png": ramp, "mask.png": mask}.items():
            picture.save(name)
    text, names = (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(python|bash|yaml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# ([\w/]+\.(py|yaml))\n", code):
            Path(file[1]).parent.mkdir(exist_ok=True)
            code = code.replace("seeds: [0, 1, 2]", "seeds: [0, 1]")
            Path(file[1]).write_text(re.sub(r"full_steps: \d+", "full_steps: 3\neval_batches: 2", code))
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                _, command, *args = shlex.split(line, comments=True)
                cli(command, *args, *QUICKER.get(command, []))
    assert [product for product in products if not Path(product).exists()] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", ["README.md", "docs/training.md"])
def test_a_pages_python_runs(page):
    text, names = (REPOSITORY / page).read_text(encoding="utf-8"), {}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(re.sub(r"(max_steps\W+)\d+", r"\g<1>2", code), names)
    assert names["run"].record["run"]["steps"] == 2


def test_the_readmes_forecast_runs_as_typed(cli):
    Path("examples").symlink_to(REPOSITORY / "examples")
    (line,) = re.findall(r"^np-lightning (predict .*)", (REPOSITORY / "README.md").read_text("utf-8"), re.MULTILINE)
    cli(*shlex.split(line))
    assert len(Path("ahead.csv").read_text().splitlines()) == 13 and Path("ahead.png").exists()


def test_the_page_on_streams_runs():
    (code,) = re.findall(r"^```python\n(.*?)^```", (REPOSITORY / "docs/streams.md").read_text("utf-8"), re.S | re.M)
    exec(code, names := {})
    assert (names["predict"](names["x"]).mean - names["y"]).abs().max() < 0.1


def test_the_command_reference_is_what_help_prints():
    assert command_reference.PAGE.read_text(encoding="utf-8") == command_reference.reference(), "Run `make docs`."


def test_every_link_leads_somewhere():
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {name}#{anchor}"

"""A path or a name is text, whatever YAML would make of it."""

from pathlib import Path

import pytest

from np_lightning.cli.options import parse_options
from np_lightning.settings import config_files
from np_lightning.settings.components import data_for
from np_lightning.settings.flags import take_flags
from np_lightning.settings.plan import make_plan
from np_lightning.settings.schema import flatten
from np_lightning.storage.run_folder import RunFolder
from np_lightning.storage.yaml_files import dump_yaml
from np_lightning.suites.suite import Suite
from tests.fixtures.my_model import MeanPool
from tests.helpers import QUICK, fit_args, record_of

pytestmark = pytest.mark.renders

TEXTS = [
    "#2",
    "# id",
    "dose: mg",
    "[mM]",
    "{a}",
    "null",
    "~",
    "no",
    "007",
    "1e3",
    "2024-01-31",
    "*x",
    "'a'",
    "-",
    "[[a",
    "[1]",
]


class Labelled(MeanPool):
    def __init__(self, dim_x: int = 1, dim_y: int = 1, label: "str | None" = None, untyped=None):
        super().__init__(dim_x, dim_y)


@pytest.mark.slow
@pytest.mark.parametrize("text", TEXTS)
def test_a_text_survives_flags_config_yaml_a_suite_and_a_checkpoints_changes(text):
    keys = ["run_dir", "name", "data.path", "data.task", "data.x", "data.date_format", "model.label"]
    flags = [f"--model={__name__}.Labelled", "--data.y=y", *(part for key in keys for part in (f"--{key}", text))]
    plan = make_plan("tasks/table.yaml", flags, None, None, None)
    assert [flatten(plan.config)[key] for key in keys] == [text] * len(keys)
    assert (plan.model.hparams["label"], plan.data.hparams["x"]) == (text, text)

    RunFolder(Path("run")).claim(plan.config, overwrite=False)
    assert config_files.load(Path("run/config.yaml")) == plan.config
    suite = {"tasks": {"mine": {"data": plan.config["data"]}}, "models": {"mine": {"model": plan.config["model"]}}}
    Path("suite.yaml").write_text(dump_yaml(suite))
    (job,) = Suite("suite.yaml").jobs(Path("out"), None)
    assert make_plan(job.settings, {"full_steps": 1}, None, None, None).config["data"] == plan.config["data"]
    changes = take_flags([f"--data.split_by={text}"])[0]["data"]
    plan.model.trained_on = plan.config["data"]
    assert data_for(plan.model, {"data": changes}).hparams["split_by"] == text


def test_a_text_survives_the_options_of_any_other_command():
    def command(out: str, plot: str | None = None, x: list[str] | None = None, sizes: list[int] | None = None): ...

    for text in TEXTS:
        found = parse_options("", command, ["--out", text, f"--plot={text}", "--x", text, text, "--sizes", "1e3", "2"])
        assert found == {"out": text, "plot": text, "x": [text, text], "sizes": [1000, 2]}
    assert parse_options("", command, ["--out=a", "--sizes", "[1, 2]"])["sizes"] == [1, 2]


def test_other_values_keep_their_types():
    flags = ["--data.lengthscale", "[0.6, 1]", "--data.val_batches=1e2", "--seed", "1e3", "--trainer.devices=[0]"]
    flags += [f"--model={__name__}.Labelled", "--model.untyped=3", "--trainer.max_time=null", "--recipe.lr=1e-3"]
    found = flatten(make_plan("tasks/gp.yaml", [*flags, "--trainer.default_root_dir=1e3"], None, None, None).config)
    expected = {"data.lengthscale": [0.6, 1], "data.val_batches": 100, "seed_everything": 1000, "trainer.devices": [0]}
    expected |= {"model.untyped": 3, "trainer.max_time": None, "recipe.lr": 0.001, "trainer.default_root_dir": "1e3"}
    assert {key: found[key] for key in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize(("text", "expected"), [("#N/A", "#N/A"), ("-99.99", -99.99), ("[-9, n.a.]", [-9, "n.a."])])
def test_a_mark_of_missing_values_may_be_text_a_number_or_a_list(text, expected):
    flags = ["--data.path=a.csv", "--data.task=t", "--data.x=x", "--data.y=y", "--data.missing", text]
    assert make_plan("table", flags, None, None, None).data.hparams["missing"] == expected


@pytest.mark.slow
def test_overwriting_a_folder_called_like_a_comment_discards_no_other_run(cli, refusal):
    RunFolder(usual := Path("runs/cnp_gp/seed0")).claim(make_plan("cnp_gp", [], None, None, None).config, False)
    (usual / "last.ckpt").write_text("a week's work")
    cli(*fit_args("cnp_gp", 1, "#2", "--overwrite"))
    cli("validate", "--ckpt_path", "#2", "--out", "#2.json", *QUICK)
    assert record_of("#2")["run"]["steps"] == record_of(".", "#2.json")["run"]["steps"] == 1
    assert "is empty" in refusal(*fit_args("cnp_gp", 1, "", "--overwrite"))
    assert "needs a value" in refusal("fit", "--config=cnp_gp", "--run_dir", "--overwrite")
    assert (usual / "last.ckpt").read_text() == "a week's work"


@pytest.mark.slow
def test_such_names_reach_a_tables_columns_and_a_picture(cli):
    rows = [f"{curve},{dose},{curve + dose}" for curve in range(8) for dose in range(3)]
    Path("#1.csv").write_text("\n".join(["# id,dose: mg,[mM]", *rows]))
    flags = ["--data.path", "#1.csv", "--data.task", "# id", "--data.x", "dose: mg", "--data.y", "[mM]"]
    data = make_plan("cnp_table", flags, None, None, None).data
    data.setup("fit")
    assert sum(data.source()["tasks"].values()) == 8
    columns = ["--x", "dose: mg", "--y", "[mM]"]
    cli("predict", "--context", "#1.csv", *columns, "--grid=2", "--out", "#2.csv", "--plot", "#1.png")
    assert Path("#1.png").exists() and "[mM]_mean" in Path("#2.csv").read_text()


def test_help_and_the_printed_config_still_know_the_classes(capsys):
    for flags, expected in [
        (["--model.help", "ISANP"], "num_latents"),
        (["--name=#2", "--print_config"], "name: '#2'"),
    ]:
        with pytest.raises(SystemExit):
            make_plan("cnp_gp", flags, None, None, None)
        assert expected in capsys.readouterr().out

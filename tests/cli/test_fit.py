import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from np_lightning.settings import config_files
from np_lightning.settings.components import build
from np_lightning.settings.defaults import with_defaults
from np_lightning.settings.fit_cli import FitCLI
from tests.helpers import QUICK, REPOSITORY, board_of, checkpoint_of, finish, fit_args, record_of, start

pytestmark = pytest.mark.slow


def test_a_short_run_from_the_console_to_the_record():
    process = start("fit", "--config", "configs/isanp_gp.yaml", "--trainer.max_steps", "10")
    output = finish(process)
    assert process.returncode == 0, output
    lines = [line for line in output.splitlines() if line and "%|" not in line]
    assert "loading" in lines.pop(0)
    assert re.fullmatch(r"ISANP \(8\), 743,874 parameters, on .+, precision 32-true", lines.pop(0))
    assert lines[:2] == ["Run folder: runs/isanp_gp/seed0", "Watch it with: tensorboard --logdir runs/isanp_gp/seed0"]
    assert "shortened run" in lines[2] and "shortened test" in lines[2] and "exact GP" in lines[4]
    assert len(lines) == 11, output  # no adverts and no warnings
    assert lines[-1].startswith("Verdict: this model is no better than")  # after ten steps

    record = record_of("runs/isanp_gp/seed0")
    assert (record["run"]["steps"], record["run"]["seed"], record["shortened_test"]) == (10, 0, True)
    assert record["run"]["train_seconds"] > 0 and record["hardware"]["cpu"] and record["versions"]["torch"]
    assert list(record["scores"]) == ["rbf", "matern52", "periodic"]
    assert record["source"] == {"task": "gp", "name": "GP draws", "official": True}

    board = board_of("runs/isanp_gp/seed0")
    wanted = {"train/loss", "train/learning_rate", "train/steps_per_second", "val/log_likelihood", "val/exact_gp"}
    assert "epoch" not in board.Tags()["scalars"]
    assert wanted <= set(board.Tags()["scalars"])
    assert board.Images("predictions")[0].step == 0 and board.Images("predictions")[-1].step == 10
    assert board.PluginTagToContent("hparams")


def test_a_checkpoint_alone_gives_the_runs_own_score(cli, refusal):
    cli(*fit_args("isanp_digits", 3, "run", "--data.batch_size=4"))
    cli("test", "--ckpt_path=run/last.ckpt", "--out=again/result.json", *QUICK)
    assert record_of("again")["scores"] == record_of("run")["scores"]
    assert "val" in cli("validate", "--ckpt_path=run", *QUICK)
    assert "needs --ckpt_path" in refusal("test", "--config=isanp_digits")


def test_training_improves_the_score(cli):
    scores = []
    for steps in (1, 100):
        cli(
            *fit_args(
                "local_isanp_gp",
                steps,
                f"run{steps}",
                "--recipe.lr=1e-2",
                "--recipe.warmup_steps=5",
                "--data.batch_size=8",
            )
        )
        scores.append(record_of(f"run{steps}")["scores"]["rbf"]["log_likelihood"])
    assert scores[1] > scores[0] + 0.2


def test_the_learning_rate_decays_to_zero_on_a_cosine(cli):
    cli(*fit_args("cnp_wheel", 4, "run", "--trainer.log_every_n_steps=1"))
    rates = [event.value for event in board_of("run").Scalars("train/learning_rate")]
    assert rates == pytest.approx([4.268e-4, 2.5e-4, 0.732e-4, 0], abs=1e-7)
    assert checkpoint_of("run")["global_step"] == 4


def test_help_imports_no_torch():
    code = "import sys; from np_lightning.cli import main; main(['--help']); sys.exit('torch' in sys.modules)"
    assert (
        "fit"
        in subprocess.run(
            [sys.executable, "-c", code], cwd=REPOSITORY, check=True, capture_output=True, text=True
        ).stdout
    )


def test_list_shows_a_config_for_every_model_and_task(cli):
    listed = cli("list").split()
    models = [
        "cnp",
        "canp",
        "np",
        "anp",
        "bnp",
        "banp",
        "ipnp",
        "tnpd",
        "tnpnd",
        "tnpa",
        "eqtnp",
        "lbanp",
        "isanp",
        "isanp2",
    ]
    tasks = ["gp", "emnist", "digits", "celeba32", "celeba64", "wheel"]
    assert {f"{model}_{task}" for model in models for task in tasks} | {"isanp_celeba128"} <= set(listed)


@functools.cache
def built_once(section, settings):
    """Most pairs of a model and a task repeat another's settings."""
    built = build(section, json.loads(settings))
    assert built.dim_y
    return type(built).__name__


@pytest.mark.parametrize("name", config_files.packaged_names("models"))
def test_every_model_builds_on_every_task(name):
    own_files = {"images": {"root": "."}, "table": {"path": "a.csv", "task": "t", "x": "x", "y": "y"}}
    for task in config_files.packaged_names("tasks"):
        settings = with_defaults(config_files.load(config_files.find(f"{name}_{task}")))
        built_once("data", json.dumps(config_files.merge(settings["data"], {"init_args": own_files.get(task, {})})))
        assert built_once("model", json.dumps(settings["model"])).lower() == name.replace("_", "")
        assert set(settings) <= {"model", "data", "trainer", "recipe", "full_steps", "recompute", "keep_best"}


def test_a_leading_zero_is_not_octal_and_a_time_is_no_number():
    Path("mine.yaml").write_text("seed_everything: 010\ntrainer.max_time: 1:12:00:00")
    assert config_files.load(Path("mine.yaml")) == {"seed_everything": 10, "trainer": {"max_time": "1:12:00:00"}}


CONFIG = "include: [tasks/gp.yaml]\nmodel: CNP\nrecipe:\n  lr: 5e-4\ntrainer:\n  max_steps: 1e5\n"


@pytest.mark.parametrize(
    "content",
    [CONFIG.encode(), CONFIG.replace("\n", "\r\n").encode("utf-8-sig"), CONFIG.encode("utf-16")],
    ids=["clean", "BOM and CRLF", "UTF-16"],
)
def test_configs_as_people_save_them(content):
    Path("mine.yaml").write_bytes(content)
    config = FitCLI("fit", config_files.load(Path("mine.yaml")), [], ["model", "data"]).config
    assert (config.recipe.lr, config.trainer.max_steps, config.full_steps) == (5e-4, 100_000, 100_000)

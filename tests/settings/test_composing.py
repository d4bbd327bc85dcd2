"""A task's config and a model's, side by side."""

from pathlib import Path

import pytest
import torch

import np_lightning
from np_lightning.models import ISANP
from np_lightning.settings import config_files
from np_lightning.settings.plan import make_plan
from np_lightning.settings.schema import flatten
from np_lightning.suites.suite import Suite
from tests.fixtures.my_model import MeanPool

pytestmark = pytest.mark.slow


class Descendant(ISANP):
    pass


def settings_of(configs, flags=(), model=None):
    return flatten(make_plan(configs, list(flags), model, None, None).config)


@pytest.mark.parametrize("order", [1, -1])
def test_two_files_give_the_run_of_their_joint_name(order):
    assert settings_of(["tasks/wheel.yaml", "models/tnpnd.yaml"][::order]) == settings_of("tnpnd_wheel")


def test_a_joint_name_is_found_wherever_its_file_would_be():
    for name in ("isanp_gp.yaml", "configs/isanp_gp.yaml", config_files.PACKAGED / "isanp_gp.yaml"):
        for beside in (Path(), config_files.PACKAGED):
            assert config_files.load(config_files.find(name, beside))["model"]["class_path"] == "ISANP"


@pytest.mark.parametrize("task", ["wheel", "emnist"])
def test_a_subclass_gets_its_parents_protocol_by_flag_file_or_suite(task):
    path, others = f"{__name__}.Descendant", ("name", "run_dir", "model.class_path")
    Path("mine.yaml").write_text(f"model: {path}")
    Path("suite.yaml").write_text(f"tasks: {{{task}: {{}}}}\nmodels: {{mine: {{model: {path}}}}}")
    (job,) = Suite("suite.yaml").jobs(Path("out"), None)
    expected = {key: value for key, value in settings_of(f"isanp_{task}").items() if key not in others}
    for given in ([f"tasks/{task}.yaml", ["--model", path]], [[f"tasks/{task}.yaml", "mine.yaml"]], [job.settings]):
        assert expected.items() <= settings_of(*given).items()


def test_any_model_gets_what_it_can_take_and_its_own_settings_win():
    on_wheel = settings_of("tasks/wheel.yaml", model=MeanPool(2, 5))
    assert on_wheel["data.hide_probability"] == 0.5
    assert "model.std_floor" not in settings_of([{"model": "MeanPool"}, "tasks/emnist.yaml"])
    assert settings_of([{"model": "ISANP", "model.std_floor": 0.2}, "tasks/emnist.yaml"])["model.std_floor"] == 0.2
    assert settings_of(["tasks/emnist.yaml", {"model": "ISANP", "defaults_for": None}])["model.std_floor"] == 0


def test_a_flag_that_changes_the_class_brings_that_classs_defaults():
    found = settings_of(["tasks/celeba32.yaml", "models/isanp.yaml"], ["--model=CNP"])
    assert found["model.pre_depth"] == 6
    assert settings_of("isanp_celeba32", ["--model=CNP"])["model.pre_depth"] == 6


def test_a_models_file_fits_it_to_the_data():
    ranges = {task: settings_of([f"tasks/{task}.yaml", "models/local_isanp.yaml"]) for task in ("gp", "digits")}
    assert [each["model.input_range"] for each in ranges.values()] == [[-2, 2], [-1, 1]]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("defaults_for: [CNP]", "must map the names of classes"),
        ("defaults_for: {CNP: {model.widht: 3}}", "Did you mean 'width'?"),
        ("data: true", "must be the name of a class"),
        ("metrics: {a: torchmetrics.classification.BinaryAccuracy}\nfull_steps: 1", "The metric 'a' cannot score"),
    ],
)
def test_mistakes_in_a_tasks_config(refusal, line, expected):
    Path("task.yaml").write_text(f"include: [tasks/gp.yaml]\n{line}")
    assert expected in refusal("fit", "--config=task.yaml", "--model=CNP")


def test_init_supplies_the_model_to_a_tasks_config_or_a_suite(refusal):
    shipped = np_lightning.load("gp-1d")
    for flags in ([], ["--model=LocalISANP"]):
        plan = make_plan("tasks/gp.yaml", ["--init=gp-1d", *flags], None, None, None)
        torch.testing.assert_close(plan.model.state_dict(), shipped.state_dict())
        assert "model" not in plan.config and make_plan(plan.config, {}, None, None, None).config == plan.config
    for flag in ("--model=CNP", "--model.width=8"):
        assert "brings its own LocalISANP" in refusal("fit", "--config=tasks/gp.yaml", "--init=gp-1d", flag)
    Path("suite.yaml").write_text("tasks: {gp: {}}\nmodels: {tuned: {init: gp-1d}}")
    (job,) = Suite("suite.yaml").jobs(Path("out"), None)
    assert job.settings["model"]["class_path"] == "np_lightning.models.LocalISANP"

"""A run knows the code of the user's own classes, and the callbacks that can change its result."""

import sys
from pathlib import Path
from types import ModuleType

import pytest
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint, WeightAveraging
from torch.optim.swa_utils import get_ema_avg_fn

import np_lightning
from np_lightning.errors import UsageError
from np_lightning.records.user_code import describe_code, edited_classes
from np_lightning.report.rows import Results
from np_lightning.suites.study import Study
from np_lightning.suites.suite import Selection, Suite
from tests.helpers import FIXTURES
from tests.made_up import record, rows_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_pictures")]
BRIEF = {"trainer.max_steps": 2, "eval_batches": 1, "trainer.accelerator": "cpu"}
SOURCE = (FIXTURES / "my_model.py").read_text().replace("rng.uniform(-1, 1,", "rng.uniform(-reach(stream), 1,")
SOURCE += "\nREACH = 1\n\ndef reach(stream):\n    return REACH if stream == 'train' else 1\n"
NEW_ENCODE = ("return masked_mean(", "return 2 * masked_mean(")
NEW_START = ("depth=3)\n\n", "depth=3)\n        self.decoder.apply(lambda layer: None)\n\n")
NEW_TRAINING_TASKS = ("REACH = 1", "REACH = 2")


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("np_lightning.data.TaskDataModule.may_be_pictured", False)


@pytest.fixture
def cell(monkeypatch):
    """Runs the source, with one edit, as a notebook runs a cell: there is no file to read it from."""

    def run(old="", new=""):
        assert old in SOURCE
        monkeypatch.setitem(sys.modules, "notebook", module := ModuleType("notebook"))
        exec(SOURCE.replace(old, new), vars(module))
        return module

    return run


@pytest.mark.parametrize(
    ("edit", "edited"),
    [
        (NEW_ENCODE, ["MeanPool"]),
        (NEW_START, ["MeanPool"]),
        (NEW_TRAINING_TASKS, ["Lines"]),
        (("== 'train'", "!= 'train'"), ["Lines"]),
        (("num_context=5", "num_targets=5"), ["Lines"]),
        (("mask):\n", 'mask):\n        """Said otherwise."""\n        # and remarked on\n\n'), []),
        (("REACH = 1", "REACH = 1\nUNUSED = 2"), []),
        (("    dim_x = dim_y = 1\n", "    dim_x = dim_y = 1\n\n    def preview(self, condition): ...\n"), []),
    ],
)
def test_an_edit_counts_if_the_class_can_reach_it(cell, edit, edited):
    before, after = (describe_code([module.MeanPool, module.Lines]) for module in (cell(), cell(*edit)))
    assert edited_classes(before, after) == edited
    assert edited_classes(before, after | {"python": "another"}) == []


def test_a_run_is_neither_shown_nor_continued_nor_pooled_after_an_edit(cell):
    def fit(module, run_dir="runs/a", **more):
        return np_lightning.fit({}, BRIEF | more, model=module.MeanPool(), data=module.Lines(), run_dir=run_dir)

    fit(cell(), **{"trainer.max_time": "00:00:00:00"})
    with pytest.raises(UsageError, match="code of Lines has changed"):
        fit(cell(*NEW_TRAINING_TASKS))
    assert fit(cell()).record == fit(cell()).record
    with pytest.raises(UsageError, match="code of MeanPool has changed"):
        fit(cell(*NEW_ENCODE))
    fit(cell(*NEW_START), "runs/b", seed=1)
    assert set(np_lightning.results("runs").label) == {"MeanPool [version 1]", "MeanPool [version 2]"}


@pytest.mark.parametrize("edit", [NEW_START, NEW_TRAINING_TASKS])
def test_a_suite_calls_a_run_of_edited_code_outdated(cell, edit):
    Path("suite.yaml").write_text(
        f"tasks: {{lines: {BRIEF | {'data': 'notebook.Lines'}}}}\nmodels: {{mine: {{model: notebook.MeanPool}}}}"
    )

    def study():
        return Study(Suite("suite.yaml"), "out", Path("data"), None, Selection(), [])

    cell()
    (job,) = study().jobs
    np_lightning.fit(job.settings, run_dir=job.folder)
    assert study().states == {job: "finished"}
    cell(*edit)
    assert study().states == {job: "outdated"}


def test_a_callback_that_can_change_the_result_makes_another_run_and_another_row(cell):
    def fit(run_dir, *callbacks):
        settings = BRIEF | {"model": "CNP", "model.width": 8, "trainer.callbacks": list(callbacks)}
        return np_lightning.fit({}, settings, data=cell().Lines(), run_dir=run_dir)

    def averaging(decay):
        return WeightAveraging(avg_fn=get_ema_avg_fn(decay))

    watched = fit("runs/a", LearningRateMonitor(), ModelCheckpoint("saved", monitor="val/log_likelihood"))
    assert watched.record["run"]["callbacks"] == [] and len(list(Path("saved").glob("*.ckpt"))) == 1
    with pytest.raises(UsageError, match="another dirpath"):
        fit("runs/a", ModelCheckpoint("runs/a"))
    with pytest.raises(UsageError, match="no callbacks there, WeightAveraging"):
        fit("runs/a", averaging(0.5))
    used = averaging(0.5)
    assert fit("runs/b", used).record == fit("runs/b", used).record
    with pytest.raises(UsageError, match=r"0\.5.* there, .*0\.9.* here"):
        fit("runs/b", averaging(0.9))
    assert set(np_lightning.results("runs").label) == {"CNP [width=8]", "CNP [width=8, with WeightAveraging]"}


def test_a_stored_records_callbacks_count_too_and_verify_no_published_score():
    def with_callback(name):
        return record(
            "CNP", 0.3, settings={"trainer.callbacks": [{"class_path": f"lightning.pytorch.callbacks.{name}"}]}
        )

    averaged = with_callback("WeightAveraging")
    results = Results([record("CNP", 0.3, seed=1), with_callback("LearningRateMonitor"), averaged])
    rows = results.rows("test", *results.tasks)
    assert {row.label: len(row.records) for row in rows} == {"CNP": 2, "CNP [with WeightAveraging]": 1}
    assert rows_of([averaged], "verification")[0][:2] == ["GP, RBF", ""]


def test_a_users_shrunk_model_is_labelled_like_ours(cell):
    module = cell()
    for name, model in {"ours": np_lightning.models.CNP(width=8), "mine": module.MeanPool(width=8)}.items():
        np_lightning.fit({}, BRIEF, model=model, data=module.Lines(), run_dir=f"runs/{name}")
    assert set(np_lightning.results("runs").label) == {"CNP [width=8]", "MeanPool [width=8]"}

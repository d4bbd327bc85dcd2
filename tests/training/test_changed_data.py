"""A run is continued or shown only for the settings and the files that it began with."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import np_lightning
from np_lightning.data import TableDataModule
from np_lightning.errors import UsageError
from np_lightning.settings.plan import make_plan
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites.generated_images import smooth_image
from np_lightning.suites.suite import Suite
from tests.helpers import SECOND_RELEASE, checkpoint_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
BRIEF = {"trainer.max_steps": 2, "eval_batches": 1, "model.width": 8, "trainer.accelerator": "cpu"}
TABLE = {"data.path": "plants.csv", "data.task": "plant", "data.x": "day", "data.y": "height"}
AT_ONCE = {"trainer.max_time": "00:00:00:00"}


def scale_heights(factor, rows=slice(None)):
    table = pd.read_csv(SECOND_RELEASE / "plants.csv")
    table.loc[rows, "height"] *= factor
    table.to_csv("plants.csv", index=False)


def test_a_run_refuses_a_changed_table_whether_stopped_or_finished_and_a_suite_redoes_it(cli):
    Path("suite.yaml").write_text(f"tasks: {{table: {BRIEF | TABLE}}}\nmodels: {{cnp: {{}}}}")
    (job,) = Suite("suite.yaml").jobs(Path("out"), None)
    scale_heights(1)
    for limit in (AT_ONCE, {}):
        np_lightning.fit(job.settings, limit, run_dir=job.folder)
        scale_heights(100, rows=0)
        with pytest.raises(UsageError, match="plants.csv has changed"):
            np_lightning.fit(job.settings, run_dir=job.folder)
        assert "1 changed" in cli("reproduce", "--suite=suite.yaml", "--out=out", "--dry_run")
        scale_heights(1)
    Path("plants.csv").write_bytes(Path("plants.csv").read_bytes().replace(b"\n", b"\r\n"))  # saved again, the same
    assert "1 finished" in cli("reproduce", "--suite=suite.yaml", "--out=out", "--dry_run")
    Path("plants.csv").unlink()
    assert np_lightning.fit(job.settings, run_dir=job.folder).record["run"]["steps"] == 2


def test_a_run_refuses_a_changed_folder_of_images():
    Path("photos").mkdir()
    for index in range(10):
        smooth_image(index, (8, 8)).save(f"photos/{index}.png")
    settings = BRIEF | {"data.root": "photos", "data.size": 8, "data.max_points": 20, "data.batch_size": 2}
    np_lightning.fit("cnp_images", settings | AT_ONCE)
    smooth_image(99, (8, 8)).save("photos/3.png")
    with pytest.raises(UsageError, match="photos has changed"):
        np_lightning.fit("cnp_images", settings)


def test_a_released_run_is_held_to_its_records_digest(refusal):
    shutil.copytree(SECOND_RELEASE / "table", "table")
    scale_heights(100)
    assert "plants.csv has changed" in refusal("fit", "--config=table/config.yaml")

    checkpoint = checkpoint_of("table")  # as if it had been trained here
    checkpoint["np_lightning"]["data"]["init_args"]["path"] = str(Path("plants.csv").resolve())
    torch.save(checkpoint, "table/last.ckpt")
    assert "tasks that it trained on" in refusal("test", "--ckpt_path=table/last.ckpt")


def test_a_released_run_keeps_its_split_at_every_start_and_a_new_one_does_not():
    shutil.copytree(SECOND_RELEASE / "table_stopped", "old")

    def split_in(run_dir, **more):
        plan = make_plan("table", TABLE | more, None, None, run_dir)
        RunFolder(Path(run_dir)).claim(plan.config, overwrite=False)
        return plan.data.hparams["split"]

    former = TableDataModule.former_defaults["split"]
    assert split_in("old") == split_in("old") == former != split_in("new")
    assert split_in("old", overwrite=True) != former


def test_a_setting_that_a_stored_run_lacks_counts_as_its_default(refusal):
    shutil.copytree(SECOND_RELEASE / "muon_stopped", "muon_stopped")
    message = refusal("fit", "--config=muon_stopped/config.yaml", "--start=aligned")
    assert "start: default there, aligned here" in message

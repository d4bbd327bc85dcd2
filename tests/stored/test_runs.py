"""Checkpoints, run folders, suites and records, as each release wrote them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import np_lightning
from np_lightning.records.record import read_record
from np_lightning.settings import config_files
from np_lightning.settings.defaults import with_defaults
from np_lightning.settings.schema import flatten
from np_lightning.storage.yaml_files import dump_yaml, read_yaml
from np_lightning.suites.suite import Suite
from tests.helpers import FIRST_RELEASE, RELEASES, SECOND_RELEASE, record_of

pytestmark = pytest.mark.slow


def score_of(record):
    return next(iter(record["scores"].values()))["log_likelihood"]


@pytest.fixture
def stored(release):
    """A copy of a release's files, which finds its table in the working directory."""
    shutil.copytree(release, ".", dirs_exist_ok=True)


def test_a_first_release_run_loads_and_continues(cli):
    """The folder holds a run that was stopped at step 3 of 6, and the record that it then finished with."""
    shutil.copytree(FIRST_RELEASE, "run")
    expected = json.loads(Path("run/expected.json").read_text())
    x = torch.linspace(-1, 1, 3).view(1, 3, 1)
    model = np_lightning.load("run/last.ckpt")
    assert not model.training
    assert model.condition(x, x.square())(x).mean.flatten().tolist() == pytest.approx(expected["mean"], abs=1e-5)

    assert "Continuing from step 3" in cli("fit", "--config=run/config.yaml")
    finished = score_of(record_of("run", "finished.json"))
    assert score_of(record_of("run")) == pytest.approx(finished, abs=1e-4)
    shutil.copy("run/finished.json", "run/result.json")
    assert f"{finished:.3f}" in cli("fit", "--config=run/config.yaml")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["muon", "table"])
def test_a_stopped_muon_run_that_keeps_its_best_ends_as_the_unbroken_one_did(cli, stored, name):
    assert "Continuing from step 3" in cli("fit", f"--config={name}_stopped/config.yaml")
    continued, unbroken = record_of(f"{name}_stopped"), record_of(name)
    assert continued["run"]["best_step"] == unbroken["run"]["best_step"]
    assert score_of(continued) == pytest.approx(score_of(unbroken), abs=1e-3)


@pytest.mark.parametrize("name", ["muon", "table"])
def test_a_finished_run_stays_finished(cli, stored, name):
    printed = cli("fit", f"--config={name}/config.yaml")
    assert "This run is finished" in printed and f"{score_of(record_of(name)):.3f}" in printed


@pytest.mark.filterwarnings("ignore")
def test_a_tables_best_checkpoint_keeps_its_split_units_and_columns(cli, stored):
    cli("test", "--ckpt_path=table/best.ckpt", "--data.path=plants.csv", "--eval_batches=2", "--out=again.json")
    assert score_of(record_of(".", "again.json")) == pytest.approx(score_of(record_of("table")), abs=1e-4)
    cli("predict", "--model=table", "--context=plants.csv", "--grid=2", "--out=out.csv")
    assert Path("out.csv").read_text().startswith("plant,day,height_mean")


def test_a_run_that_began_from_withdrawn_weights_opens_with_its_own(cli, refusal):
    shutil.copytree(SECOND_RELEASE, ".", dirs_exist_ok=True)
    config = read_yaml(Path("table/config.yaml")) | {"init": "general"}
    del config["model"]
    Path("table/config.yaml").write_text(dump_yaml(config))
    assert "This run is finished" in cli("fit", "--config=table/config.yaml")
    assert "no checkpoint at general" in refusal("fit", "--config=table/config.yaml", "--overwrite")


def test_each_tasks_stored_score_serves_a_comparison(cli, stored):
    shutil.copy("muon/result.scores.npz", "copy.scores.npz")
    shutil.copy("muon/result.json", "copy.json")
    assert "0.000" in cli("compare", "muon", "copy.json")


def test_a_swept_suite_stays_finished(cli, stored):
    assert "3 jobs: 3 finished" in cli("reproduce", "--suite=swept.yaml", "--out=swept", "--dry_run")
    assert np_lightning.results("swept").query("split == 'rbf'").log_likelihood.tolist() == [
        score_of(record_of("swept/cnp_gp/seed0"))
    ]
    frame = np_lightning.results("swept")
    validated = frame.query("kind == 'validate'")
    assert len(validated) == validated["recipe.lr"].nunique() == 2 and "model.width" not in frame
    assert set(validated.label).isdisjoint(frame.query("kind == 'test'").label)
    for line in validated.to_dict("records"):
        record = json.loads(Path(line["path"]).read_bytes())
        assert line["log_likelihood"] == record["scores"]["val"]["log_likelihood"]
        assert line["recipe.lr"] == record["settings"]["recipe.lr"]


def test_the_paper_suites_finished_jobs_stay_finished():
    expected = json.loads((FIRST_RELEASE / "paper_jobs.json").read_bytes())
    assert {job.name: job.fingerprint for job in Suite("paper").jobs(Path("out"), None, [0])} == expected


def test_every_released_config_loads_the_settings_that_it_did():
    for name, expected in json.loads((FIRST_RELEASE / "configs.json").read_bytes()).items():
        if name in ("general", "table_general"):  # withdrawn with their weights
            continue
        settings = config_files.load(config_files.find(f"configs/{name}.yaml"))
        if name in ("table", "tasks/table"):  # its model has changed, and the former one still trains as it did
            settings["model"] = {"class_path": "LocalISANP"}
            expected = config_files.merge(expected, {"model": settings["model"]})
        settings = with_defaults(settings)
        assert flatten(settings) == flatten(expected), name


@pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE], ids=lambda folder: folder.name)
def test_a_record_opens_with_its_identity(release):
    assert read_record(release / "finished.json")["identity"]["task"]["key"] == "gp"


def test_a_newer_record_is_refused(refusal):
    record = record_of(SECOND_RELEASE, "finished.json") | {"format_version": 99}
    Path("newer.json").write_text(json.dumps(record))
    assert "Upgrade np-lightning" in refusal("report", ".")


@pytest.mark.filterwarnings("ignore")
def test_the_script_writes_every_sample_that_the_latest_release_has():
    pytest.importorskip("botorch")
    from tests.stored.write_samples import write_samples

    write_samples()
    written, stored = (
        {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()} for folder in (Path(), RELEASES[-1])
    )
    assert stored <= written
    assert set(json.loads(Path("answers.json").read_bytes())) >= set(record_of(RELEASES[-1], "answers.json"))

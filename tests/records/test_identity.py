"""Which results share a column, a row and a verdict."""

import json
from pathlib import Path

import pytest

import np_lightning
from np_lightning import models
from np_lightning.data import DigitsDataModule, GPDataModule, TableDataModule
from np_lightning.records.record import find_records, read_record
from np_lightning.report.rows import Results
from np_lightning.settings import config_files
from np_lightning.settings.schema import flatten
from tests.fixtures.my_model import Lines, MeanPool
from tests.helpers import REPOSITORY, SECOND_RELEASE
from tests.made_up import all_rows, record, rows_in, rows_of

QUICK = {"trainer.max_steps": 1, "eval_batches": 1, "trainer.accelerator": "cpu"}


class Mine(models.TNPD):
    pass


def verified(records):
    return {row[0]: row[1:] for row in rows_of(records, "verification")}["GP, RBF"][0]


@pytest.mark.slow
def test_a_subclass_has_its_own_name_and_no_published_score():
    assert np_lightning.fit("tnpd_gp", QUICK, model=Mine(width=16, num_layers=1)).record["model"]["label"] == "Mine"
    in_format_1 = [record("TNP-D", 1.39, cls=Mine)]
    assert rows_of(in_format_1)[0][:2] == ["Mine", "1.39"] and "published" not in Path("out/table4.md").read_text()
    assert verified([*in_format_1, record("CNP", 0.3)]) == "CNP"


MUON = flatten(config_files.load(config_files.find("recipes/muon")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "label", "marks"),
    [
        ({"model": {"width": 256}}, "CNP [width=256]", ""),
        ({"settings": {"recipe.lr": 1e-3}}, "CNP [lr=0.001]", ""),
        ({"settings": MUON}, "CNP [our muon recipe]", ""),
        ({"settings": MUON | {"recipe.warmup_steps": 7}}, "CNP [our muon recipe, warmup_steps=7]", ""),
        ({"settings": {"data.init_args.batch_size": 64}}, "CNP [batch_size=64]", ""),
        ({"settings": {"data.init_args.kernel": "matern52"}}, "CNP [kernel=matern52]", ""),
        ({"settings": {"full_steps": 3}, "steps": 3}, "CNP [full_steps=3]", " †"),
        ({"settings": {"data.init_args.test_batches": 1}}, "CNP", " ¶"),
        ({"steps": 200_000}, "CNP [200,000 steps]", ""),
    ],
)
def test_a_row_names_what_differs_and_only_the_papers_run_is_verified(changes, label, marks):
    altered = [record("CNP", 0.3, **changes)]
    assert rows_of(altered)[0][:2] == [label, f"0.30{marks}"]
    assert (verified(altered), verified([record("CNP", 0.3)])) == ("", "CNP")


def test_a_run_is_not_held_against_a_config_that_trains_on_other_data():
    """complete_emnist has these settings, and trains the same model briefly on a subclass of EMNIST's data."""
    made = json.loads((REPOSITORY / "results/long/local_isanp_emnist.json").read_bytes())
    made["settings"] |= {"full_steps": 1200, "data.init_args.batch_size": 16, "recipe.lr": 2e-3}
    made["settings"] |= {"recipe.muon_momentum": 0.95, "recipe.others_lr_factor": 1}
    made["run"] |= {"steps": 1200, "full_steps": 1200}
    ((label, score, *_),) = rows_of([made], "task_emnist")
    assert "full_steps=1200" in label and "batch_size=16" in label and "†" in score


def test_one_seed_cannot_settle_a_periodic_cell():
    def periodic(records):
        return {row[0]: row[1:4] for row in rows_of(records, "verification")}["GP, Periodic"]

    assert periodic([record("CNP", 0)]) == ["", "", "CNP"]
    assert periodic([record("CNP", 0), record("CNP", 0, seed=1)]) == ["CNP", "", ""]


def test_the_authors_wheel_gets_a_verdict_unless_it_is_altered():
    def verdicts(bandit):
        row = {row[0]: row[1:] for row in rows_of([bandit], "verification")}["Wheel, δ = 0.7"]
        return [cell == "LBANP (8)" for cell in row[:4]]

    bandit = read_record(REPOSITORY / "results/long/lbanp_authors_wheel_bandit.json")
    assert verdicts(bandit) == [False, True, False, False]
    bandit["identity"]["model"]["training"]["recipe.lr"] = 1e-3
    assert verdicts(bandit) == [False, False, False, True]


def test_each_prior_has_its_own_table_and_one_exact_gp():
    other = record("CNP", 0.6, official=False, settings={"data.init_args.lengthscale": [0.6, 1.0]})
    records = [record("CNP", 0.2), record("NP", 0.2), other]
    records[1]["scores"]["rbf"]["baselines"]["exact_gp"] += 1e-12
    assert [row[0] for row in rows_of(records)] == ["CNP", "NP", "Exact GP"]
    assert [row[:2] for row in rows_in(Path("out/task_gp_lengthscale_0_6_1_0.md"))][0] == ["CNP", "0.60"]


def test_every_size_has_a_row():
    for table in ("table4", "calibration"):
        assert rows_of([record("ISANP", 1.3, model={"num_latents": 32})], table)[0][0] == "ISANP (32)"


def test_seeds_are_pooled_across_versions_but_not_across_changes_of_the_code():
    records = [record("CNP", 0.2, seed=seed) for seed in range(3)]
    records[0]["settings"]["recipe.muon_momentum"] = 0.95  # a setting that came later
    records[1]["model"]["fingerprint"] = [1.0]
    assert rows_of(records)[0][1] == "0.20 ± 0.00 (3)"
    records[2]["model"]["fingerprint"] = [1.1]
    assert [row[0] for row in rows_of(records)[:2]] == ["CNP [version 1]", "CNP [version 2]"]


def in_format_2(*args, **changes):
    Path("old.json").write_text(json.dumps(record(*args, **changes)))
    return read_record(Path("old.json")) | {"format_version": 2}


@pytest.mark.parametrize("stored_in_full", [True, False])
@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"settings": {"recipe.lr": 0.05}}, {("GP", "CNP [lr=0.0005]"), ("GP", "CNP [lr=0.05]")}),
        ({"model": {"width": 7}}, {("GP", "CNP [width=128]"), ("GP", "CNP [width=7]")}),
        (
            {"settings": {"data.init_args.noise_std": 0.5}},
            {("GP [noise_std=0.02]", "CNP"), ("GP [noise_std=0.5]", "CNP")},
        ),
    ],
)
def test_runs_from_before_and_after_a_change_of_a_packaged_config_are_not_seeds_of_one_row(
    changes, found, stored_in_full
):
    before, after = in_format_2("CNP", 0.2), in_format_2("CNP", 0.1, seed=1, **changes)
    for each in (before, after):  # each was as packaged on its day
        each["identity"]["model"] |= {"settings": {}, "training": {}}
        each["identity"]["task"]["settings"] = {}
        if not stored_in_full:
            del each["identity"]["model"]["trained"], each["identity"]["task"]["arguments"]
    results = Results([before, after])
    assert {(task.title, row.label) for task in results.tasks for row in results.rows("test", task)} == found


def test_runs_of_the_same_settings_are_seeds_of_one_row_whatever_was_packaged():
    before, after = (in_format_2("CNP", 0.2, seed, settings={"recipe.lr": 0.05}) for seed in (0, 1))
    after["identity"]["model"]["training"], after["written"] = {}, "2999"  # when 0.05 had become the packaged rate
    assert rows_of([before, after])[0][:2] == ["CNP", "0.20 ± 0.00 (2)"]


def test_a_models_name_does_not_decide_its_table():
    rows = rows_of([record("ISANP (3) of mine", 1.0, cls=MeanPool), record("CNP large", 0.5, cls=Mine)], "table2")
    assert [row[0] for row in rows[:2]] == ["CNP large", "ISANP (3) of mine"]


def test_a_model_with_a_config_of_its_own_is_told_from_itself_under_the_tasks_recipe():
    files = ["long/local_isanp_gp.json", "local/local-paper_gp.json"]
    results = Results([read_record(REPOSITORY / "results" / file) for file in files])
    labels = [row.label for row in results.rows("test", *results.tasks)]
    assert labels == ["LocalISANP (32)", "LocalISANP (32) [num_components=1, the task's defaults]"]


def test_a_run_that_is_not_as_long_as_the_others_says_so():
    records = [record("CNP", 0.1, steps=400), record("NP", 0.1, steps=400), record("ANP", 0.5, steps=5000)]
    assert [row[0] for row in all_rows(records)] == ["CNP", "NP", "ANP [5,000 steps]"]
    for each in records:  # on a user's task, with no full length
        each["settings"] |= {
            "data.class_path": "mine.Mine",
            "full_steps": None,
            "trainer.max_steps": each["run"]["steps"],
        }
        each["run"]["full_steps"] = None
    assert [row[0] for row in rows_of(records, "task_mine")[:3]] == ["CNP", "NP", "ANP [full_steps=5000]"]


def test_a_run_under_another_name_keeps_its_row():
    records = [record("CNP", 0.2), record("CNP", 0.1)]
    records[1]["run"]["name"] = "again"
    assert [row[0] for row in rows_of(records)[:2]] == ["CNP [CNP]", "CNP [again]"]


@pytest.mark.slow
def test_a_model_that_cannot_take_the_tasks_floor_says_so():
    np_lightning.fit("tasks/digits.yaml", QUICK, model=MeanPool(2, 1))
    assert set(np_lightning.results("runs").label) == {"MeanPool [no std_floor, no std_transform]"}


@pytest.mark.slow
def test_a_test_on_another_prior_names_the_one_that_trained_it(cli):
    folder = np_lightning.fit("cnp_gp", QUICK | {"recipe.lr": 0.01}).folder
    cli("test", "--ckpt_path", folder, "--data.noise_std=0.1", "--eval_batches=1", "--out=runs/noisy.json")
    found = np_lightning.results("runs").query("split == 'rbf'")
    assert dict(zip(found.task, found.label, strict=True)) == {
        "GP": "CNP [lr=0.01]",
        "GP [noise_std=0.1]": "CNP [lr=0.01, noise_std=0.02]",
    }


@pytest.mark.slow
def test_a_users_task_is_neither_shortened_nor_a_stand_in_and_is_told_from_its_edited_self():
    class Shifted(GPDataModule):
        shift = 0

        def make_batch(self, stream, index, rng):
            return (batch := super().make_batch(stream, index, rng))._replace(yt=batch.yt + self.shift)

    for name, data in {"a": Shifted(), "b": Shifted(), "c": Lines()}.items():
        Shifted.shift += 1
        np_lightning.fit(
            {"model": "CNP", "model.width": 8}, QUICK | {"eval_batches": 4}, data=data, run_dir=f"runs/{name}"
        )
    found = np_lightning.results("runs")
    assert found.task.nunique() == 3 and set(found.query("task == 'Lines'").marks) == {"∅"}  # untrained
    assert all(task.startswith(("Shifted, data ", "Lines")) for task in found.task)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gp", "emnist", "wheel"])
def test_a_tables_name_clashes_with_no_benchmark(name):
    made = json.loads((SECOND_RELEASE / "table/result.json").read_bytes())
    del made["identity"]  # as in format 1
    made["source"] |= {"task": name, "name": f"{name}.csv"}
    score = f"{made['scores']['test']['log_likelihood']:.2f}"
    assert rows_of([made, record("CNP", 0.2)], f"task_{name}_csv")[0][1].startswith(score)


def test_a_digest_follows_the_test_data_alone():
    def of_table(last):
        Path("t.csv").write_text("t,x,y\n" + "".join(f"{t},{x},{last * x}\n" for t in range(9) for x in range(3)))
        (data := TableDataModule("t.csv", "t", "x", "y", batch_size=int(10 * last))).setup()
        return data.digest(["test"])

    assert of_table(1) == of_table(1.0) != of_table(1.000001)
    (digits := DigitsDataModule()).setup()
    before, seen = digits.digest(["seen"]), digits.sets["seen"]
    seen.pixels[seen.rows[-1], 0, 0] += 1
    assert digits.digest(["seen"]) != before


@pytest.mark.slow
def test_every_committed_record_opens_whole_and_has_a_row():
    for folder in (REPOSITORY / "results").glob("*/"):
        records = find_records(folder)
        for found in records:
            stored = json.loads(found.path.read_bytes())
            assert all(found[key] == value for key, value in stored.items() if key != "preview")
        results = Results(records)
        shown = [each for task in results.tasks for row in results.rows("test", task) for each in row.records]
        assert len(shown) == len(results.of_kind("test")), folder

import json
import os
import shutil
import signal
import sys
from concurrent.futures import Future
from itertools import groupby
from pathlib import Path

import pytest

from np_lightning.evaluation import decisions, function_search
from np_lightning.records import fingerprint
from np_lightning.records.record import find_records
from np_lightning.report import write_report
from np_lightning.report.paper.decision_figures import function_regrets
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import Results
from np_lightning.settings.plan import make_plan
from np_lightning.suites import estimate
from np_lightning.suites.generated_images import write_emnist_layout
from np_lightning.suites.schedule import run_jobs
from np_lightning.suites.study import Study
from np_lightning.suites.suite import Selection, Suite
from tests.helpers import FIXTURES, SECOND_RELEASE, assert_same_weights, finish, record_of, start, wait_for
from tests.made_up import rows_in

pytestmark = pytest.mark.slow

SUITE = """
tasks:
  gp: {trainer.max_steps: 4, eval_batches: 1, model.width: 16, trainer.accelerator: cpu}
models:
  cnp: {}
  np: {recipe.lr: 1e-3}
"""


def test_the_paper_suite_covers_every_published_cell():
    jobs = Suite("paper").jobs(Path("out"), None)
    planned = {(job.task, job.entry, job.seed) for job in jobs if job.kind in ("test", "bandit")}
    for task, _, label in published_scores():
        name = label.lower().replace("-", "").replace(" (8)", "").replace(" (128)", "-128")
        assert {(task, name, seed) for seed in range(5)} <= planned
    assert {("celeba32", "isanp-256", 0), ("gp", "lbanp-16", 4), ("celeba64", "tnpa", 0)} <= planned
    assert len({job.folder for job in jobs}) == len(jobs)


def test_the_paper_suite_finishes_one_table_at_a_time_the_cheapest_first():
    jobs = [job for job in Suite("paper").jobs(Path("out"), None, [0, 1]) if job.kind == "test"]
    stages = [stage for stage, _ in groupby((job.seed, "ablation" if job.ablation else job.task) for job in jobs)]
    order = ["wheel", "gp", "emnist", "celeba32", "celeba64", "celeba128", "ablation"]
    assert stages == [(seed, each) for seed in (0, 1) for each in order]


def test_timings_run_first_and_alone():
    Path("suite.yaml").write_text(SUITE + "scaling: {}")
    events = []

    class Worker:
        def start(self, job):
            events.append(job.kind)
            (future := Future()).set_result(None)
            return future

    for _ in run_jobs(Suite("suite.yaml").jobs(Path("out"), None), [Worker(), Worker()]):
        events.append("end")
    assert events == ["scaling", "end", "scaling", "end", "test", "test", "end", "end"]


def test_a_suite_trains_every_model_by_its_tasks_recipe_unless_it_names_another(cli, monkeypatch):
    monkeypatch.setattr(Study, "seconds", lambda *_: 0)
    names = ["tnpd", "local_isanp", "convcnp", "lattice_isanp", "stream_isanp"]
    models = dict.fromkeys(names, {}) | {"own": {"config": "local_isanp_TASK.yaml"}}
    Path("suite.yaml").write_text(json.dumps({"tasks": {"gp": {}}, "models": models}))
    lines = [line.split(maxsplit=2) for line in cli("reproduce", "--suite=suite.yaml", "--dry_run").splitlines()]
    assert [line[2] for line in lines if line[0] == "new"] == [
        *["100,000 steps of 16 tasks, adam"] * 5,
        "24,000 steps of 32 tasks, muon",
    ]


def test_an_entry_that_starts_from_weights_has_their_model_and_its_own_likelihood():
    models = {"same": {"init": "isanp-gp"}, "head": {"init": "isanp-gp", "model.likelihood": "student_t"}}
    Path("suite.yaml").write_text(json.dumps({"tasks": {"gp": {}}, "models": models}))
    study = Study(Suite("suite.yaml"), None, Path("data"), None, Selection(), [])
    planned = [study.built[job.parts][0].hparams for job in study.jobs]
    assert planned == [make_plan(job.settings, {}, None, None, None).model.hparams for job in study.jobs]
    assert [each["likelihood"] for each in planned] == [None, "student_t"]
    assert len({job.fingerprint for job in study.jobs}) == 2


def test_a_selection_keeps_the_trainings_that_it_needs():
    jobs = Selection(["6"], ["isanp"]).of(Suite("laptop").jobs(Path("out"), None, seeds=[3]))
    assert [job.name for job in jobs] == ["isanp_wheel/seed3", "isanp_wheel/seed3/bandit"]


def test_an_entry_lays_its_own_keys_over_the_files_that_it_includes():
    Path("suite.yaml").write_text(SUITE.replace("1e-3}", "1e-3, include: [recipes/fast.yaml]}"))
    plain, fast = (job.settings for job in Suite("suite.yaml").jobs(Path("out"), None))
    assert "recipe" not in plain and "include" not in fast
    assert (fast["recipe"]["optimizer"], fast["recipe"]["lr"], fast["trainer"]["max_steps"]) == ("muon", 1e-3, 4)


@pytest.mark.parametrize("name", ["paper", "laptop", "smoke", "local"])
def test_a_copy_of_a_packaged_suite_plans_the_same_jobs(name):
    copied = Suite(shutil.copy(Suite(name).path, "mine.yaml"))
    assert copied.jobs(Path("out"), None, [0]) == Suite(name).jobs(Path("out"), None, [0])


@pytest.mark.parametrize("name", ["laptop", "images", "celeba"])
def test_a_suite_that_ranks_models_gives_each_as_many_tasks(name):
    budgets = {
        (job.task, job.settings["trainer"]["max_steps"], job.settings["data"]["init_args"].get("batch_size"))
        for job in Suite(name).jobs(Path("out"), None)
    }
    assert len(budgets) == len({task for task, _, _ in budgets})


def test_the_laptop_takes_emnist_where_it_can_be_had_and_otherwise_the_digits(monkeypatch):
    def planned(**options):
        study = Study(Suite("laptop"), None, Path("data"), None, Selection(["5"], ["cnp"]), [], **options)
        return [job.task for job in study.jobs]

    def offline(self, names):
        tried.append(names)
        raise OSError("no network")

    tried = []
    monkeypatch.setattr("np_lightning.data.EMNISTDataModule._fetch", offline)
    assert planned(may_download=False) == ["emnist"] and not tried
    assert planned() == ["digits"] and tried
    write_emnist_layout(Path("data"))
    assert planned() == ["emnist"]


def test_a_dry_run_writes_nothing(cli):
    output = cli("reproduce", "--models", "cnp", "--tables", "4", "--dry_run")
    assert "suite, since torch finds" in output and "cnp_gp/seed0" in output and "Rough estimate" in output
    assert not Path("runs").exists()


def test_a_killed_suite_continues_and_redoes_only_what_changed(cli, in_this_process):
    suite = SUITE.replace(
        "recipe.lr: 1e-3", "recipe.lr: 1e-3, checkpoint_seconds: 0, trainer.callbacks: [hooks.Saboteur]"
    )
    Path("suite.yaml").write_text(f"{suite}imports: ['{FIXTURES}/hooks.py']")
    command = ["reproduce", "--suite=suite.yaml", "--workers=1"]
    os.environ["SABOTAGE"] = "wait@3"
    process = start(*command)
    del os.environ["SABOTAGE"]
    wait_for(Path("waiting").exists, process)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    assert "CNP" in Path("runs/suite/report/table4.md").read_text()  # written after the first job

    assert "1 finished, 1 begun" in cli(*command)
    assert "Continuing from step 2" in Path("runs/suite/np_gp/seed0/job.log").read_text()
    cli("fit", "--config=runs/suite/np_gp/seed0/config.yaml", "--run_dir=unbroken")
    assert record_of("runs/suite/np_gp/seed0")["scores"] == record_of("unbroken")["scores"]

    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("1e-3", "2e-3"))
    assert "1 finished, 1 changed" in cli(*command, "--dry_run")
    assert "1 rerun, 1 changed" in cli(*command, "--dry_run", "--rerun", "cnp")


def test_a_users_model_joins_the_tables_and_a_failure_stops_nothing_else(cli, in_this_process, monkeypatch):
    source = Path(shutil.copy(FIXTURES / "my_model.py", "suite_model.py"))
    Path("suite.yaml").write_text(
        "tasks:\n  emnist: {data.download: false}\n  gp: {trainer.max_steps: 2, eval_batches: 1}\n"
        "models:\n  mine: {model: suite_model.MeanPool, import: suite_model.py}\n"
        "bo: {functions: 1, steps: 1}\nscaling: {context_sizes: [4, 8]}\n"
    )
    command = ["reproduce", "--suite=suite.yaml", "--workers=1"]
    with pytest.raises(SystemExit, match="1 of 4 jobs failed"):
        cli(*command)
    report = Path("runs/suite/report")
    assert all("MeanPool" in (report / f"{name}.md").read_text() for name in ("table1", "table2", "table4", "bo"))
    assert "| MeanPool | failed |" in (report / "table3.md").read_text()
    assert "EMNIST is not in" in (report / "table3.md").read_text()

    original = source.read_text()
    for edited, flagged in [(f"{original}\nUNUSED = 2\n", False), (original.replace("0.01 +", "0.02 +"), True)]:
        source.write_text(edited)
        namespace = {"__name__": "suite_model"}
        exec(edited, namespace)  # as a new process would find it
        monkeypatch.setattr(sys.modules["suite_model"].MeanPool, "decode", namespace["MeanPool"].decode)
        fingerprint._fingerprint.cache_clear()
        assert ("--rerun mine" in cli(*command, "--dry_run")) == flagged


SEARCHES = """
tasks:
  gp2d: &tiny {trainer.max_steps: 1, eval_batches: 1, model.width: 16, model.num_layers: 1, data.batch_size: 2}
  gp3d: *tiny
models:
  tnpd: {}
  local_isanp: {tasks: [gp2d], model.query_layers: 1}
bo: {functions: 3, repeats: true, runs: 2, steps: 1, fitted_gp: false}
"""


def test_a_suite_searches_in_each_tasks_dimension_and_runs_the_references_once(cli, in_this_process, monkeypatch):
    pytest.importorskip("botorch")
    searches, search = [], decisions.minimise

    def counted(*args):
        searches.append(args[-1])
        return search(*args)

    monkeypatch.setattr(decisions, "minimise", counted)
    monkeypatch.setattr(Study, "_report", lambda self, **options: None)  # after each job, which takes longer than they
    Path("suite.yaml").write_text(SEARCHES)
    cli("reproduce", "--suite=suite.yaml", "--workers=1")
    assert [searches.count(f"Ackley 2-D, {name}") for name in ("model", "Shipped KernelNP")] == [2, 1]

    records = find_records(Path("runs/suite"))
    tables = {table.name: table for table in write_report(records, Path("report"), draw=False).tables}
    header, *lines = tables["bo_functions"].grid()
    references = ["Random search", "Shipped KernelNP"]
    assert [line[0].split(" [")[0] for line in lines] == [
        *["2-D, 2 runs of 1 step", "TNP-D", "LocalISANP (32)", *references],
        *["3-D, 2 runs of 1 step", "TNP-D", *references],
    ]
    assert "bo" not in tables and "defaults" not in lines[2][0]
    record = record_of("runs/suite/tnpd_gp3d/seed0/bo", "bo.json")
    found, cells = record["results"]["Hartmann"], dict(zip(header, lines[6], strict=True))
    assert (
        cells["Hartmann"] == f"{found['mean'][-1]:.3f} ± {found['std'][-1] / 2**0.5:.3f} †¶" and not cells["Dropwave"]
    )
    assert {each["Hartmann"]["mean"][0] for each in record["references"].values()} == {found["mean"][0]}
    assert all(each["source"]["official"] for each in records if each["kind"] == "test")
    assert len(function_regrets(Results(records)).axes) == 8


def test_without_botorch_a_suite_says_so_before_it_trains(cli, refusal, monkeypatch):
    monkeypatch.setattr(function_search, "find_spec", lambda name: None)
    Path("suite.yaml").write_text(SEARCHES)
    assert "pip install botorch" in refusal("reproduce", "--suite=suite.yaml") and not Path("runs").exists()
    assert "pip install botorch" in refusal("bo", "--model=kernel", "--dim=2")
    output = cli("reproduce", "--suite=smoke", "--tables=bo", "--models=isanp", "--dry_run")
    assert "Leaving out gp2d" in output and "2 jobs" in output


def test_an_estimate_shares_the_jobs_among_the_workers():
    Path("suite.yaml").write_text(SUITE + "bo: {}\nscaling: {skip: [np]}")
    jobs = Suite("suite.yaml").jobs(Path("out"), None)
    assert [job.kind for job in jobs] == ["test", "bo", "scaling", "test", "bo"]
    seconds = {job: each - estimate.AROUND_A_JOB for job, each in zip(jobs, [10, 10, 7, 100, 20], strict=True)}
    for workers, expected in [(1, 140), (9, 120)]:
        assert estimate.suite_seconds(seconds, workers) == estimate.AROUND_A_SUITE + expected + 7


def test_a_sweep_tests_only_its_pick_and_follows_a_new_one(cli, in_this_process):
    suite = SUITE.replace("  cnp: {}\n  np: {recipe.lr: 1e-3}", "  cnp: {sweep: {recipe.lr: [1e-9, 1e-3, 1e30]}}")
    Path("suite.yaml").write_text(f"{suite}seeds: [0, 1]")
    with pytest.raises(SystemExit, match="1 of 5 jobs failed"):  # the rate that diverges
        cli("reproduce", "--suite=suite.yaml", "--workers=1")
    folder = Path("runs/suite")
    grid = rows_in(folder / "report/sweeps.md")[1:]
    assert [(row[0], row[2]) for row in grid[:2]] == [("lr=1e-09", ""), ("lr=0.001", "picked")] and grid[2][
        1
    ] == "failed"
    assert sorted(file.parent.name for file in folder.rglob("result.json")) == ["seed0", "seed1"]
    assert_same_weights(folder / "cnp_gp/seed0", folder / "cnp_gp/sweep/recipe.lr=0.001")
    assert "Continuing from step 4" in (folder / "cnp_gp/seed0/job.log").read_text()
    (row, _) = rows_in(folder / "report/table4.md")
    assert row[0] == "CNP [width=16, lr=0.001]" and "(2)" in row[1]

    for values, states in [("1e-3", "4 finished"), ("1e-3, 1", "2 finished, 1 new, 2 waiting"), ("1e-9", "2 changed")]:
        Path("suite.yaml").write_text(f"{suite}seeds: [0, 1]".replace("1e-3, 1e30", values))
        assert states in cli("reproduce", "--suite=suite.yaml", "--dry_run")


def test_a_suite_names_the_runs_that_ignore_their_context():
    shutil.copytree(SECOND_RELEASE / "swept", "out")
    study = Study(Suite(str(SECOND_RELEASE / "swept.yaml")), "out", Path("data"), None, Selection(), [])
    assert study.no_better_than_no_context() == []
    record = record_of("out/cnp_gp/seed0") | {"context_check": {"no_better": True}}
    Path("out/cnp_gp/seed0/result.json").write_text(json.dumps(record))
    assert [job.name for job in study.no_better_than_no_context()] == ["cnp_gp/seed0"]


def test_a_users_task_gets_every_model_of_an_included_suite():
    Path("tasks").mkdir()
    Path("tasks/smooth.yaml").write_text("include: [tasks/gp.yaml]\ndata.lengthscale: [0.6, 1]")
    Path("suite.yaml").write_text(
        "include: [suites/paper.yaml]\ntasks: {smooth: {}, lines: {data: Lines, full_steps: 5}}"
    )
    suite = Suite("suite.yaml")
    for task, data in {"smooth": "GPDataModule", "lines": "Lines"}.items():
        jobs = Selection(tasks=[task]).of(suite.jobs(Path("out"), None, [0]))
        assert [job.entry for job in jobs] == list(suite.models)
        assert {job.settings["data"]["class_path"] for job in jobs} == {data}


def test_jobs_go_through_submitit_outlast_a_preemption_and_a_rerun_deletes_nothing(cli, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv("PYTHONPATH", str(FIXTURES.parent.parent))
    monkeypatch.setenv("SABOTAGE", "SIGTERM,SIGUSR2@2")  # how Slurm pre-empts a job of submitit's
    suite = SUITE.replace("cnp: {}", "cnp: {trainer.callbacks: [hooks.Saboteur]}")
    Path("suite.yaml").write_text(f"{suite}imports: ['{FIXTURES}/hooks.py']")
    Path("runs/suite/cnp_gp/seed0").mkdir(parents=True)
    Path("runs/suite/cnp_gp/seed0/notes.txt").write_text("mine")
    cli("reproduce", "--suite=suite.yaml", "--models=cnp", "--rerun=cnp", "--cluster=local")
    assert record_of("runs/suite/cnp_gp/seed0")["run"]["steps"] == 4
    assert "Continuing from step 2" in Path("runs/suite/cnp_gp/seed0/job.log").read_text()
    assert [file.read_text() for file in Path("runs/suite/.superseded").rglob("notes.txt")] == ["mine"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SUITE + "seed: [1]", "Did you mean 'seeds'?"),
        (SUITE.replace("cnp:", "cpn:"), "Did you mean 'cnp'?"),
        (SUITE.replace("cnp: {}", "cnp: {skip: gp}"), "must be a list"),
        (SUITE.replace("  gp:", "  pg:"), "tasks/pg.yaml"),
        (SUITE.replace("cnp: {}", "cnp: {sweep: {recipe.lr: 0.1}}"), "a sweep must look like"),
        (SUITE.replace("cnp: {}", "cnp: {sweep: {data.noise_std: [1, 2]}}"), "cannot be swept"),
        (SUITE.replace("cnp: {}", "cnp: {sweep: {model.widht: [1, 2]}}"), "Did you mean 'width'?"),
        (SUITE.replace("model.width", "model.widht"), "Did you mean 'width'?"),
        (SUITE + "bo: {step: 3}", "Did you mean 'steps'?"),
        (SUITE + "bo: {steps: }", "'steps' has no value"),
        (SUITE + "bo:", "be {} or false"),
        (SUITE + "bo: {skip: [cpn]}", "Did you mean 'cnp'?"),
        (SUITE + "stand_ins: 'false'", "without quotes"),
        (SUITE + "ablation: {models: [isanp], latent: [8]}", "not 'latent'"),
        (SUITE.replace("cnp: {}", "cnp: {tasks: [pg]}"), "not among the tasks"),
        (SUITE.replace("cnp: {}", "cnp: {tasks: gp}"), "must be a list"),
        (SUITE.replace("max_steps: 4", "max_steps: four"), "whole numbers"),
        ("tasks: [gp]\nmodels: {cnp: {}}", "mapping"),
    ],
)
def test_mistakes_in_a_suite(refusal, text, expected):
    Path("suite.yaml").write_text(text)
    assert expected in refusal("reproduce", "--suite=suite.yaml")

"""A worker under a scheduler's signals and variables."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from np_lightning.suites.schedule import ClusterWorker
from np_lightning.suites.suite import Suite
from np_lightning.suites.worker import execute
from tests.helpers import FIXTURES, checkpoint_of, record_of


@pytest.fixture
def job():
    """With handlers like submitit's, which ignores SIGTERM, and on SIGUSR2 queues the job again and exits."""
    settings = "trainer.max_steps: 3, eval_batches: 1, model.width: 8, trainer.callbacks: [hooks.Saboteur]"
    Path("suite.yaml").write_text(f"tasks: {{gp: {{{settings}}}}}\nmodels: {{cnp: {{}}}}")
    handlers = {signal.SIGTERM: lambda *args: None, signal.SIGUSR2: lambda *args: sys.exit("requeued")}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield Suite("suite.yaml").jobs(Path("out"), None)[0]
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.slow
@pytest.mark.parametrize("signals", ["SIGUSR2", "SIGTERM,SIGUSR2"], ids=["time limit", "pre-emption"])
def test_a_warned_job_saves_and_is_queued_again(job, monkeypatch, signals):
    monkeypatch.setenv("SABOTAGE", f"{signals}@1")
    with pytest.raises(SystemExit, match="requeued"):
        execute(job, [FIXTURES / "hooks.py"], 1)
    assert checkpoint_of(job.folder)["global_step"] == 1


@pytest.mark.slow
def test_a_job_goes_on_after_a_sigterm_that_its_scheduler_ignores(job, monkeypatch):
    monkeypatch.setenv("SABOTAGE", "SIGTERM@1")
    assert execute(job, [FIXTURES / "hooks.py"], 1) is None
    assert record_of(job.folder)["run"]["steps"] == 3


@pytest.mark.parametrize(
    ("variables", "passed_on"),
    [({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}, set()), ({"SBATCH_ACCOUNT": "lab"}, {"SBATCH_ACCOUNT"})],
    ids=["inside a job", "on a login node"],
)
def test_a_submitted_job_inherits_no_other_jobs_variables(job, variables, passed_on):
    pytest.importorskip("submitit")
    worker = ClusterWorker(execute, "local", Path("logs"), {})
    worker.executor = SimpleNamespace(submit=lambda *args: SimpleNamespace(result=set(os.environ).copy))
    os.environ.update(variables)
    assert worker.start(job).result(timeout=60) & set(variables) == passed_on
    assert set(variables) <= set(os.environ)

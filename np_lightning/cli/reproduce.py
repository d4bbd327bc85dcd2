"""``np-lightning reproduce``"""

import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError, require_positive
from np_lightning.records.record import describe_model, find_records
from np_lightning.report import write_report
from np_lightning.runtime.cores import allowed_cores
from np_lightning.settings import config_files
from np_lightning.settings.components import rebuild
from np_lightning.settings.imports import IMPORTED, import_file
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites import estimate, job_state, stand_ins, sweeps
from np_lightning.suites.job import Job
from np_lightning.suites.schedule import ClusterWorker, LocalWorker, Worker, run_jobs
from np_lightning.suites.suite import Suite, select
from np_lightning.suites.worker import execute

#: A model and a DataModule for each ``Job.parts``.
Built = dict[str, tuple[Any, Any]]
DONE = ("finished", "outdated")


def reproduce(
    suite: str | None = None,
    out: str | None = None,
    data_root: str | None = None,
    tables: list[str] | None = None,
    models: list[str] | None = None,
    seeds: list[int] | None = None,
    rerun: list[str] | None = None,
    workers: int | None = None,
    cluster: Literal["slurm", "local"] | None = None,
    cluster_options: dict[str, Any] | None = None,
    dry_run: bool = False,
    jobs_per_gpu: int = 1,
    tasks: list[str] | None = None,
) -> None:
    """Train, evaluate and report a suite. The same command skips what is finished and continues the rest.

    Args:
        suite: paper, laptop, smoke or a YAML file. By default paper where there is a GPU, and laptop elsewhere.
        out: The folder for runs and the report, by default runs/SUITE.
        data_root: The folder that holds EMNIST and CelebA, by default data.
        tables: Only the jobs behind these: 1 to 6, bo, diagnose, ablation.
        models: Only these of the suite's models.
        seeds: Training seeds, in place of the suite's.
        rerun: Models to do again, as after a change to their code.
        workers: Jobs at a time, by default one for each GPU or, without any, each core.
        cluster: Submit the jobs through submitit.
        cluster_options: submitit's parameters, such as '{slurm_partition: gpu, gpus_per_node: 1}'.
        dry_run: Print the jobs and the estimate, and stop.
        jobs_per_gpu: Jobs that share each of this machine's GPUs. One small model leaves most of a card idle.
        tasks: Only these of the suite's tasks.
    """
    gpus = torch.cuda.device_count()
    require_positive(jobs_per_gpu=jobs_per_gpu)
    if jobs_per_gpu > 1 and (cluster or workers is not None):
        raise UsageError("--jobs_per_gpu sets the number of local workers. Leave out --workers and --cluster.")
    if suite is None:
        suite = "paper" if gpus else "laptop"
        print(f"Running the {suite} suite, since torch finds {'a' if gpus else 'no'} GPU. Choose another with --suite.")
    plan = Suite(suite)
    for file in plan.imports:
        import_file(file)
    folder = Path(out or f"runs/{plan.path.stem}").expanduser().resolve()
    root = folder / ".stand-ins" if plan.content.get("stand_ins") else Path(data_root or "data")
    every_job = plan.jobs(folder, root, seeds)
    select(every_job, None, rerun)  # for its check of the names
    jobs = select(every_job, tables, models, tasks)
    built = _build(jobs)
    jobs = _without_absent_optional_data(jobs, plan, built)
    count = workers if workers is not None else gpus * jobs_per_gpu or allowed_cores()
    require_positive(workers=count)

    states = _states(jobs, built, rerun or [])
    pending = [job for job in jobs if states[job] not in DONE]
    _print_plan(states, pending, built, count, "cuda" if gpus else "cpu")
    if dry_run:
        return

    run_job = partial(execute, imports=list(IMPORTED), threads=None if cluster == "slurm" else 1)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    pool: list[Worker] = [
        ClusterWorker(run_job, cluster, folder / ".submitit", cluster_options or {})
        if cluster
        else LocalWorker(run_job, visible[index % gpus] if gpus else None)
        for index in range(min(count, len(pending)))
    ]
    with RunFolder(folder).locked("--out"):
        write_report(find_records(folder), folder / "report", draw=False)  # a file in its way shows before the jobs
        if plan.content.get("stand_ins") and not root.exists():
            stand_ins.write_emnist_layout(root)
            stand_ins.write_celeba_layout(root)
        failures = _run(jobs, states, pool, built, folder)
    if failures:
        sys.exit(f"{failures} of {len(jobs)} jobs failed. Each has its reason in the tables, and a job.log.")


def _build(jobs: list[Job]) -> Built:
    """Build everything first, so that a mistake in the suite shows now and not in a week."""
    built = {}
    for job in {job.parts: job for job in jobs}.values():
        data = rebuild("data", None, job.settings["data"])
        sizes = {"init_args": {"dim_x": data.dim_x, "dim_y": data.dim_y}}
        built[job.parts] = rebuild("model", None, config_files.merge(job.settings["model"], sizes)), data
    return built


def _without_absent_optional_data(jobs: list[Job], plan: Suite, built: Built) -> list[Job]:
    for task, (_, data) in {job.task: built[job.parts] for job in jobs}.items():
        if plan.tasks[task].get("optional"):
            try:
                data.prepare_data()
            except UsageError as absent:
                print(f"Leaving out {task}: {str(absent).splitlines()[0]} --data_root names its folder.")
                jobs = [job for job in jobs if job.task != task]
    return jobs


def _states(jobs: list[Job], built: Built, rerun: list[str]) -> dict[Job, str]:
    states: dict[Job, str] = {}
    for job in jobs:
        if job.needs and states[job.needs] in ("changed", "rerun"):
            states[job] = "new"  # it is set aside with its training
        elif job.entry in rerun:
            states[job] = "rerun"
        elif any(states.get(point, "finished") not in DONE for point in job.grid):
            states[job] = "waiting"  # for its sweep
        else:
            picked = sweeps.with_pick(job)
            states[job] = job_state.state_of(picked, built[picked.parts][0])
    return states


def _print_plan(states: dict[Job, str], pending: list[Job], built: Built, workers: int, device: str) -> None:
    for job, state in states.items():
        print(f"  {state:<9}{job.name}")
    print(
        f"{len(states)} jobs: " + ", ".join(f"{count} {state}" for state, count in Counter(states.values()).items()),
        flush=True,
    )
    if outdated := dict.fromkeys(job.entry for job, state in states.items() if state == "outdated"):
        print(f"Outdated: the model computes otherwise than when it ran. Redo with --rerun {' '.join(outdated)}")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    rates = {key: estimate.seconds_per_point(*built[key], device) for key in {job.parts for job in pending}}
    torch.set_num_threads(threads)
    seconds = [estimate.job_seconds(job, *built[job.parts], rates[job.parts]) for job in pending]
    total = max([sum(seconds) / workers, *seconds])
    print(f"Rough estimate: {estimate.in_words(total)}, with {workers} at a time on this machine.", flush=True)


def _run(jobs: list[Job], states: dict[Job, str], pool: list[Worker], built: Built, folder: Path) -> int:
    """The sweeps' grids first, since other jobs take their settings from them. Returns the number of failures."""
    outcomes: list[str | None] = []
    total = sum(state not in DONE for state in states.values())

    def note(job: Job, reason: str | None) -> None:
        outcomes.append(reason)
        if reason:
            job_state.mark_failed(job, built[job.parts][0], reason)
        print(f"[{len(outcomes)}/{total}] {job.name}: {f'failed. {reason}' if reason else 'done'}", flush=True)
        write_report(find_records(folder), folder / "report", draw=False)

    def work_through(states: dict[Job, str]) -> None:
        pending = [sweeps.with_pick(job) for job, state in states.items() if state not in DONE]
        for job in pending:
            if states[job] in ("changed", "rerun"):
                job_state.set_aside(job, folder)
        for job, reason in run_jobs(pending, pool):
            note(job, reason)

    try:
        work_through({job: state for job, state in states.items() if job.point})
        for job in {job.grid: job for job in jobs if job.grid}.values():
            sweeps.write_sweep(job, describe_model(built[sweeps.with_pick(job).parts][0])["label"])
        redone = [job.entry for job, state in states.items() if state == "rerun"]
        work_through(_states([job for job in jobs if not job.point], built, redone))
    finally:
        for worker in pool:
            worker.close()
    write_report(find_records(folder), folder / "report", coverage=True)
    print(f"Tables and figures: {folder / 'report' / 'report.md'}")
    return sum(map(bool, outcomes))


def run(command: str, args: list[str]) -> None:
    reproduce(**parse_options(command, reproduce, args))

"""``np-lightning reproduce``"""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import torch

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError, require_positive
from np_lightning.runtime.cores import allowed_cores
from np_lightning.runtime.devices import hide_unusable_gpu
from np_lightning.suites.estimate import in_words
from np_lightning.suites.schedule import make_workers
from np_lightning.suites.study import Study
from np_lightning.suites.suite import Selection, Suite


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
        suite: A packaged suite or a YAML file. By default paper where there is a GPU, and laptop elsewhere.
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
    if reason := hide_unusable_gpu():
        print(f"This machine's GPU is not used: {reason}.")
    gpus = torch.cuda.device_count()
    if jobs_per_gpu > 1 and (cluster or workers is not None):
        raise UsageError("--jobs_per_gpu sets the number of local workers. Leave out --workers and --cluster.")
    if workers is None:
        workers = gpus * jobs_per_gpu or allowed_cores()
    require_positive(jobs_per_gpu=jobs_per_gpu, workers=workers)
    if suite is None:
        suite = "paper" if gpus else "laptop"
        print(f"Running the {suite} suite, since torch finds {'a' if gpus else 'no'} GPU. Choose another with --suite.")

    chosen = Selection(tables, models, tasks)
    study = Study(Suite(suite), out, Path(data_root or "data"), seeds, chosen, rerun or [], may_download=not dry_run)
    _print_plan(study)
    seconds = study.seconds(workers, "cuda" if gpus else "cpu")
    print(f"Rough estimate: {in_words(seconds)}, with {workers} at a time on this machine.", flush=True)
    if dry_run:
        return

    total, failures = len(study.pending), 0
    pool = make_workers(min(workers, total), cluster, cluster_options or {}, study.folder / ".submitit")
    for count, (job, reason) in enumerate(study.run(pool), start=1):
        failures += bool(reason)
        print(f"[{count}/{total}] {job.name}: {f'failed. {reason}' if reason else 'done'}", flush=True)
    if unlearned := study.no_better_than_no_context():
        print(f"These predict no better than without a context: {', '.join(job.name for job in unlearned)}")
    print(f"Tables and figures: {study.folder / 'report' / 'report.md'}")
    if study.is_packaged:
        print(f"In the paper's form: {study.folder / 'report' / 'paper' / 'report.md'}")
    if failures:
        sys.exit(f"{failures} of {len(study.jobs)} jobs failed. Each has its reason in the tables, and a job.log.")


def _print_plan(study: Study) -> None:
    for task, reason in study.left_out.items():
        print(f"Leaving out {task}: {reason}")
    width = max((len(job.name) for job in study.jobs), default=0)
    for job, state in study.states.items():
        print(f"  {state:<9}{job.name:<{width}}  {study.training_of(job)}".rstrip())
    counts = ", ".join(f"{count} {state}" for state, count in Counter(study.states.values()).items())
    print(f"{len(study.jobs)} jobs: {counts}", flush=True)
    if outdated := dict.fromkeys(job.entry for job, state in study.states.items() if state == "outdated"):
        print(f"Outdated: the code has changed since it ran. Redo with --rerun {shlex.join(outdated)}")


def run(command: str, args: list[str]) -> None:
    reproduce(**parse_options(command, reproduce, args))

"""What a worker does with a job."""

import signal
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from np_lightning.errors import RunStopped, UsageError, explaining_memory
from np_lightning.evaluation.decisions import optimise, play_bandit
from np_lightning.evaluation.diagnose import diagnose
from np_lightning.evaluation.scaling_record import scaling
from np_lightning.records.record import read_record
from np_lightning.report import write_report
from np_lightning.runtime.cpu import tune_cpu
from np_lightning.settings.imports import import_file
from np_lightning.settings.options import Options
from np_lightning.storage.files import write_text
from np_lightning.storage.yaml_files import dump_yaml
from np_lightning.suites.job import Job
from np_lightning.suites.job_state import mark_begun
from np_lightning.suites.sweeps import start_from_pick
from np_lightning.training.fit import fit

#: The kinds of job that train nothing. Each function returns the records that it has written.
MEASUREMENTS: dict[str, Callable[..., list[Path]]] = {
    "bandit": play_bandit,
    "bo": optimise,
    "diagnose": diagnose,
    "scaling": scaling,
}


def execute(job: Job, imports: list[Path], threads: int | None) -> str | None:
    """Return None, or the reason that the job failed. Its output goes to job.log in its folder."""
    mark_begun(job)
    log = job.folder / "job.log"
    idle_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    stopped = None
    with log.open("a", encoding="utf-8", buffering=1) as out, redirect_stdout(out), redirect_stderr(out):
        try:
            _work(job, imports, {"threads": threads} if threads else {})
        except RunStopped as stop:
            print(stop)
            stopped = stop
        except Exception as error:  # one job's fault must not end the suite
            traceback.print_exc()
            reason = str(error).strip().partition("\n")[0]
            return reason if isinstance(error, UsageError) else f"{type(error).__name__}: {reason}"
        finally:
            signal.signal(signal.SIGINT, idle_handler)
    if stopped and stopped.exit_code > 128:
        numbers = {stopped.exit_code - 128, *stopped.signals}
        if signal.SIGINT in numbers:
            raise KeyboardInterrupt
        # The run is saved, so a scheduler's own handlers may now have their turn. submitit's queues the job again on
        # SIGUSR2 and exits. It ignores the SIGTERM that comes first in a pre-emption, and expects the job to go on.
        handled = [number for number in numbers if callable(signal.getsignal(number))]
        for number in handled:
            signal.raise_signal(number)
        if handled == [signal.SIGTERM]:
            return execute(job, imports, threads)
    return None if job.record.exists() else log.read_text(encoding="utf-8").splitlines()[-1]


def options_of(job: Job) -> dict[str, Any]:
    """The arguments of a measurement's function, and ``report``."""
    source = {"model": str(job.needs.folder)} if job.needs else {"configs": [str(job.folder / f"{job.entry}.yaml")]}
    given = source | {"out": str(job.folder), "report": False}
    if job.searches_test_functions:  # all models share the reference methods' searches
        given["cache"] = str(job.folder.parents[2] / ".references")
    return Options(job.kind, MEASUREMENTS[job.kind], report="").checked(given | job.options)


def _work(job: Job, imports: list[Path], limit: dict[str, int]) -> None:
    tune_cpu()
    for file in imports:
        import_file(file)
    start_from_pick(job)
    if job.kind not in MEASUREMENTS:
        fit(job.settings, limit, None, None, job.folder)
        return
    options: dict[str, Any] = options_of(job) | limit
    if job.kind == "scaling":
        write_text(Path(options["configs"][0]), dump_yaml(job.settings))
    report = options.pop("report")
    with explaining_memory("the number of points, or the model's size"):
        paths = MEASUREMENTS[job.kind](**options)
    if report:
        write_report([read_record(path) for path in paths], job.folder)

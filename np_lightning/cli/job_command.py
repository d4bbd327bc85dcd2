"""A suite's job as the command line that a user could type, and running it inside a worker."""

import signal
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from np_lightning.cli import dispatch
from np_lightning.errors import RunStopped, UsageError
from np_lightning.storage.files import write_text
from np_lightning.suites.job import Job
from np_lightning.suites.job_state import mark_begun
from np_lightning.suites.sweeps import start_from_pick


def execute(job: Job, imports: list[Path], threads: int | None) -> str | None:
    """Return None, or the reason that the job failed. Its output goes to job.log in its folder."""
    mark_begun(job)
    log = job.folder / "job.log"
    idle_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    stopped = None
    with log.open("a", encoding="utf-8", buffering=1) as out, redirect_stdout(out), redirect_stderr(out):
        try:
            start_from_pick(job)
            command, *args = _command(job)
            dispatch(
                command,
                [*args, *(f"--import={file}" for file in imports), *([f"--threads={threads}"] if threads else [])],
            )
        except RunStopped as stop:
            print(stop)
            stopped = stop
        except Exception as error:  # one job's fault must not end the suite
            traceback.print_exc()
            reason = str(error).strip().partition("\n")[0]
            return reason if isinstance(error, UsageError) else f"{type(error).__name__}: {reason}"
        finally:
            signal.signal(signal.SIGINT, idle_handler)
    if stopped and (number := stopped.exit_code - 128) > 0:
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if callable(signal.getsignal(number)):  # the run is saved, and submitit's handler now queues the job again
            signal.raise_signal(number)
    return None if job.record.exists() else log.read_text(encoding="utf-8").splitlines()[-1]


def _command(job: Job) -> list[str]:
    flags = [
        f"--{key}={item}"
        for key, value in job.options.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    if job.needs:
        return [job.kind, f"--model={job.needs.folder}", f"--out={job.folder}", "--report=false", *flags]
    config = job.folder / f"{job.entry if job.kind == 'scaling' else 'job'}.yaml"
    write_text(config, yaml.safe_dump(job.settings))
    if job.kind == "scaling":
        return ["scaling", f"--configs={config}", f"--out={job.folder}", "--report=false", *flags]
    return ["fit", f"--config={config}", f"--run_dir={job.folder}"]

"""A suite in its folder: which jobs are left, and working through them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError, counted
from np_lightning.evaluation.function_search import require_botorch
from np_lightning.records.record import describe_model, find_records, read_record
from np_lightning.report import write_report
from np_lightning.runtime.devices import using_device
from np_lightning.settings.components import build, model_of
from np_lightning.settings.config_files import PACKAGED
from np_lightning.settings.imports import import_file
from np_lightning.storage.run_folder import RunFolder
from np_lightning.suites import estimate, generated_images, job_state, sweeps
from np_lightning.suites.job import Job
from np_lightning.suites.schedule import Worker, run_jobs
from np_lightning.suites.suite import Selection, Suite
from np_lightning.suites.worker import MEASUREMENTS

DONE = ("finished", "outdated")


class Study:
    """Builds every model and DataModule at once, so that a mistake in the suite shows now and not in a week."""

    def __init__(
        self,
        suite: Suite,
        out: str | None,
        data_root: Path,
        seeds: list[int] | None,
        chosen: Selection,
        rerun: list[str],
        may_download: bool = True,
    ) -> None:
        for file in suite.imports:
            import_file(file)
        self.folder = Path(out or f"runs/{suite.path.stem}").expanduser().resolve()
        self.name, self.is_packaged = suite.path.stem, suite.path.resolve().is_relative_to(PACKAGED.resolve())
        self.stand_ins = self.folder / ".stand-ins" if suite.content.get("stand_ins") else None
        every_job = suite.jobs(self.folder, self.stand_ins or data_root, seeds)
        Selection(models=rerun).check(every_job)
        jobs = chosen.of(every_job)
        self.built = {parts: _build(job) for parts, job in {job.parts: job for job in jobs}.items()}

        self.left_out: dict[str, str] = {}  # optional tasks that lack their data or a library, and why
        for task in dict.fromkeys(job.task for job in jobs):
            own = [job for job in jobs if job.task == task]
            if reason := self._lack(own, suite.tasks[task].get("optional", False), may_download):
                self.left_out[task] = reason
        present = {job.task for job in jobs} - set(self.left_out)
        wanted = {task for task in present if suite.tasks[task].get("instead_of") not in present}
        self.jobs = [job for job in jobs if job.task in wanted]
        self.rerun = rerun
        self.states = self._states(self.jobs)
        self.pending = [job for job in self.jobs if self.states[job] not in DONE]

    def seconds(self, workers: int, device: str) -> float:
        """A rough guess at the time that is left."""
        kinds = {job: (job.parts, estimate.optimizer_of(job)) for job in self.pending}
        with using_device(device, threads=1):
            paces = {kind: estimate.timed_pace(*self.built[kind[0]], kind[1], device) for kind in set(kinds.values())}
        seconds = {job: estimate.job_seconds(job, self.built[job.parts][1], paces[kind]) for job, kind in kinds.items()}
        return estimate.suite_seconds(seconds, workers)

    def run(self, pool: list[Worker]) -> Iterator[tuple[Job, str | None]]:
        """Yield each job as it ends, with the reason if it failed."""
        with RunFolder(self.folder).locked("--out"):
            self._report(draw=False)  # a file in its way shows before the jobs
            if self.stand_ins and not self.stand_ins.exists():
                generated_images.write_emnist_layout(self.stand_ins)
                generated_images.write_celeba_layout(self.stand_ins)
            try:
                # The sweeps' grids come first, since other jobs take their settings from them.
                yield from self._work_through({job: state for job, state in self.states.items() if job.point}, pool)
                for job in {job.grid: job for job in self.jobs if job.grid}.values():
                    sweeps.write_sweep(job, describe_model(self._model(sweeps.with_pick(job)))["label"])
                yield from self._work_through(self._states([job for job in self.jobs if not job.point]), pool)
            finally:
                for worker in pool:
                    worker.close()
            self._report(coverage=self.is_packaged)

    def training_of(self, job: Job) -> str:
        """Such as "100,000 steps of 16 tasks, adam". Empty for a job that trains nothing."""
        if job.kind in MEASUREMENTS:
            return ""
        steps, tasks = estimate.steps_of(job), self.built[job.parts][1].batch_size
        return f"{counted(steps, 'steps')} of {counted(tasks, 'tasks')}, {estimate.optimizer_of(job)}"

    def no_better_than_no_context(self) -> list[Job]:
        tested = [job for job in self.jobs if job.kind == "test" and job.record.exists()]
        return [job for job in tested if (read_record(job.record).get("context_check") or {}).get("no_better")]

    def _lack(self, jobs: list[Job], optional: bool, may_download: bool) -> str | None:
        """Why an optional task is left out. For any other, a lack of BoTorch is an error before the training."""
        if any(job.searches_test_functions for job in jobs):
            try:
                require_botorch()
            except UsageError as absent:
                if not optional:
                    raise
                return str(absent)
        data = self.built[jobs[-1].parts][1]
        if optional and (may_download or not data.hparams.get("download")):  # an untried download counts as possible
            try:
                data.prepare_data()
            except UsageError as absent:
                return f"{str(absent).splitlines()[0]} --data_root names its folder."
        return None

    def _work_through(self, states: dict[Job, str], pool: list[Worker]) -> Iterator[tuple[Job, str | None]]:
        pending = [sweeps.with_pick(job) for job, state in states.items() if state not in DONE]
        for job in pending:
            if states[job] in ("changed", "rerun"):
                job_state.set_aside(job, self.folder)
        for job, reason in run_jobs(pending, pool):
            if reason:
                job_state.mark_failed(job, self._model(job), reason)
            yield job, reason
            self._report(draw=False)

    def _states(self, jobs: list[Job]) -> dict[Job, str]:
        states: dict[Job, str] = {}
        for job in jobs:
            if job.needs and states[job.needs] in ("changed", "rerun"):
                states[job] = "new"  # it is set aside with its training
            elif job.entry in self.rerun:
                states[job] = "rerun"
            elif any(states.get(point, "finished") not in DONE for point in job.grid):
                states[job] = "waiting"  # for its sweep
            else:
                picked = sweeps.with_pick(job)
                states[job] = job_state.state_of(picked, *self.built[picked.parts])
        return states

    def _model(self, job: Job) -> Any:
        return self.built[job.parts][0]

    def _report(self, **options: bool) -> None:
        write_report(
            find_records(self.folder), self.folder / "report", title=f"Results of the suite {self.name}", **options
        )


def _build(job: Job) -> tuple[Any, Any]:
    data = build("data", job.settings["data"])
    return model_of(job.settings, data), data

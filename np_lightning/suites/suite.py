"""A suite file, and the jobs that it stands for."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.errors import UsageError, suggestion
from np_lightning.settings import config_files
from np_lightning.settings.classes import names_class
from np_lightning.settings.defaults import with_defaults
from np_lightning.suites.job import Job
from np_lightning.suites.sweeps import grid_of

KEYS = ("seeds", "tasks", "models", "ablation", "bandit", "bo", "diagnose", "scaling", "stand_ins", "imports")
#: The keys of an entry that are not settings of ``fit``.
OF_A_MODEL, OF_A_TASK = ("config", "import", "sweep", "tasks", "skip"), ("config", "import", "sweep", "optional")
#: What a model trained on a task goes on to do.
ROLLOUTS = {"wheel": "bandit", "gp": "bo"}
IMAGE_TASKS = ("emnist", "digits", "celeba32", "celeba64", "celeba128")
#: The tables and figures that --tables can name: a kind of job, and the tasks that feed it.
OUTPUTS = {
    **dict.fromkeys(("1", "scaling"), ("scaling", ("gp",))),
    **dict.fromkeys(("2", "4"), ("test", ("gp",))),
    **dict.fromkeys(("3", "5"), ("test", IMAGE_TASKS)),
    **dict.fromkeys(("6", "bandit"), ("bandit", ("wheel",))),
    "bo": ("bo", ("gp",)),
    "diagnose": ("diagnose", ()),  # any
}


class Suite:
    def __init__(self, name: str) -> None:
        self.path = config_files.find(name, folder="suites")
        self.content = config_files.load(self.path)
        for key in self.content:
            if key not in KEYS:
                raise UsageError(f"A suite has no key '{key}'.{suggestion(key, KEYS)}")
        self.tasks, self.models = self._entries("tasks"), self._entries("models")
        self.seeds = self.content.get("seeds", [0])
        if not (self.seeds and isinstance(self.seeds, list) and all(isinstance(s, int) and s >= 0 for s in self.seeds)):
            raise UsageError(f"In {self.path}, seeds must be a list such as [0, 1, 2].")
        self.imports = [self.path.parent / file for file in self.content.get("imports", [])]
        entries = [*self.tasks.values(), *self.models.values()]
        self.imports += [self.path.parent / entry["import"] for entry in entries if "import" in entry]

    def jobs(self, out: Path, data_root: Path | None, seeds: list[int] | None = None) -> list[Job]:
        """Every model's first seed comes before any second, so that the tables fill early."""
        jobs: list[Job] = []
        seeds = list(dict.fromkeys(seeds or self.seeds))
        for seed in seeds:
            for name, entry in (self.models | self._ablation_entries()).items():
                wanted = entry.get("tasks", set(self.tasks) - set(entry.get("skip", [])))
                for task in (task for task in self.tasks if task in wanted):
                    settings = self._settings(name, entry, task, seed, data_root)
                    folder = out / f"{name}_{task}" / f"seed{seed}"
                    fit = Job("test", name, task, seed, folder, settings, ablation=name not in self.models)
                    sweeps = [each["sweep"] for each in (self.tasks[task], entry) if each.get("sweep") is not None]
                    # The suite's first seed, whichever are asked for, so that more seeds never change the pick.
                    fit = replace(fit, grid=grid_of(fit, sweeps, self.seeds[0]))
                    jobs += fit.grid if seed == seeds[0] else ()
                    jobs += [fit, *([] if fit.ablation else self._followers(fit, out, seed == seeds[0]))]
        return jobs

    def _followers(self, fit: Job, out: Path, first_seed: bool) -> list[Job]:
        jobs = []
        diagnosed = "diagnose" if fit.task in (self.content.get("diagnose") or {}).get("tasks", self.tasks) else None
        for kind in (ROLLOUTS.get(fit.task), diagnosed, "scaling" if fit.task == "gp" and first_seed else None):
            if kind is None or self.content.get(kind) is None or fit.entry in self.content[kind].get("skip", []):
                continue
            options = {key: value for key, value in self.content[kind].items() if key not in ("skip", "tasks")}
            if kind == "scaling":
                jobs.append(replace(fit, kind=kind, options=options, folder=out / kind / fit.entry))
            else:
                jobs.append(replace(fit, kind=kind, options=options, folder=fit.folder / kind, needs=fit))
        return jobs

    def _entries(self, key: str) -> dict[str, dict[str, Any]]:
        """An entry set to false is left out, so that a suite can drop what it includes."""
        entries = self.content.get(key)
        if not isinstance(entries, dict) or not all(
            isinstance(e, dict) or e in (None, False) for e in entries.values()
        ):
            raise UsageError(f"{self.path} needs '{key}', a mapping from names to settings.")
        if unsafe := [name for name in entries if Path(str(name)).name != str(name) or str(name).startswith(".")]:
            raise UsageError(f"The name '{unsafe[0]}' under '{key}' cannot be a folder's name.")
        for name, entry in entries.items():
            if not isinstance((entry or {}).get("skip", []), list):
                raise UsageError(f"In {self.path}, skip under '{name}' must be a list of tasks, such as [wheel].")
        return {str(name): entry or {} for name, entry in entries.items() if entry is not False}

    def _ablation_entries(self) -> dict[str, dict[str, Any]]:
        ablation = self.content.get("ablation") or {}
        entries = {}
        for model in ablation.get("models", []):
            for latents in ablation.get("latents", []):
                entry = {
                    "config": model,
                    "model.num_latents": latents,
                    "tasks": ablation.get("tasks", list(self.tasks)),
                }
                # The tables' own rows supply their sizes.
                if (name := model if latents == 8 else f"{model}-{latents}") not in self.models:
                    entries[name] = entry
        return entries

    def _settings(
        self, name: str, entry: dict[str, Any], task: str, seed: int, data_root: Path | None
    ) -> dict[str, Any]:
        """The configs, under the suite's settings for the task, under those for the model."""
        for_task, for_model = (
            config_files.over_includes(
                config_files.normalised({k: v for k, v in each.items() if k not in own}), self.path.parent
            )
            for each, own in ((self.tasks[task], OF_A_TASK), (entry, OF_A_MODEL))
        )
        settings = self._config_of_both(name, entry, task)
        if settings is None:
            parts = (
                self._config("tasks", task, self.tasks[task], for_task),
                self._config("models", name, entry, for_model),
            )
            settings = config_files.merge(*parts)
        if data_root and task in IMAGE_TASKS and task != "digits":
            settings = config_files.merge(settings, config_files.normalised({"data.root": str(data_root.resolve())}))
        for layer in (for_task, for_model, {"name": f"{name}_{task}", "seed_everything": seed}):
            settings = config_files.merge(settings, layer)
        for section, culprit in {"model": name, "data": task}.items():
            if not names_class(settings, section):
                raise UsageError(f"In {self.path}, '{culprit}' names no {section} class, and nor does its config.")
        return with_defaults(settings)

    def _config_of_both(self, name: str, entry: dict[str, Any], task: str) -> dict[str, Any] | None:
        """MODEL_TASK.yaml, unless the suite or a file beside it says what the model or the task is."""
        prefix, beside = entry.get("config", name), self.path.parent
        inline = "config" not in entry and names_class(config_files.normalised(entry), "model")
        own_files = any((beside / file).is_file() for file in (f"models/{prefix}.yaml", f"tasks/{task}.yaml"))
        if inline or "config" in self.tasks[task] or (own_files and not (beside / f"{prefix}_{task}.yaml").is_file()):
            return None
        try:
            path = config_files.find(f"{prefix}_{task}.yaml", beside)
        except UsageError:
            return None
        return config_files.load(path)

    def _config(self, folder: str, name: str, entry: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        """The file of an entry under ``tasks`` or ``models``. One that names its class needs none."""
        config, beside = str(entry.get("config", name)), self.path.parent
        inline = "config" not in entry and names_class(own, "data" if folder == "tasks" else "model")
        if inline and folder == "models":
            return {}
        try:
            path = config_files.find(
                config if config.endswith((".yaml", ".yml")) else f"{folder}/{config}.yaml", beside
            )
        except UsageError:
            if inline:
                return {}
            raise
        return config_files.load(path)


class Selection(NamedTuple):
    """The jobs behind some tables, models and tasks, with the trainings and sweeps that they need."""

    tables: list[str] | None = None
    models: list[str] | None = None
    tasks: list[str] | None = None

    def check(self, jobs: list[Job]) -> None:
        choices = ({*OUTPUTS, "ablation"}, {job.entry for job in jobs}, {job.task for job in jobs})
        for option, given, known in zip(self._fields, self, choices, strict=True):
            if unknown := [name for name in given or [] if name not in known]:
                raise UsageError(f"--{option} has no '{unknown[0]}'. Choose from: {' '.join(sorted(known))}.")

    def of(self, jobs: list[Job]) -> list[Job]:
        self.check(jobs)
        ablated = {(job.settings["model"]["class_path"], job.task) for job in jobs if job.ablation}

        def feeds(job: Job, table: str) -> bool:
            if table == "ablation":
                return job.kind == "test" and (job.settings["model"]["class_path"], job.task) in ablated
            kind, tasks = OUTPUTS[table]
            return not job.ablation and job.kind == kind and (not tasks or job.task in tasks)

        chosen = {
            job
            for job in jobs
            if (not self.tables or any(feeds(job, table) for table in self.tables))
            and (not self.models or job.entry in self.models)
            and (not self.tasks or job.task in self.tasks)
        }
        chosen |= {job.needs for job in chosen if job.needs}
        chosen |= {point for job in chosen for point in job.grid}
        return [job for job in jobs if job in chosen]

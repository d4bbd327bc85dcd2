"""A suite file, and the jobs that it stands for."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.errors import UsageError, suggestion
from np_lightning.evaluation.decisions import OF_GP_DRAWS, OF_TEST_FUNCTIONS
from np_lightning.models import NeuralProcess
from np_lightning.settings import config_files
from np_lightning.settings.classes import names_class
from np_lightning.settings.config_files import normalised, over_includes
from np_lightning.settings.defaults import with_defaults
from np_lightning.storage import checkpoint_format
from np_lightning.suites.job import Job
from np_lightning.suites.sweeps import grid_of

PARTS = ("ablation", "bandit", "bo", "diagnose", "scaling")
KEYS = ("seeds", "tasks", "models", *PARTS, "stand_ins", "imports")
#: The keys of an entry that are not settings of ``fit``.
OF_A_MODEL = ("config", "import", "sweep", "tasks", "skip")
OF_A_TASK = ("config", "import", "sweep", "optional", "instead_of")
#: Ends a ``config`` that stands for the model's own file on each task that has one.
FOR_EACH_TASK = "_TASK.yaml"
IMAGE_TASKS = ("emnist", "digits", "celeba32", "celeba64", "celeba128")
#: The tasks whose models `bo` searches with, and their numbers of inputs.
SEARCHED_TASKS = {"gp": 1, "gp2d": 2, "gp3d": 3}
#: The tables and figures that --tables can name: a kind of job, and the tasks that feed it.
OUTPUTS = {
    **dict.fromkeys(("1", "scaling"), ("scaling", ("gp",))),
    **dict.fromkeys(("2", "4"), ("test", ("gp",))),
    **dict.fromkeys(("3", "5"), ("test", IMAGE_TASKS)),
    **dict.fromkeys(("6", "bandit"), ("bandit", ("wheel",))),
    "bo": ("bo", tuple(SEARCHED_TASKS)),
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
        self._check_parts()
        self.seeds = self.content.get("seeds", [0])
        if not (self.seeds and isinstance(self.seeds, list) and all(isinstance(s, int) and s >= 0 for s in self.seeds)):
            raise UsageError(f"In {self.path}, seeds must be a list such as [0, 1, 2].")
        self.imports = [self.path.parent / file for file in self.content.get("imports", [])]
        entries = [*self.tasks.values(), *self.models.values()]
        self.imports += [self.path.parent / entry["import"] for entry in entries if "import" in entry]

    def jobs(self, out: Path, data_root: Path | None, seeds: list[int] | None = None) -> list[Job]:
        """One seed after another, so that the tables fill early. Within one: task by task, and then the ablation."""
        jobs: list[Job] = []
        seeds = list(dict.fromkeys(seeds or self.seeds))
        pairs = [*product(self.tasks, self.models.items()), *product(self.tasks, self._ablation_entries().items())]
        for seed, (task, (name, entry)) in product(seeds, pairs):
            if task not in entry.get("tasks", set(self.tasks) - set(entry.get("skip", []))):
                continue
            settings, saved = self._settings(name, entry, task, seed, data_root)
            folder = out / f"{name}_{task}" / f"seed{seed}"
            fit = Job("test", name, task, seed, folder, settings, ablation=name not in self.models, saved_model=saved)
            sweeps = [each["sweep"] for each in (self.tasks[task], entry) if each.get("sweep") is not None]
            # The suite's first seed, whichever are asked for, so that more seeds never change the pick.
            fit = replace(fit, grid=grid_of(fit, sweeps, self.seeds[0]))
            if seed == seeds[0]:
                jobs += fit.grid
            jobs.append(fit)
            if not fit.ablation:
                jobs += self._measurements(fit, out, seed == seeds[0])
        return jobs

    def _measurements(self, fit: Job, out: Path, first_seed: bool) -> Iterator[Job]:
        applies = {
            "bandit": fit.task == "wheel",
            "bo": fit.task in SEARCHED_TASKS,
            "diagnose": fit.task in (self.content.get("diagnose") or {}).get("tasks", self.tasks),
            "scaling": fit.task == "gp" and first_seed,
        }
        for kind in applies:
            asked = self.content.get(kind)
            if not isinstance(asked, dict) or not applies[kind] or fit.entry in asked.get("skip", []):
                continue
            options = _without(asked, ("skip", "tasks"))
            if kind == "bo":
                options = _search_options(options, SEARCHED_TASKS[fit.task])
            if kind == "scaling":  # of the untrained model
                yield replace(fit, kind=kind, options=options, folder=out / kind / fit.entry)
            else:
                yield replace(fit, kind=kind, options=options, folder=fit.folder / kind, needs=fit)

    def _entries(self, key: str) -> dict[str, dict[str, Any]]:
        """An entry set to false is left out, so that a suite can drop what it includes."""
        entries = self.content.get(key)
        if not isinstance(entries, dict) or any(each and not isinstance(each, dict) for each in entries.values()):
            raise UsageError(f"{self.path} needs '{key}', a mapping from names to settings.")
        entries = {str(name): entry or {} for name, entry in entries.items() if entry is not False}
        for name in entries:
            if Path(name).name != name or name.startswith("."):
                raise UsageError(f"The name '{name}' under '{key}' cannot be a folder's name.")
        return entries

    def _check_parts(self) -> None:
        """A mistake here would change which jobs run, and show nowhere else."""
        parts = {key: self.content[key] for key in PARTS if self.content.get(key, False) is not False}
        for key, part in parts.items():
            if not isinstance(part, dict):
                raise UsageError(f"In {self.path}, '{key}' must hold its options, or be {{}} or false.")
        if unknown := [key for key in parts.get("ablation", {}) if key not in ("models", "latents", "tasks")]:
            raise UsageError(f"In {self.path}, 'ablation' takes models, latents and tasks, not '{unknown[0]}'.")
        switches = [
            self.content.get("stand_ins", False),
            *(each.get("optional", False) for each in self.tasks.values()),
        ]
        if not all(isinstance(switch, bool) for switch in switches):
            raise UsageError(f"In {self.path}, stand_ins and optional must be true or false, without quotes.")
        for task, entry in self.tasks.items():
            if entry.get("instead_of") not in (None, *self.content["tasks"]):
                raise UsageError(f"In {self.path}, instead_of under '{task}' must name one of the suite's tasks.")
        for owner, entry in self.models.items():
            self._check_names(owner, entry, "tasks", among="tasks")
            self._check_names(owner, entry, "skip", among="tasks")
        for owner, part in parts.items():
            self._check_names(owner, part, "tasks", among="tasks")
            self._check_names(owner, part, "skip", among="models")

    def _check_names(self, owner: str, entry: dict[str, Any], key: str, among: str) -> None:
        names, known = entry.get(key, []), [*map(str, self.content[among]), *config_files.packaged_names(among)]
        if not isinstance(names, list):
            raise UsageError(f"In {self.path}, {key} under '{owner}' must be a list of {among}, such as [{known[0]}].")
        for name in names:
            if name not in known:
                where = f"In {self.path}, {key} under '{owner}'"
                raise UsageError(
                    f"{where} names '{name}', which is not among the {among}.{suggestion(str(name), known)}"
                )

    def _ablation_entries(self) -> dict[str, dict[str, Any]]:
        ablation = self.content.get("ablation") or {}
        tasks, entries = ablation.get("tasks", list(self.tasks)), {}
        for model, latents in product(ablation.get("models", []), ablation.get("latents", [])):
            name = model if latents == 8 else f"{model}-{latents}"
            if name not in self.models:  # the tables' own rows supply their sizes
                entries[name] = {"config": model, "model.num_latents": latents, "tasks": tasks}
        return entries

    def _settings(self, name: str, entry: dict, task: str, seed: int, data_root: Path | None) -> tuple[dict, dict]:
        """The configs, under the suite's settings for the task, under those for the model. Also ``Job.saved_model``."""
        for_task = over_includes(normalised(_without(self.tasks[task], OF_A_TASK)), self.path.parent)
        for_model = over_includes(normalised(_without(entry, OF_A_MODEL)), self.path.parent)
        if joint := self._joint_file(name, entry, task):
            layers = [config_files.load(joint)]
        else:
            for_data = self._config("tasks", task, self.tasks[task], optional=names_class(for_task, "data"))
            layers = [for_data, self._model_config(name, entry, for_model)]
        if data_root and task in IMAGE_TASKS and task != "digits":
            layers.append(normalised({"data.root": str(data_root.resolve())}))
        layers += [for_task, for_model, {"name": f"{name}_{task}", "seed_everything": seed}]
        settings = reduce(config_files.merge, layers)
        saved: dict[str, Any] = {}
        head = {
            key: value
            for key, value in (settings.get("model") or {}).get("init_args", {}).items()
            if key == "likelihood"
        }
        if settings.get("init") and not names_class(settings, "model"):
            saved = checkpoint_format.read(settings["init"])[checkpoint_format.KEY]["model"]
            checkpoint_format.imported_class(saved["class_path"], NeuralProcess)  # in settings, it would be imported
            settings["model"] = {"class_path": saved["class_path"]}
        for section, culprit in {"model": name, "data": task}.items():
            if not names_class(settings, section):
                raise UsageError(f"In {self.path}, '{culprit}' names no {section} class, and nor does its config.")
        settings = with_defaults(settings)
        if saved:  # its entry may give it another likelihood, and nothing else changes it
            saved = reduce(config_files.merge, [settings["model"], saved, {"init_args": head}])
            settings["model"] = {"class_path": saved["class_path"], "init_args": head}
        return settings, saved

    def _joint_file(self, name: str, entry: dict[str, Any], task: str) -> Path | None:
        """MODEL_TASK.yaml beside the suite. A packaged one, whose recipe the other models lack, must be asked for."""
        if "config" in self.tasks[task] or ("config" not in entry and names_class(normalised(entry), "model")):
            return None
        config, beside = str(entry.get("config", name)), self.path.parent
        file = f"{config.removesuffix(FOR_EACH_TASK)}_{task}.yaml"
        if (beside / file).is_file() and beside.resolve() != config_files.PACKAGED.resolve():
            return beside / file
        is_asked_for = config.endswith(FOR_EACH_TASK) and not (beside / f"tasks/{task}.yaml").is_file()
        return config_files.PACKAGED / file if is_asked_for and (config_files.PACKAGED / file).is_file() else None

    def _model_config(self, name: str, entry: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        if "config" not in entry and names_class(own, "model"):
            return {}
        return self._config("models", name, entry, optional=bool(own.get("init")))

    def _config(self, folder: str, name: str, entry: dict[str, Any], optional: bool) -> dict[str, Any]:
        """The file that an entry's ``config`` names, or else the one of its own name, which may be ``optional``."""
        config = str(entry.get("config", name)).removesuffix(FOR_EACH_TASK)
        file = config if config.endswith((".yaml", ".yml")) else f"{folder}/{config}.yaml"
        try:
            path = config_files.find(file, self.path.parent)
        except UsageError:
            if optional and "config" not in entry:
                return {}
            raise
        return config_files.load(path)


def _search_options(options: dict[str, Any], dim: int) -> dict[str, Any]:
    """A suite has one set for all dimensions, of which each search takes its own."""
    if dim == 1:
        return _without(options, OF_TEST_FUNCTIONS)
    return _without(options, OF_GP_DRAWS) | {"dim": dim}


def _without(settings: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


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

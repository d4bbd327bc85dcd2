"""A suite file, and the jobs that it stands for."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from np_lightning import config_files
from np_lightning.errors import UsageError, suggestion
from np_lightning.training.run_folder import essential, flatten

KEYS = ("seeds", "tasks", "models", "ablation", "bandit", "bo", "scaling", "stand_ins", "imports")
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
}


@dataclass(frozen=True)
class Job:
    """One command, with a folder of its own."""

    kind: str  # of the record that it writes
    entry: str  # its name under the suite's ``models``
    task: str
    seed: int
    folder: Path
    settings: dict[str, Any] = field(compare=False)  # the config of the model's training
    options: dict[str, Any] = field(compare=False, default_factory=dict)  # flags of a rollout or measurement
    needs: "Job | None" = None
    ablation: bool = False

    @property
    def name(self) -> str:
        return "/".join(self.folder.parts[-3 if self.needs else -2 :])

    @property
    def record(self) -> Path:
        return self.folder / {"test": "result.json", "scaling": f"{self.entry}.json"}.get(
            self.kind, f"{self.kind}.json"
        )

    @property
    def fingerprint(self) -> str:
        """Of all that decides the job's result."""
        settings = self.settings["model"] if self.kind == "scaling" else self.settings
        decisive = [essential(flatten(settings)), settings.get("eval_batches"), self.options]
        return hashlib.sha256(json.dumps(decisive, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Suite:
    def __init__(self, name: str) -> None:
        self.path = config_files.find(name, folder="suites")
        self.content = config_files.load(self.path)
        for key in self.content:
            if key not in KEYS:
                raise UsageError(f"A suite has no key '{key}'.{suggestion(key, KEYS)}")
        self.tasks, self.models = self._entries("tasks"), self._entries("models")
        self.seeds = self.content.get("seeds", [0])
        if not isinstance(self.seeds, list) or not all(isinstance(seed, int) and seed >= 0 for seed in self.seeds):
            raise UsageError(f"In {self.path}, seeds must be a list such as [0, 1, 2].")
        self.imports = [self.path.parent / file for file in self.content.get("imports", [])]
        self.imports += [self.path.parent / entry["import"] for entry in self.models.values() if "import" in entry]

    def jobs(self, out: Path, data_root: Path | None, seeds: list[int] | None = None) -> list[Job]:
        """Every model's first seed comes before any second, so that the tables fill early."""
        jobs = []
        seeds = list(dict.fromkeys(seeds or self.seeds))
        for seed in seeds:
            for name, entry in (self.models | self._ablation_entries()).items():
                for task in (task for task in self.tasks if task in entry.get("tasks", self.tasks)):
                    settings = self._settings(name, entry, task, seed, data_root)
                    folder = out / f"{name}_{task}" / f"seed{seed}"
                    fit = Job("test", name, task, seed, folder, settings, ablation=name not in self.models)
                    jobs += [fit, *([] if fit.ablation else self._followers(fit, out, seed == seeds[0]))]
        return jobs

    def _followers(self, fit: Job, out: Path, first_seed: bool) -> list[Job]:
        jobs = []
        for kind in (ROLLOUTS.get(fit.task), "scaling" if fit.task == "gp" and first_seed else None):
            if kind is None or self.content.get(kind) is None or fit.entry in self.content[kind].get("skip", []):
                continue
            options = {key: value for key, value in self.content[kind].items() if key != "skip"}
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
        """The packaged config, under the suite's settings for the task, under those for the model."""
        own = config_files.normalised({k: v for k, v in entry.items() if k not in ("config", "tasks", "import")})
        config = f"{entry.get('config', name)}_{task}.yaml"
        if "config" not in entry and "class_path" in own.get("model", {}):
            config = f"tasks/{task}.yaml"
        settings = config_files.load(config_files.find(config, self.path.parent))
        if data_root and task in IMAGE_TASKS and task != "digits":
            settings = config_files.merge(settings, config_files.normalised({"data.root": str(data_root.resolve())}))
        for_task = config_files.normalised({key: value for key, value in self.tasks[task].items() if key != "optional"})
        for_model = config_files.over_includes(own, self.path.parent)
        for layer in (for_task, for_model, {"name": f"{name}_{task}", "seed_everything": seed}):
            settings = config_files.merge(settings, layer)
        return settings


def select(jobs: list[Job], tables: list[str] | None, models: list[str] | None) -> list[Job]:
    """The jobs behind some tables and models, with the trainings that they need."""
    for option, given, known in [
        ("tables", tables, [*OUTPUTS, "ablation"]),
        ("models", models, {j.entry for j in jobs}),
    ]:
        for name in set(given or []) - set(known):
            raise UsageError(f"--{option} has no '{name}'. Choose from: {' '.join(sorted(known))}.")
    ablated = {(job.settings["model"]["class_path"], job.task) for job in jobs if job.ablation}

    def feeds(job: Job, table: str) -> bool:
        if table == "ablation":
            return job.kind == "test" and (job.settings["model"]["class_path"], job.task) in ablated
        return not job.ablation and job.kind == OUTPUTS[table][0] and job.task in OUTPUTS[table][1]

    chosen = {
        job
        for job in jobs
        if (not tables or any(feeds(job, t) for t in tables)) and (not models or job.entry in models)
    }
    chosen |= {job.needs for job in chosen if job.needs}
    return [job for job in jobs if job in chosen]

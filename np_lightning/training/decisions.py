"""The bandit and Bayesian optimisation, from a checkpoint to a result record."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from np_lightning.data.gp_prior import KernelName
from np_lightning.errors import OutsideTraining
from np_lightning.evaluation import bandit, bayesopt
from np_lightning.evaluation.fitted_gp import FittedGP
from np_lightning.models.loading import model_from
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, listed, read_record, write_record
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import write_text

FULL_BANDIT, FULL_BO = {"runs": 50, "steps": 2000}, {"functions": 100, "steps": 100}
WALKTHROUGH_STEPS = (1, 3, 6, 10)

Record = dict[str, Any]


class Rollouts:
    """A model, and the parts of its record so far. An interrupted command starts again at its unfinished part."""

    def __init__(
        self, source: str, path: Path, device: str, samples: int | None, sizes: dict[str, int], seed: int
    ) -> None:
        checkpoint = checkpoint_format.read(source)
        entry = checkpoint[checkpoint_format.KEY]
        if samples and "num_samples" in entry["model"]["init_args"]:
            entry["model"]["init_args"]["num_samples"] = samples
        self.model, self.path, self.sizes = model_from(checkpoint).to(device), path, sizes
        weights = hashlib.sha256(checkpoint_format.locate(source).read_bytes()).hexdigest()[:12]
        self.facts = {"model": describe_model(self.model), "run": entry.get("run", {}), "weights": weights}
        self.facts["rollout"] = {**sizes, "seed": seed}
        self.training = entry.get("training")
        self.progress = path.with_name(f".{path.stem}-progress.json")

    @cached_property
    def parts(self) -> dict[str, Any]:
        """Read at the first use, when ``facts`` is complete."""
        saved = json.loads(self.progress.read_text(encoding="utf-8")) if self.progress.exists() else {}
        return saved["parts"] if saved.get("facts") == self.facts else {}

    def part(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if name not in self.parts:
            started = time.monotonic()
            with warnings.catch_warnings(action="ignore", category=OutsideTraining):  # a search starts from one point
                self.parts[name] = compute() | {"seconds": time.monotonic() - started}
            write_text(self.progress, json.dumps({"facts": self.facts, "parts": self.parts}, default=listed))
        return self.parts[name]

    def finish(self, kind: str, full: dict[str, int], contents: dict[Path, dict[str, Any]]) -> dict[Path, Record]:
        shortened = any(self.sizes[name] < size for name, size in full.items())
        for path, content in contents.items():
            identity = identify(self.facts | {"kind": kind}, None, self.training)
            record = {**self.facts, "identity": identity, "shortened_test": shortened, **content}
            write_record(path, kind, record, self.model.device)
        self.progress.unlink(missing_ok=True)
        return {path: read_record(path) for path in contents}


def run_bandit(rollouts: Rollouts, deltas: Sequence[float]) -> dict[Path, Record]:
    protocol = rollouts.facts["rollout"]
    policy = bandit.UpperBoundPolicy(rollouts.model, **protocol)
    results = {str(d): rollouts.part(str(d), partial(bandit.play, policy, d, **protocol, show=True)) for d in deltas}
    references = {
        name: {str(delta): bandit.play(reference, delta, **protocol) for delta in deltas}
        for name, reference in bandit.REFERENCE_POLICIES.items()
    }
    content = {"results": results, "references": references, "own_protocol": rollouts.model.accepts_missing}
    return rollouts.finish("bandit", FULL_BANDIT, {rollouts.path: content})


def run_bo(
    rollouts: Rollouts, kernels: Sequence[KernelName], fitted_gp: bool, rules: dict[Path, bool]
) -> dict[Path, Record]:
    """``rules`` names a record for each search by the model, and says whether that search may repeat a point."""
    functions, steps, seed = (rollouts.facts["rollout"][name] for name in ("functions", "steps", "seed"))
    model = bayesopt.model_surrogate(rollouts.model)
    references: dict[str, Any] = {"Random search": {}} | ({"Fitted GP": {}} if fitted_gp else {})
    contents: dict[Path, dict[str, Any]] = {
        path: {"repeats": repeats, "results": {}, "references": references} for path, repeats in rules.items()
    }

    def search(
        surrogate: bayesopt.Surrogate, repeats: bool, title: str, values: torch.Tensor, first: torch.Tensor
    ) -> dict[str, Any]:
        seed_torch(seed, title, 0, rollouts.model.device)
        visited = bayesopt.optimise(surrogate, values, first, steps, title, repeats=repeats)
        if surrogate is not model:
            return bayesopt.simple_regret(values, visited)
        shown = [step for step in WALKTHROUGH_STEPS if step <= steps]
        return bayesopt.simple_regret(values, visited) | {
            "example": bayesopt.walkthrough(model, values[0], visited[0], shown)
        }

    for kernel in kernels:
        values, picks = bayesopt.draw_objectives(kernel, functions, seed)
        references["Random search"][kernel] = bayesopt.simple_regret(values, picks[:, : steps + 1])
        searches = [
            ("model" if repeats else "model, no repeats", model, repeats, contents[path]["results"])
            for path, repeats in rules.items()
        ]
        searches += [("fitted GP", FittedGP(kernel, seed), False, references["Fitted GP"])] if fitted_gp else []
        for name, surrogate, repeats, into in searches:
            title = f"{kernel}, {name}"
            into[kernel] = rollouts.part(title, partial(search, surrogate, repeats, title, values, picks[:, 0]))
    return rollouts.finish("bo", FULL_BO, contents)

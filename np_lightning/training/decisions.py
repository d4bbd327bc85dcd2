"""The bandit and Bayesian optimisation, from a checkpoint to a result record."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from np_lightning.data.gp_prior import KERNELS, KernelName
from np_lightning.errors import OutsideTraining, UsageError, require_positive
from np_lightning.evaluation import bandit, bayesopt
from np_lightning.evaluation.bandit import DELTAS
from np_lightning.evaluation.fitted_gp import FittedGP
from np_lightning.models import NeuralProcess
from np_lightning.models.restoring import restore
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, listed, write_record
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import write_text
from np_lightning.storage.ownership import require_free

FULL_BANDIT, FULL_BO = {"runs": 50, "steps": 2000}, {"functions": 100, "steps": 100}
WALKTHROUGH_STEPS = (1, 3, 6, 10)


class Rollouts:
    """A model, and the parts of its record so far. An interrupted command starts again at its unfinished part."""

    def __init__(
        self, source: str, path: Path, device: str, samples: int | None, sizes: dict[str, int], seed: int
    ) -> None:
        require_positive(**sizes, samples=1 if samples is None else samples)
        if seed < 0:
            raise UsageError(f"seed must not be negative, got {seed}.")
        checkpoint = checkpoint_format.read(source)
        entry = checkpoint[checkpoint_format.KEY]
        if samples and "num_samples" in entry["model"]["init_args"]:
            entry["model"]["init_args"]["num_samples"] = samples
        self.model, self.path, self.sizes = restore(checkpoint, NeuralProcess).to(device), path, sizes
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

    def finish(self, kind: str, full: dict[str, int], contents: dict[Path, dict[str, Any]]) -> list[Path]:
        shortened = any(self.sizes[name] < size for name, size in full.items())
        for path, content in contents.items():
            identity = identify(self.facts | {"kind": kind}, None, self.training)
            record = {**self.facts, "identity": identity, "shortened_test": shortened, **content}
            write_record(path, kind, record, self.model.device)
        self.progress.unlink(missing_ok=True)
        return list(contents)


def play_bandit(
    model: str,
    out: str = "runs/bandit",
    runs: int = 50,
    steps: int = 2000,
    deltas: list[float] | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Play the wheel bandit by the highest mean + std, beside two reference policies.

    Args:
        model: A checkpoint or run folder, trained on the wheel.
        out: The folder for the record, tables and figures.
        runs: Independent runs for each δ.
        steps: Points in a run.
        deltas: Radii of the low-reward disk, by default 0.7 0.9 0.95 0.99 0.995.
        samples: Draws of a latent or bootstrap model, by default the checkpoint's.
        seed: Seed of the points and the noise.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
    """
    if not all(0 < delta < 1 for delta in deltas or DELTAS):
        raise UsageError(f"deltas must lie between 0 and 1, got {deltas}.")
    path, deltas = Path(out, "bandit.json").expanduser(), deltas or list(DELTAS)
    require_free([path], overwrite)
    sizes = {"runs": runs, "steps": steps}
    rollouts = Rollouts(model, path, choose_device(device, threads), samples, sizes, seed)
    protocol = rollouts.facts["rollout"]
    policy = bandit.UpperBoundPolicy(rollouts.model, **protocol)
    results = {str(d): rollouts.part(str(d), partial(bandit.play, policy, d, **protocol, show=True)) for d in deltas}
    references = {
        name: {str(delta): bandit.play(reference, delta, **protocol) for delta in deltas}
        for name, reference in bandit.REFERENCE_POLICIES.items()
    }
    content = {"results": results, "references": references, "own_protocol": rollouts.model.accepts_missing}
    return rollouts.finish("bandit", FULL_BANDIT, {path: content})


def optimise(
    model: str,
    out: str = "runs/bo",
    functions: int = 100,
    steps: int = 100,
    kernels: list[KernelName] | None = None,
    fitted_gp: bool = True,
    repeats: bool | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Minimise GP draws by expected improvement, beside random search and a fitted GP.

    Args:
        model: A checkpoint, a run folder or shipped weights, trained on 1-D GP draws.
        out: The folder for the record, tables and figures.
        functions: Objectives for each kernel.
        steps: Evaluations after the random first one.
        kernels: The objectives' kernels, by default all three.
        fitted_gp: Also run the GP with fitted hyperparameters.
        repeats: Whether the model may evaluate a point again. The paper's may, and random search and the fitted GP
            may not, so by default it searches both ways.
        samples: Draws of a latent or bootstrap model, by default the checkpoint's.
        seed: Seed of the objectives and starting points.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
    """
    if steps >= 1000:
        raise UsageError(f"steps must be fewer than the grid's 1,000 points, got {steps}.")
    path, second = (Path(out, name).expanduser() for name in ("bo.json", "bo_no_repeats.json"))
    require_free([path, second], overwrite)
    sizes = {"functions": functions, "steps": steps}
    rollouts = Rollouts(model, path, choose_device(device, threads), samples, sizes, seed)
    network = bayesopt.model_surrogate(rollouts.model)
    references: dict[str, Any] = {"Random search": {}}
    if fitted_gp:
        references["Fitted GP"] = {}
    rules = {path: True, second: False} if repeats is None else {path: repeats}
    contents: dict[Path, dict[str, Any]] = {
        record: {"repeats": rule, "results": {}, "references": references} for record, rule in rules.items()
    }

    def search(surrogate: bayesopt.Surrogate, rule: bool, title: str) -> dict[str, Any]:
        seed_torch(seed, title, 0, rollouts.model.device)
        visited = bayesopt.optimise(surrogate, values, picks[:, 0], steps, title, repeats=rule)
        result: dict[str, Any] = bayesopt.simple_regret(values, visited)
        if surrogate is network:
            shown = [step for step in WALKTHROUGH_STEPS if step <= steps]
            result["example"] = bayesopt.walkthrough(network, values[0], visited[0], shown)
        return result

    for kernel in kernels or KERNELS:
        values, picks = bayesopt.draw_objectives(kernel, functions, seed)
        references["Random search"][kernel] = bayesopt.simple_regret(values, picks[:, : steps + 1])
        for record, rule in rules.items():
            title = f"{kernel}, model" if rule else f"{kernel}, model, no repeats"
            contents[record]["results"][kernel] = rollouts.part(title, partial(search, network, rule, title))
        if fitted_gp:
            title = f"{kernel}, fitted GP"
            references["Fitted GP"][kernel] = rollouts.part(
                title, partial(search, FittedGP(kernel, seed), False, title)
            )
    written = rollouts.finish("bo", FULL_BO, contents)
    if second not in written:  # an earlier search's, which a report would mix with this one
        second.unlink(missing_ok=True)
    return written

"""What the bandit and Bayesian optimisation share: a model, the progress so far, and the record."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from np_lightning.errors import OutsideTraining, UsageError, require_positive
from np_lightning.models import NeuralProcess
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, listed, write_record
from np_lightning.runtime.seeding import seed_torch
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import write_text
from np_lightning.storage.restoring import restore


class Rollouts:
    """A model, and the parts of its record so far. An interrupted command starts again at its unfinished part."""

    def __init__(self, source: str, path: Path, device: str, samples: int | None) -> None:
        require_positive(samples=1 if samples is None else samples)
        checkpoint = checkpoint_format.read(source)
        entry = checkpoint[checkpoint_format.KEY]
        if samples and "num_samples" in entry["model"]["init_args"]:
            entry["model"]["init_args"]["num_samples"] = samples
        self.model, self.path = restore(checkpoint, NeuralProcess).to(device), path
        weights = hashlib.sha256(checkpoint_format.locate(source).read_bytes()).hexdigest()[:12]
        self.facts = {"model": describe_model(self.model), "run": entry.get("run", {}), "weights": weights}
        self.training = entry.get("training")
        self.progress = path.with_name(f".{path.stem}-progress.json")

    def plan(self, seed: int, **sizes: int) -> dict[str, Any]:
        """Comes before the first part. Returns its arguments."""
        require_positive(**sizes)
        if seed < 0:
            raise UsageError(f"seed must not be negative, got {seed}.")
        self.facts["rollout"] = {**sizes, "seed": seed}
        return self.facts["rollout"]

    @cached_property
    def parts(self) -> dict[str, Any]:
        """Read at the first use, when ``facts`` is complete."""
        saved = json.loads(self.progress.read_text(encoding="utf-8")) if self.progress.exists() else {}
        return saved["parts"] if saved.get("facts") == self.facts else {}

    def part(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if name not in self.parts:
            seed_torch(self.facts["rollout"]["seed"], name, 0, self.model.device)
            started = time.monotonic()
            with warnings.catch_warnings(action="ignore", category=OutsideTraining):  # a search starts from one point
                found = compute()
            self.parts[name] = {"seconds": time.monotonic() - started} | found  # one from a cache has its own
            write_text(self.progress, json.dumps({"facts": self.facts, "parts": self.parts}, default=listed))
        return self.parts[name]

    def finish(self, kind: str, full: dict[str, int], contents: dict[Path, dict[str, Any]]) -> list[Path]:
        shortened = any(self.facts["rollout"][name] < size for name, size in full.items())
        for path, content in contents.items():
            identity = identify(self.facts | {"kind": kind}, None, self.training)
            record = {**self.facts, "identity": identity, "shortened_test": shortened, **content}
            write_record(path, kind, record, self.model.device)
        self.progress.unlink(missing_ok=True)
        return list(contents)

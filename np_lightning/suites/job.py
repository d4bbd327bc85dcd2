"""A suite's unit of work."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from np_lightning.settings.config_files import merge
from np_lightning.settings.schema import as_stored, decisive, flatten

RECORD_NAMES = {"test": "result", "validate": "val_result"}


@dataclass(frozen=True)
class Job:
    """A training or a measurement, with a folder of its own."""

    kind: str  # "test", "validate", or the command that measures
    entry: str  # its name under the suite's ``models``
    task: str
    seed: int
    folder: Path
    settings: dict[str, Any] = field(compare=False)  # the config of the model's training
    options: dict[str, Any] = field(compare=False, default_factory=dict)  # options of a rollout or measurement
    needs: "Job | None" = None
    ablation: bool = False
    grid: tuple["Job", ...] = field(compare=False, default=())  # the sweep whose pick it trains
    point: dict[str, Any] = field(compare=False, default_factory=dict)  # its settings, if it is part of one
    #: The class and arguments in the checkpoint of ``init``. They stay out of the settings, which go to the parser.
    saved_model: dict[str, Any] = field(compare=False, default_factory=dict)

    @property
    def name(self) -> str:
        return "/".join(self.folder.parts[-3 if self.needs or self.point else -2 :])

    @property
    def record(self) -> Path:
        return self.folder / f"{self.entry if self.kind == 'scaling' else RECORD_NAMES.get(self.kind, self.kind)}.json"

    @property
    def searches_test_functions(self) -> bool:
        return self.kind == "bo" and self.options.get("dim", 1) != 1

    @property
    def parts(self) -> str:
        """Equal for jobs with the same model and data."""
        return json.dumps([self.settings.get(key) for key in ("model", "data", "init")], sort_keys=True, default=str)

    @property
    def fingerprint(self) -> str:
        """Of all that decides the job's result."""
        settings = merge(self.settings, {"model": self.saved_model})
        if self.kind == "scaling":
            facts = [flatten(settings["model"]), None, self.options]
        else:
            facts = [as_stored(decisive(settings)), settings.get("eval_batches"), self.options]
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]

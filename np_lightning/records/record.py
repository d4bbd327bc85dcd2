"""Result records: JSON files that say what was measured, on which data, and with what."""

import json
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from np_lightning import __version__
from np_lightning.errors import UsageError
from np_lightning.migrations.records import upgraded
from np_lightning.models import NeuralProcess
from np_lightning.records.fingerprint import fingerprint
from np_lightning.records.identity import own_name
from np_lightning.runtime.cores import allowed_cores
from np_lightning.runtime.devices import device_name
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import write_text

RECORD_FORMAT = 2
ARRAY_DECIMALS = 4


class Record(dict[str, Any]):
    """A record that knows its file."""

    def __init__(self, content: dict[str, Any], path: Path | None) -> None:
        super().__init__(content)
        self.path = path


def describe_model(model: NeuralProcess) -> dict[str, Any]:
    spec = checkpoint_format.spec_of(model)
    name, latents = own_name(type(model)), spec["init_args"].get("num_latents")
    return {
        "label": name if latents is None else f"{name} ({latents})",
        **spec,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "joint": model.joint,
        "fingerprint": fingerprint(model),
    }


def write_record(path: Path, kind: str, content: dict[str, Any], device: torch.device, devices: int = 1) -> None:
    record = {
        "format_version": RECORD_FORMAT,
        "kind": kind,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": {
            "device": device_name(device),
            "devices": devices,
            "cpu": _cpu_name(),
            "cores": allowed_cores(),
            "threads": torch.get_num_threads(),
        },
        "versions": {
            "np-lightning": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in ("torch", "lightning", "gpytorch", "numpy")},
        },
        **content,
    }
    # One entry a line keeps the arrays compact and the diffs readable.
    entries = [
        f" {json.dumps(key)}: {json.dumps(value, default=listed, ensure_ascii=False)}" for key, value in record.items()
    ]
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not a result record: {error}") from error
    if not isinstance(record, dict) or not {"format_version", "kind"} <= set(record):
        raise UsageError(f"{path} is not a result record: another program wrote it.")
    if record["format_version"] not in range(1, RECORD_FORMAT + 1):
        raise UsageError(f"{path} has format version {record['format_version']}. Upgrade np-lightning to read it.")
    try:
        return upgraded(record)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a result record: it lacks a usable {error}.") from error


def find_records(folder: Path) -> list[Record]:
    """Every record under a folder, apart from hidden ones. Other programs' JSON files are passed over."""
    paths = [
        path for path in folder.rglob("*.json") if not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    return [Record(read_record(path), path) for path in sorted(paths) if b'"format_version"' in path.read_bytes()]


def records_in(path: Path) -> list[Record]:
    """Of a folder or a file that a user has named, which must have some."""
    records = [Record(read_record(path), path)] if path.is_file() else find_records(path)
    if not records:
        raise UsageError(f"There are no result records under {path}.")
    return records


def is_shortened(run: dict[str, Any]) -> bool:
    return bool(run.get("full_steps")) and run["steps"] < run["full_steps"]


def listed(array: np.ndarray | np.generic) -> Any:
    return (array.astype(float).round(ARRAY_DECIMALS) if array.dtype.kind == "f" else array).tolist()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()

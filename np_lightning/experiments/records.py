"""Result records: JSON files that say what was measured, on which data, and with what."""

import json
import os
import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from np_lightning import __version__, checkpoint_format
from np_lightning.errors import UsageError
from np_lightning.files import write_text
from np_lightning.models import NeuralProcess

FORMAT_VERSION = 1
ARRAY_DECIMALS = 4


def describe_model(model: NeuralProcess) -> dict[str, Any]:
    spec = checkpoint_format.spec_of(model)
    latents = spec["init_args"].get("num_latents")
    name = model.display_name or type(model).__name__
    return {
        "label": name if latents is None else f"{name} ({latents})",
        **spec,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "joint": model.joint,
    }


def write_record(path: Path, kind: str, content: dict[str, Any], device: torch.device, devices: int = 1) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "devices": devices,
            "cpu": _cpu_name(),
            "cores": os.cpu_count(),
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
        f" {json.dumps(key)}: {json.dumps(value, default=_listed, ensure_ascii=False)}" for key, value in record.items()
    ]
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not a result record: {error}") from error
    if not isinstance(record, dict) or not {"format_version", "kind"} <= set(record):
        raise UsageError(f"{path} is not a result record: another program wrote it.")
    if record["format_version"] != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {record['format_version']}. Upgrade np-lightning to read it.")
    return record


def _listed(array: np.ndarray | np.generic) -> Any:
    return (array.astype(float).round(ARRAY_DECIMALS) if array.dtype.kind == "f" else array).tolist()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()

"""Result records: JSON files that say what was measured, on which data, and with what."""

import ast
import hashlib
import json
import platform
import re
import sys
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from np_lightning import __version__, checkpoint_format
from np_lightning.errors import UsageError
from np_lightning.files import write_text
from np_lightning.hardware.cores import allowed_cores
from np_lightning.hardware.devices import device_name
from np_lightning.models import NeuralProcess

FORMAT_VERSION = 1
ARRAY_DECIMALS = 4
LIBRARIES = ("builtins", "torch", "lightning")


def describe_model(model: NeuralProcess) -> dict[str, Any]:
    spec = checkpoint_format.spec_of(model)
    latents = spec["init_args"].get("num_latents")
    name = model.display_name or type(model).__name__
    return {
        "label": name if latents is None else f"{name} ({latents})",
        **spec,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "joint": model.joint,
        "source_hash": source_hash(model),
    }


def source_hash(model: NeuralProcess) -> str:
    """Of the files that define the model and its layers, apart from their comments, docstrings and layout."""
    classes = {cls for module in model.modules() for cls in type(module).__mro__}
    own = {cls.__module__ for cls in classes if cls.__module__.partition(".")[0] not in LIBRARIES}
    return hashlib.sha256("".join(_bare_source(name) for name in sorted(own)).encode()).hexdigest()[:12]


@cache
def _bare_source(module_name: str) -> str:
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if file is None:  # a notebook or an interactive prompt
        return ""
    tree = ast.parse(Path(file).read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return ast.unparse(tree)


def write_record(path: Path, kind: str, content: dict[str, Any], device: torch.device, devices: int = 1) -> None:
    record = {
        "format_version": FORMAT_VERSION,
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
    if record["format_version"] != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {record['format_version']}. Upgrade np-lightning to read it.")
    return record


def find_records(folder: Path) -> list[dict[str, Any]]:
    """Every record under a folder, apart from hidden ones. Other programs' JSON files are passed over."""
    paths = [
        path for path in folder.rglob("*.json") if not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    return [read_record(path) for path in sorted(paths) if b'"format_version"' in path.read_bytes()]


def listed(array: np.ndarray | np.generic) -> Any:
    return (array.astype(float).round(ARRAY_DECIMALS) if array.dtype.kind == "f" else array).tolist()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()

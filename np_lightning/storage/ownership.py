"""Which files a command may replace.

A file that the command names by itself is replaced only if np-lightning wrote it. A file that the user names is
replaced unless it is a checkpoint, a run's own file, a workbook of several sheets, one that the command reads, or one
that its model trained on.
"""

import json
import os
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import is_stream, require_writable
from np_lightning.storage.yaml_files import read_yaml

RUN_FILES = (
    "config.yaml",
    "last.ckpt",
    "best.ckpt",
    "final.ckpt",
    "result.json",
    "result.scores.npz",
    "val_result.json",
    "predictions.png",
    "events.out.tfevents.*",
    "references/*/events.out.tfevents.*",
)


def refuse_foreign(files: Iterable[Path], option: str) -> None:
    """``files`` are in the way of a command, and are not its own."""
    if found := sorted(files):
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        raise UsageError(
            f"This would replace {found[0]}{more}, which np-lightning did not write as it stands. "
            f"Move it, or choose another {option}."
        )


def run_files(folder: Path) -> list[Path]:
    return [file for pattern in RUN_FILES for file in folder.glob(pattern)]


def holds_a_run(folder: Path) -> bool:
    """Whether the ``run_files`` there are a run's own."""
    config = folder / "config.yaml"
    if not config.exists():
        return "settings" in _record_in(folder / "result.json") or _is_saved_by_a_run(folder / "last.ckpt")
    with suppress(UsageError, KeyError, TypeError):
        settings = read_yaml(config)
        # A run writes out even the settings that nobody types. So does --print_config, which adds `overwrite`.
        return "run_dir" in settings and "barebones" in settings["trainer"] and "overwrite" not in settings
    return False


def require_own_records(paths: list[Path], kind: str) -> None:
    for path in paths:
        require_writable(path)
    refuse_foreign((path for path in paths if path.exists() and _record_in(path).get("kind") != kind), "--out")


def require_free(records: list[Path], overwrite: bool) -> None:
    """For records of the kind that the first is named after."""
    require_own_records(records, kind=records[0].stem)
    for record in records:
        if record.exists() and not overwrite:
            raise UsageError(f"{record} exists already. Choose another --out, or pass --overwrite.")


def output_file(name: str | Path, option: str, also_used: Iterable[Any] = (), model: Any = None) -> Path:
    """The path that a user has named for an output, once it is known to cost them nothing else.

    ``model`` is the one that the command uses, or where its checkpoint is.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        raise UsageError(f"{option} names the folder {name}, and needs a file.")
    real = Path(os.path.realpath(path))
    if is_stream(path) and not path.is_file():
        return path
    weights = checkpoint_format.locate(model) if isinstance(model, str | Path) else None
    if any(_same_file(real, Path(other).expanduser()) for other in (weights, *also_used) if other):
        what = "this command also uses"
    elif real.exists() and _is_checkpoint(real):
        what = "is a checkpoint"
    elif (any(map(real.match, RUN_FILES)) and holds_a_run(real.parent)) or "settings" in _record_in(real):
        what = "is a run's own file"
    elif real.exists() and (sheets := _count_sheets(real)) > 1:
        what = f"is a workbook of {sheets} sheets"
    elif real.exists() and any(map(real.samefile, _training_files(weights or model))):
        what = "the model trained on"
    else:
        require_writable(path)
        return path
    raise UsageError(f"{option} would replace {name}, which {what}. Choose another file.")


def _same_file(real: Path, other: Path) -> bool:
    return real.samefile(other) if real.exists() and other.exists() else real == Path(os.path.realpath(other))


def _is_checkpoint(file: Path) -> bool:
    """Ours or anyone's: torch saves a zip archive that holds data.pkl."""
    return file.suffix == ".ckpt" or any(name.endswith("/data.pkl") for name in _archived_names(file))


def _count_sheets(file: Path) -> int:
    return sum(bool(re.fullmatch(r"xl/\w+sheets/[^/]+", name)) for name in _archived_names(file))


def _archived_names(file: Path) -> list[str]:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return archive.namelist()
    return []


def _training_files(model: Any) -> list[str]:
    """The files that the arguments of its DataModule name."""
    if isinstance(model, Path):
        data = checkpoint_format.read(model)[checkpoint_format.KEY].get("data")
    else:
        data = getattr(model, "trained_on", None)
    values = data["init_args"].values() if data else []
    return [value for value in values if isinstance(value, str) and os.path.isfile(value)]  # noqa: PTH113, for any text


def _is_saved_by_a_run(file: Path) -> bool:
    with suppress(UsageError):
        checkpoint = checkpoint_format.read(file)
        return "optimizer_states" in checkpoint and "run" in checkpoint[checkpoint_format.KEY]
    return False


def _record_in(file: Path) -> dict[str, Any]:
    """Empty unless the file is a result record."""
    with suppress(OSError, ValueError, RecursionError):
        record = json.loads(file.read_bytes()) if file.suffix == ".json" else None
        if isinstance(record, dict) and {"format_version", "kind"} <= set(record):
            return record
    return {}

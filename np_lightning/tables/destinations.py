"""The files that ``--out`` and ``--plot`` name, checked before the work begins."""

from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.storage.ownership import output_file
from np_lightning.tables.formats.kinds import check_writable

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def file_to_write(name: str | Path | None, option: str, model: Any, *also_used: Any) -> Path | None:
    """An ``unused_file`` for a table, or for the picture of ``--plot``."""
    path = unused_file(name, option, model, *also_used)
    if path is not None and option != "--plot":
        check_writable(path)
    elif path is not None and path.suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"--plot must end in one of {' '.join(PICTURE_SUFFIXES)}, got {name}.")
    return path


def picture_file(plot: str | Path | None, model: Any, *also_used: Any) -> Path | None:
    return file_to_write(plot, "--plot", model, *also_used)


def unused_file(name: str | Path | None, option: str, model: Any, *also_used: Any) -> Path | None:
    """Refuses to replace the model's checkpoint, what it trained on, or any of ``also_used`` that is a file."""
    if name is None:
        return None
    return output_file(name, option, [each for each in also_used if isinstance(each, str | Path)], model)

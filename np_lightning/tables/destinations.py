"""The files that ``--out`` and ``--plot`` name, checked before the work begins."""

from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.tables.reading import check_kind

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def file_to_write(name: str | Path | None, option: str, model: Any, *also_used: Any) -> Path | None:
    """Refuses to replace the model's checkpoint, or any of ``also_used`` that is a file."""
    if name is None:
        return None
    check_kind(Path(name))
    weights = checkpoint_format.locate(model) if isinstance(model, str | Path) else None
    return output_file(name, option, [each for each in (weights, *also_used) if isinstance(each, str | Path)])


def picture_file(plot: str | Path | None, model: Any, *also_used: Any) -> Path | None:
    if plot is not None and Path(plot).suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"--plot must end in one of {' '.join(PICTURE_SUFFIXES)}, got {plot}.")
    return file_to_write(plot, "--plot", model, *also_used)

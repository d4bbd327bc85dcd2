"""Files that are written whole or not at all."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from np_lightning.errors import UsageError

REPLACE_TRIES, SECONDS_BETWEEN_TRIES = 20, 0.1
#: A partial file that has not changed for so long was left by a killed command.
ABANDONED_SECONDS = 24 * 3600


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, whose content becomes ``target``'s once the block has succeeded.

    A link is followed and a file keeps its mode. A pipe or a device is written to, and stays what it is.
    Each writer has a partial file of its own, so of two at once the later one's stays, whole.
    """
    target = target.expanduser()
    if is_stream(target):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, target.name)
            with Path(folder, target.name).open("rb") as whole, target.open("ab") as stream:
                shutil.copyfileobj(whole, stream)
        return

    require_writable(target)
    real = Path(os.path.realpath(target))
    real.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(real.parent)
    # Beside the target, since a rename is atomic only within one file system.
    partial = real.with_name(f".partial-{uuid.uuid4().hex}{target.suffix}")
    try:
        if real.exists():
            partial.touch(0o600)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if real.exists():
            shutil.copymode(real, partial)
        _replace(partial, real)
    finally:
        partial.unlink(missing_ok=True)


def require_writable(target: Path) -> None:
    """Refuse now what would fail after the work. A read-only file is refused too, though a rename could replace it."""
    if is_stream(target):
        return
    real = Path(os.path.realpath(target))
    if real.exists() and not (real.stat().st_mode & 0o222 and os.access(real, os.W_OK)):
        raise UsageError(f"Cannot write {target}: it is read-only.")
    folder = next(parent for parent in real.parents if parent.exists())
    if not folder.is_dir():
        raise UsageError(f"Cannot write {target}: {folder} is a file, not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write {target}: the folder {folder} is read-only.")


def write_text(target: Path, text: str) -> None:
    with replacing(target) as partial:
        partial.write_text(text, encoding="utf-8")


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def is_stream(path: Path) -> bool:
    """Anything but a regular file, and also the file behind standard output, which the shell has open."""
    return path.exists() and (not path.is_file() or is_standard_output(path))


def is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


def _remove_abandoned(folder: Path) -> None:
    for partial in folder.glob(f".partial-{'[0-9a-f]' * 32}*"):
        with suppress(OSError):  # it has just been finished, or is another user's
            if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


def _replace(partial: Path, target: Path) -> None:
    """Windows refuses while another process reads the target."""
    for _ in range(REPLACE_TRIES - 1):
        with suppress(PermissionError):
            partial.replace(target)
            return
        time.sleep(SECONDS_BETWEEN_TRIES)
    partial.replace(target)

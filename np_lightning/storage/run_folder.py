"""A run's folder: who may use it, and with which settings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from np_lightning.errors import UsageError
from np_lightning.storage.checkpoints import export_weights
from np_lightning.storage.files import require_writable, write_text
from np_lightning.storage.ownership import holds_a_run, refuse_foreign, run_files
from np_lightning.storage.yaml_files import dump_yaml


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.checkpoint = path / "last.ckpt"
        self.best = path / "best.ckpt"
        self.final = path / "final.ckpt"
        self.record = path / "result.json"
        self.validation = path / "val_result.json"
        self.picture = path / "predictions.png"

    @contextmanager
    def locked(self, option: str = "--run_dir") -> Iterator[None]:
        """The operating system releases the lock however the process ends, where the file system has locks."""
        require_writable(self.config)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"Another process is using {self.path}. Stop it first, or choose another folder with {option}.\n"
                f"On a file system without locks, a killed process leaves {lock.lock_file} behind. "
                "Delete that file only if no job, on any machine, is using the folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def require_own(self) -> None:
        """Refuse a folder in which someone else's files have the names of a run's."""
        if not holds_a_run(self.path):
            refuse_foreign(run_files(self.path), "--run_dir")

    def has_progress(self) -> bool:
        return self.checkpoint.exists() or self.record.exists()

    def claim(self, config: dict[str, Any], overwrite: bool, keep_weights: bool = False) -> None:
        """Record the settings, and discard the earlier run if that is asked for.

        A run that starts from given weights may have them from this folder. With ``keep_weights`` they stay until it
        has saved, but lose their training state, so that nothing continues them under the new settings.
        """
        for file in run_files(self.path):
            require_writable(file)
        if overwrite:
            kept = {self.config}
            if keep_weights:
                kept |= {self.best, self.final}
                with suppress(UsageError):  # there is none that can be read
                    export_weights(self.checkpoint, self.checkpoint)
                    kept.add(self.checkpoint)
            for file in set(run_files(self.path)) - kept:
                file.unlink()
        write_text(self.config, dump_yaml(config))

    def drop_outdated_weights(self) -> None:
        """After a save. best.ckpt and final.ckpt follow from a finished last.ckpt, and would be taken before it."""
        for file in (self.final, self.best):
            file.unlink(missing_ok=True)

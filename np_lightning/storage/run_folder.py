"""A run's folder: who may use it, and with which settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from np_lightning.errors import UsageError
from np_lightning.storage.files import write_text
from np_lightning.storage.ownership import holds_a_run, refuse_foreign, run_files

#: Settings that say where or how fast a run goes, not what it computes. A resumed run may change them.
OPERATIONAL = (
    "run_dir",
    "name",
    "compile",
    "recompute",
    "threads",
    "checkpoint_seconds",
    "eval_batches",
    "test",
    "metrics",
    "data.init_args.num_workers",
    "data.init_args.cache_dir",
    "data.init_args.download",
    "trainer.accelerator",
    "trainer.strategy",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.logger",
    "trainer.profiler",
    "trainer.max_time",
    "trainer.log_every_n_steps",
    "trainer.val_check_interval",
    "trainer.enable_progress_bar",
    "trainer.enable_model_summary",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.checkpoint = path / "last.ckpt"
        self.best = path / "best.ckpt"
        self.record = path / "result.json"
        self.validation = path / "val_result.json"
        self.picture = path / "predictions.png"

    @contextmanager
    def locked(self, option: str = "--run_dir") -> Iterator[None]:
        """The operating system releases the lock however the process ends, so it is never stale."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"Another process is using {self.path}. Stop it first, or choose another folder with {option}."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def check(self, config: dict[str, Any], overwrite: bool) -> None:
        """Refuse a folder with someone else's files, or with progress that was made with other settings."""
        if not holds_a_run(self.path):
            refuse_foreign(run_files(self.path), "--run_dir")
        elif not overwrite and (self.checkpoint.exists() or self.record.exists()):
            self._require_same(config)

    def claim(self, config: dict[str, Any], overwrite: bool) -> None:
        """After ``check``: record the settings, and discard the earlier run if that is asked for."""
        for file in run_files(self.path) if overwrite else []:
            if file != self.config:
                file.unlink()
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def _saved_config(self) -> dict[str, Any]:
        return flatten(yaml.safe_load(self.config.read_text(encoding="utf-8")) or {})

    def _require_same(self, config: dict[str, Any]) -> None:
        remedy = "Choose another folder with --run_dir, or pass --overwrite to discard that run."
        if not self.config.exists():
            raise UsageError(f"{self.path} holds a run without its config.yaml. {remedy}")
        saved, asked = essential(self._saved_config()), essential(flatten(config))
        # Keys on one side only belong to another class, which class_path shows, or to another version.
        changes = [
            f"  {key}: {saved[key]} there, {asked[key]} here"
            for key in asked
            if saved.get(key, asked[key]) != asked[key]
        ]
        if changes:
            raise UsageError("\n".join([f"{self.path} holds a run with different settings:", *changes[:5], remedy]))


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def essential(flat: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide a run's result."""
    return {
        key: value for key, value in flat.items() if not any(f"{key}.".startswith(f"{name}.") for name in OPERATIONAL)
    }

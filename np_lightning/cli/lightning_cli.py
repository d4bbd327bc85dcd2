"""The LightningCLI behind ``fit``, ``validate`` and ``test``."""

import json
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from np_lightning import config_files
from np_lightning.cli.messages import explain_refusal
from np_lightning.cli.user_code import Parser
from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError, require_positive
from np_lightning.models import NeuralProcess
from np_lightning.training.guard import RunStopped

TRAINER_DEFAULTS = {
    "devices": 1,
    "check_val_every_n_epoch": None,
    "val_check_interval": 1000,
    "log_every_n_steps": 50,
    "num_sanity_val_steps": 0,
    "enable_checkpointing": False,  # RunGuard saves instead
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # the batch stream shards itself
}

PRECISIONS = ("32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed")

#: Lightning's advice that does not apply to generated, endless, seeded batches.
IRRELEVANT_WARNINGS = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*LeafSpec.*",
    "Using `DistributedSampler` with the dataloaders",
    "You're resuming from a checkpoint that ended before the epoch ended",
    "`.*_step` returned `None`",
    "Experiment logs directory .* exists",
)


class NeuralProcessCLI(LightningCLI):
    """Parses and builds the model, the data and, on request, the Trainer. The commands run them."""

    def __init__(self, command: str, settings: dict[str, Any], args: list[str], description: str) -> None:
        self.settings = settings
        super().__init__(
            NeuralProcess,
            TaskDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            trainer_defaults=TRAINER_DEFAULTS,
            parser_kwargs={
                "prog": f"np-lightning {command}",
                "description": description,
                "allow_abbrev": False,
                "exit_on_error": False,
            },
            args=args,
            run=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seed_everything", "--seed", type=int, default=0, help="Seed of the weights and training tasks."
        )
        parser.add_argument("--threads", type=int | None, help="CPU threads. By default torch chooses.")
        parser.add_argument("--eval_batches", type=int | None, help="Score at most this many batches of each split.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        # --seed 1e3 and --trainer.max_steps=1e5 count things, like their forms in a file.
        args = [
            re.sub(r"(^|=)(\d+\.?\d*[eE]\+?\d+)$", lambda m: f"{m[1]}{config_files.number_from(m[2])}", arg)
            for arg in args
        ]
        try:
            self.config = parser.parse_args([f"--config={json.dumps(self.settings, default=str)}", *args])
        except ArgumentError as error:
            raise explain_refusal(str(error), parser, self.settings, args) from error

    def _parse_ckpt_path(self) -> None:
        """The commands read checkpoints themselves."""

    def before_instantiate_classes(self) -> None:
        given = {name: self.config[name] for name in ("threads", "eval_batches") if self.config[name] is not None}
        require_positive(**given)
        if self.config.threads:
            torch.set_num_threads(self.config.threads)

    def _set_seed(self) -> None:
        if not 0 <= self.config.seed_everything < 2**32:
            raise UsageError(f"--seed must lie between 0 and 2^32 - 1, got {self.config.seed_everything}.")
        super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # jsonargparse wraps what a constructor raises
            raise _innermost_usage_error(error) or error from None

    def resolved(self) -> dict[str, Any]:
        """Every setting, as plain values."""
        return yaml.safe_load(self.parser.dump(self.config, skip_unset=False, format="yaml"))

    def make_trainer(self, callbacks: list[Callback], logger: Logger | None) -> Trainer:
        options = vars(self.config_init.trainer).copy()
        theirs = _as_list(options["callbacks"])
        if options["enable_progress_bar"] is False or any(isinstance(callback, ProgressBar) for callback in theirs):
            callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
        options["callbacks"] = [*callbacks, *theirs]
        options["logger"] = [logger, *_as_list(options["logger"])] if logger else False
        _check_hardware(options)
        try:
            return Trainer(**options)
        except (MisconfigurationException, ValueError) as error:
            raise UsageError(f"Lightning refused the --trainer settings: {error}") from error


def read_configs(args: list[str]) -> tuple[dict[str, Any], list[str], list[str]]:
    """The merged ``--config`` files, their names, and the other arguments."""
    parser = Parser()
    parser.add_argument("-c", "--config", action="append", default=[])
    known, rest = parser.parse_known_args(args)
    paths = [config_files.find(name) for name in known.config]
    settings: dict[str, Any] = {}
    for path in paths:
        settings = config_files.merge(settings, config_files.load(path))
    return settings, [path.stem for path in paths], rest


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's adverts and irrelevant advice, and end a stopped run with its message and exit code."""
    for name in ("lightning.pytorch", "lightning.fabric", "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in IRRELEVANT_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except RunStopped as stop:
            # Lightning kills rank 0 if another rank exits with an error, so only rank 0 reports.
            if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
                print(stop, file=sys.stderr)
                sys.exit(stop.exit_code)


def _check_hardware(options: dict[str, Any]) -> None:
    if options["accelerator"] in ("gpu", "cuda") and not (torch.cuda.is_available() or torch.mps.is_available()):
        raise UsageError("--trainer.accelerator asks for a GPU, but torch finds none. Use --trainer.accelerator cpu.")
    if options["precision"] is not None and str(options["precision"]) not in PRECISIONS:
        raise UsageError(f"--trainer.precision must be 32-true, bf16-mixed or 16-mixed, got {options['precision']}.")


def _as_list(value: Any) -> list:
    return value if isinstance(value, list) else [] if value is None or isinstance(value, bool) else [value]


def _innermost_usage_error(error: BaseException | None) -> UsageError | None:
    while error is not None and not isinstance(error, UsageError):
        error = error.__cause__
    return error

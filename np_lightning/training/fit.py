"""One training run, from an empty or half-finished folder to its result record."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_only

from np_lightning.data import TableDataModule, TaskDataModule
from np_lightning.data.base import TRAIN
from np_lightning.data.table import MAX_TASK_HASHES
from np_lightning.drawing import draw_preview
from np_lightning.errors import UsageError, explaining_memory
from np_lightning.loops.data_units import agree_with_data
from np_lightning.loops.step_log import StepLog
from np_lightning.models import NeuralProcess, PooledNP
from np_lightning.models.initialisation import align
from np_lightning.records.record import describe_model, is_shortened, read_record
from np_lightning.records.task_scores import KeepTaskScores
from np_lightning.records.user_code import beyond_settings
from np_lightning.runtime.devices import device_name, why_no_gpu_is_used
from np_lightning.runtime.isolation import contained_lightning
from np_lightning.runtime.seeding import seed_torch
from np_lightning.settings.plan import Config, Plan, make_plan
from np_lightning.settings.schema import Flat, as_stored, decisive, role_of
from np_lightning.settings.trainer import as_list, make_trainer, max_seconds
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoints import export_weights
from np_lightning.storage.figures import save_figure
from np_lightning.storage.restoring import load_weights
from np_lightning.storage.run_folder import RunFolder
from np_lightning.training.best import KeepBest
from np_lightning.training.board import Board, RunLogger
from np_lightning.training.guard import OutOfTime, RunGuard
from np_lightning.training.learning_signs import LearningSigns
from np_lightning.training.progress import StepProgress
from np_lightning.training.refit import refit
from np_lightning.training.reseed import Reseed
from np_lightning.training.run_checks import require_same_code, require_same_data, require_same_settings
from np_lightning.training.scoring import score, write_scored
from np_lightning.training.summary import summary, verdict
from np_lightning.training.threads import YieldThreads

STEPS_PER_TEST_BATCH, MIN_SHORT_TEST = 10, 10
MEMORY_SETTINGS = "data.batch_size, data.max_points, or the model's width or num_latents"


class Run(NamedTuple):
    """What ``fit`` returns. ``record`` is None if ``trainer.max_time`` has stopped it, and on ranks other than 0."""

    model: NeuralProcess
    record: dict[str, Any] | None
    folder: Path

    def __repr__(self) -> str:
        return f"<Run of {type(self.model).__name__} in {self.folder}{'' if self.record else ', unfinished'}>"


def fit(
    config: Config | Sequence[Config],
    overrides: Mapping[str, Any] | Sequence[str],
    model: NeuralProcess | None,
    data: TaskDataModule | None,
    run_dir: str | Path | None,
) -> Run:
    """Behind ``np_lightning.fit``, which describes the arguments."""
    with contained_lightning(), explaining_memory(MEMORY_SETTINGS):
        plan = make_plan(config, overrides, model, data, run_dir)
        training = Training(plan)
        try:
            record = training.run()
        except OutOfTime as stop:
            say(str(stop))
            record = None
        finally:
            plan.model.trainer = plan.data.trainer = None  # type: ignore[assignment]
        return Run(plan.model.cpu().eval(), record, training.folder.path)


@rank_zero_only
def say(text: str) -> None:
    print(text, flush=True)


class Training:
    def __init__(self, plan: Plan) -> None:
        self.plan, config = plan, plan.config
        self.folder = RunFolder(Path(config["run_dir"]).expanduser())
        recorded = _recorded_settings(config, plan.data)
        self.settings = as_stored(recorded)
        self.facts = {"name": config["name"], "seed": config["seed_everything"], "full_steps": config["full_steps"]}
        self.facts |= beyond_settings(plan.model, plan.data, as_list(plan.trainer["callbacks"]))
        log = StepLog(_shown(recorded))
        limit = max_seconds(plan.trainer)
        self.guard = RunGuard(self.folder, config["checkpoint_seconds"], self.facts, log, limit)
        self.guard.entries["training"], self.guard.overwrites = self.settings, plan.overwrite
        self.record = self.folder.record if config["test"] else self.folder.validation
        self.logger, self.keeper = RunLogger(self.folder.path), KeepBest()
        callbacks = [Reseed(self.facts["seed"]), log, Board(self.logger, plan.data), self.guard, StepProgress(log)]
        callbacks += [KeepTaskScores(), LearningSigns(plan.data)]
        if config["keep_best"]:
            callbacks.append(self.keeper)
        if not config["threads"]:
            callbacks.append(YieldThreads())
        self.trainer = make_trainer(plan.trainer, callbacks, self.logger)
        for saver in self.trainer.checkpoint_callbacks:
            if (place := getattr(saver, "dirpath", None)) and Path(place).resolve() == self.folder.path.resolve():
                raise UsageError(f"{type(saver).__name__} could replace the run's last.ckpt. Give it another dirpath.")

    def run(self) -> dict[str, Any] | None:
        """Train, or continue training, then test the final weights and write the record."""
        folder, overwrite, first_rank = self.folder, self.plan.overwrite, self.trainer.is_global_zero
        watch = f"Watch it with: tensorboard --logdir {shlex.quote(str(folder.path))}"
        say(f"{_introduction(self.plan.model, self.trainer)}\nRun folder: {folder.path}\n{watch}")
        with folder.locked() if first_rank else nullcontext():
            if first_rank:
                folder.require_own()
                if folder.has_progress() and not overwrite:
                    if folder.checkpoint.exists() and not self.record.exists():
                        _run_facts(folder)  # refuses mere weights
                    require_same_settings(folder, self.plan)
                    require_same_data(folder, self.plan.data)
                    require_same_code(folder, self.plan.model, self.facts)
            # Ranks that a cluster starts together may get here before rank 0 has cleared the folder.
            if self.record.exists() and not overwrite:
                say("This run is finished. Pass --overwrite to repeat it.")
                if folder.best.exists() or folder.checkpoint.exists():
                    load_weights(self.plan.model, checkpoint_format.read(folder.path))
            else:
                self._train(resume=folder.checkpoint.exists() and not overwrite)
                self._test()
        if not first_rank:
            return None
        record = read_record(self.record)
        picture = f"\nPicture: {folder.picture}" if folder.picture.exists() else ""
        say(f"{summary(record)}\nRecord: {self.record}{picture}\n{watch}\n{verdict(record)}".rstrip())
        return record

    def _train(self, resume: bool) -> None:
        model, data, config = self.plan.model, self.plan.data, self.plan.config
        if resume:
            self.guard.restore(_run_facts(self.folder))
            self.logger.resume_after(self.guard.saved_step or 0)
            say(f"Continuing from step {self.guard.saved_step:,}.")
        data.seed, data.max_eval_batches = self.facts["seed"], config["eval_batches"]
        if not config["eval_batches"] and is_shortened(self.facts | {"steps": self.trainer.max_steps}):
            data.max_eval_batches = max(MIN_SHORT_TEST, self.trainer.max_steps // STEPS_PER_TEST_BATCH)
        if self.trainer.is_global_zero:
            self._try_data()
            self.folder.claim(config, self.plan.overwrite, keep_weights=self.plan.has_weights)
            if config["start"] == "aligned" and not resume:  # DDP sends rank 0's weights to the others
                seed_torch(self.facts["seed"], "aligned start", 0, model.device)
                align(model, data.batch(TRAIN, 0))

        model.configure_blocks(config["compile"] is True, config["recompute"])
        model.compile_step(config["compile"] == "step")
        if config["compile"]:
            say("The first steps compile, which can take minutes.")
        self.trainer.fit(model.train(), datamodule=data, ckpt_path=self.folder.checkpoint if resume else None)
        if "weights" in self.keeper.best:
            model.load_state_dict(self.keeper.best["weights"])
            self.facts["best_step"] = self.keeper.best["step"]
            rank_zero_only(export_weights)(self.folder.checkpoint, self.folder.best, self.keeper.best["weights"])

    def _try_data(self) -> None:
        """What can go wrong with the data does so here, before an earlier run is discarded."""
        data = self.plan.data
        data.trainer = self.trainer
        data.check_shared_by(self.trainer.num_devices * self.trainer.num_nodes)
        data.prepare_data()
        data.setup("fit")
        if not isinstance(data, TableDataModule):
            if self.plan.config["refit"]:
                raise UsageError("--refit is for tables, whose held-out rows a model can go on to learn.")
        elif isinstance(self.plan.model, PooledNP):
            self.plan.model.check_task_size(max(map(len, data.contents.curves)))
        if digest := data.content_digest():
            self.facts["data_digest"] = digest
        if isinstance(data, TableDataModule):
            self.guard.entries["trained_tasks"] = data.task_hashes(TRAIN)[:MAX_TASK_HASHES]
        agree_with_data(self.plan.model, data, training=True)
        self.plan.model.check_sizes(data.batch(TRAIN, 0))
        self.plan.model.input_rules.check_batch(data.batch(TRAIN, 0))

    def _test(self) -> None:
        model, data, validate = self.plan.model, self.plan.data, not self.plan.config["test"]
        if (record := score(self.trainer, model, data, validate, self.guard.facts(), self.settings)) is None:
            return
        if record["preview"]:
            save_figure(draw_preview(record["preview"]), self.folder.picture)
        if self.plan.config["refit"] and not validate and isinstance(data, TableDataModule):
            steps = math.ceil(self.facts.get("best_step", self.trainer.max_steps) / 2)
            say(f"Tested. It now trains on all rows for {steps:,} more steps.")
            record["refit"] = refit(model, data, steps, self.trainer, self.folder)
        write_scored(
            self.record, "validate" if validate else "test", record | {"settings": self.settings}, self.trainer
        )


def _introduction(model: NeuralProcess, trainer: Trainer) -> str:
    device, count = trainer.strategy.root_device, trainer.num_devices * trainer.num_nodes
    described, threads = describe_model(model), torch.get_num_threads()
    where = f"{count} × {device_name(device)}" if count > 1 else device_name(device)
    if device.type == "cpu":
        where += " (1 thread)" if threads == 1 else f" ({threads} threads)"
    line = f"{described['label']}, {described['parameters']:,} parameters, on {where}, precision {trainer.precision}"
    reason = why_no_gpu_is_used(device)
    return f"{line}\nThis machine's GPU is not used: {reason}." if reason else line


def _recorded_settings(config: dict[str, Any], data: TaskDataModule) -> Flat:
    settings = decisive(config) | {"compile": config["compile"]}
    # A record travels, and says what the data was rather than where.
    return {key: value for key, value in settings.items() if role_of(key, type(data)) != "place"}


def _shown(settings: Flat) -> Flat:
    """For the loggers, whose tables the rest of Lightning's settings would crowd."""
    telling = {key: value for key, value in settings.items() if role_of(key) and value is not None}
    return {key.removesuffix(".class_path"): value for key, value in telling.items()}


def _run_facts(folder: RunFolder) -> dict[str, Any]:
    checkpoint = checkpoint_format.read(folder.checkpoint)
    if "optimizer_states" not in checkpoint or "run" not in checkpoint[checkpoint_format.KEY]:
        raise UsageError(
            f"{folder.checkpoint} holds no training state to continue from. Pass --overwrite to start again."
        )
    return checkpoint[checkpoint_format.KEY]["run"]

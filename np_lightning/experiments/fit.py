"""One training run, from an empty or half-finished folder to its result record."""

import shlex
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_only

from np_lightning import checkpoint_format
from np_lightning.data import TaskDataModule
from np_lightning.errors import UsageError
from np_lightning.experiments.records import read_record, write_record
from np_lightning.experiments.scoring import is_shortened, score, summary
from np_lightning.models import NeuralProcess
from np_lightning.plots import draw_preview, save_figure
from np_lightning.training.best import KeepBest
from np_lightning.training.board import Board, RunLogger
from np_lightning.training.checkpoints import export_weights
from np_lightning.training.guard import RunGuard
from np_lightning.training.progress import StepProgress
from np_lightning.training.reseed import Reseed
from np_lightning.training.run_folder import RunFolder, essential, flatten

#: Builds the user's Trainer around our callbacks and logger.
TrainerFactory = Callable[[list[Callback], RunLogger | None], Trainer]

STEPS_PER_TEST_BATCH, FEWEST_TEST_BATCHES = 10, 10


@rank_zero_only
def say(text: str) -> None:
    print(text, flush=True)


def fit(
    model: NeuralProcess,
    data: TaskDataModule,
    make_trainer: TrainerFactory,
    folder: RunFolder,
    config: dict[str, Any],
    overwrite: bool = False,
) -> None:
    """Train, or continue training, then test the final weights and write the record."""
    run = {"name": config["name"], "seed": config["seed_everything"], "full_steps": config["full_steps"]}
    guard = RunGuard(folder.checkpoint, config["checkpoint_seconds"], run)
    settings = essential(flatten(config)) | {"compile": config["compile"]}
    for place in ("data.init_args.root", "data.init_args.path"):
        settings.pop(place, None)  # a record travels, and says what the data was rather than where
    if config["init"]:  # the checkpoint's model takes the place of the config's
        settings = {key: value for key, value in settings.items() if not key.startswith("model.")}
    keeper = KeepBest()
    callbacks = [Reseed(run["seed"]), guard, Board(guard, data, settings), StepProgress(guard)]
    logger = RunLogger(folder.path)
    trainer = make_trainer([*callbacks, keeper] if config["keep_best"] else callbacks, logger)
    tensorboard = f"Watch it with: tensorboard --logdir {shlex.quote(str(folder.path))}"
    say(f"Run folder: {folder.path}\n{tensorboard}")

    with folder.locked() if trainer.is_global_zero else nullcontext():
        if trainer.is_global_zero:
            folder.claim(config, overwrite)
        # Ranks that a cluster starts together may get here before rank 0 has cleared the folder.
        if folder.record.exists() and not overwrite:
            say(f"This run is finished. Pass --overwrite to repeat it.\n{_outcome(folder)}\n{tensorboard}")
            return
        resume = folder.checkpoint.exists() and not overwrite
        if resume:
            guard.restore(_run_facts(folder))
            logger.resume_after(guard.saved_step or 0)
            say(f"Continuing from step {guard.saved_step:,}.")

        data.seed = run["seed"]
        data.max_eval_batches = config["eval_batches"]
        if not config["eval_batches"] and is_shortened(run | {"steps": trainer.max_steps}):
            data.max_eval_batches = max(FEWEST_TEST_BATCHES, trainer.max_steps // STEPS_PER_TEST_BATCH)
        trainer.fit(model, datamodule=data, ckpt_path=folder.checkpoint if resume else None)
        if "weights" in keeper.best:
            model.load_state_dict(keeper.best["weights"])
            run["best_step"] = keeper.best["step"]
            rank_zero_only(export_weights)(folder.checkpoint, folder.best, keeper.best["weights"])

        if (scored := score(trainer, model, data)) is None:
            return
        record = {"run": guard.facts(), **scored, "settings": settings}
        if record["preview"]:
            save_figure(draw_preview(record["preview"]), folder.picture)
        write_record(folder.record, "test", record, trainer.strategy.root_device, trainer.world_size)
        say(f"{_outcome(folder)}\n{tensorboard}")


def _outcome(folder: RunFolder) -> str:
    picture = f"\nPicture: {folder.picture}" if folder.picture.exists() else ""
    return f"{summary(read_record(folder.record))}\nRecord: {folder.record}{picture}"


def _run_facts(folder: RunFolder) -> dict[str, Any]:
    checkpoint = checkpoint_format.read(folder.checkpoint)
    if "optimizer_states" not in checkpoint or "run" not in checkpoint[checkpoint_format.KEY]:
        raise UsageError(
            f"{folder.checkpoint} holds no training state to continue from. Pass --overwrite to start again."
        )
    return checkpoint[checkpoint_format.KEY]["run"]

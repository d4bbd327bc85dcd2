"""The settings of a training run."""

from typing import Literal

from lightning.pytorch.cli import LightningArgumentParser

from np_lightning.errors import UsageError, require_positive
from np_lightning.recipe import Recipe
from np_lightning.settings.lightning_cli import NeuralProcessCLI

DESCRIPTION = "Train a model, test it and write a result record. The same command continues a stopped run."


class FitCLI(NeuralProcessCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--run_dir", type=str | None, help="The run's folder, by default runs/NAME/seedSEED.")
        parser.add_argument("--name", type=str | None, help="The run's name, by default the first config's.")
        parser.add_argument("--overwrite", action="store_true", help="Discard the run in that folder and start again.")
        parser.add_argument(
            "--full_steps",
            type=int | None,
            help="Steps of the full recipe, and the default for trainer.max_steps. Fewer are labelled shortened.",
        )
        parser.add_argument(
            "--compile",
            type=bool | Literal["step"],
            default=False,
            help="true compiles the repeated blocks, and step the whole loss, for GPUs. A CPU needs a C++ compiler.",
        )
        parser.add_argument(
            "--recompute", type=bool, default=False, help="Activation checkpointing: less memory, more time."
        )
        parser.add_argument("--checkpoint_seconds", type=float, default=60.0, help="Time between saves of last.ckpt.")
        parser.add_argument(
            "--keep_best", type=bool, default=False, help="Test and keep the best weights by validation."
        )
        parser.add_argument(
            "--init", type=str | None, help="Start from this checkpoint's or these shipped weights' model."
        )
        parser.add_argument(
            "--start",
            type=Literal["default", "aligned"],
            default="default",
            help="A new model's starting weights: torch's own, or aligned ones, which learn images faster.",
        )
        parser.add_argument(
            "--test",
            type=bool,
            default=True,
            help="false scores the validation tasks instead, into val_result.json: for choosing settings.",
        )
        parser.add_class_arguments(Recipe, "recipe")
        for size in ("dim_x", "dim_y") if len(self.sections) == 2 else ():
            parser.link_arguments(f"data.{size}", f"model.init_args.{size}", apply_on="instantiate")

    def before_instantiate_classes(self) -> None:
        super().before_instantiate_classes()
        trainer = self.config.trainer
        if (
            trainer.max_epochs is not None
            or trainer.limit_train_batches is not None
            or trainer.fast_dev_run
            or trainer.overfit_batches
        ):
            raise UsageError("Training draws an endless stream of batches. Set its length with --trainer.max_steps.")
        if trainer.max_steps == -1:
            if self.config.full_steps is None:
                raise UsageError("Set the run's length with --trainer.max_steps.")
            trainer.max_steps = self.config.full_steps
        require_positive(
            **{
                f"trainer.{name}": trainer[name]
                for name in ("max_steps", "log_every_n_steps", "accumulate_grad_batches")
            }
        )
        if not isinstance(trainer.val_check_interval, int) or trainer.val_check_interval < 1:
            raise UsageError(f"trainer.val_check_interval must count batches, got {trainer.val_check_interval}.")
        self.config.name = self.config.name or self.config.model.class_path.rpartition(".")[2].lower()
        self.config.run_dir = self.config.run_dir or f"runs/{self.config.name}/seed{self.config.seed_everything}"

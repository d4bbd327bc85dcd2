"""The settings of a training run."""

from pathlib import Path

from lightning.pytorch.cli import LightningArgumentParser

from np_lightning.errors import UsageError, require_positive
from np_lightning.optim.recipe import Recipe
from np_lightning.settings.classes import class_named
from np_lightning.settings.lightning_cli import NeuralProcessCLI
from np_lightning.settings.schema import OF_FIT, flatten
from np_lightning.storage.ownership import holds_a_run
from np_lightning.storage.run_folder import RunFolder
from np_lightning.storage.yaml_files import read_yaml


class FitCLI(NeuralProcessCLI):
    own = OF_FIT
    description = "Train a model, test it and write a result record. The same command continues a stopped run."

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--overwrite", action="store_true", help="Discard the run in that folder and start again.")
        parser.add_class_arguments(Recipe, "recipe")

    def before_instantiate_classes(self) -> None:
        super().before_instantiate_classes()
        trainer = self.config.trainer
        counts_epochs = trainer.max_epochs is not None or trainer.limit_train_batches is not None
        if counts_epochs or trainer.fast_dev_run or trainer.overfit_batches:
            raise UsageError("Training draws an endless stream of batches. Set its length with --trainer.max_steps.")
        if trainer.max_steps == -1:
            if self.config.full_steps is None:
                raise UsageError("Set the run's length with --trainer.max_steps.")
            trainer.max_steps = self.config.full_steps
        for name in ("max_steps", "log_every_n_steps", "accumulate_grad_batches"):
            require_positive(**{f"trainer.{name}": trainer[name]})
        if not isinstance(trainer.val_check_interval, int) or trainer.val_check_interval < 1:
            raise UsageError(f"trainer.val_check_interval must count batches, got {trainer.val_check_interval}.")
        if self.config.run_dir == "":  # as from a variable that is not set
            raise UsageError("--run_dir is empty.")
        self.config.run_dir = self.config.run_dir or f"runs/{self.config.name}/seed{self.config.seed_everything}"
        if "data" in self.sections and not self.config.overwrite:
            self._follow_stored_run(RunFolder(Path(self.config.run_dir).expanduser()))

    def _follow_stored_run(self, folder: RunFolder) -> None:
        """Where a default has changed since the folder's run began, that run keeps its value unless told another."""
        former = class_named(self.config.data.class_path, "data").former_defaults  # type: ignore[attr-defined]
        if former and folder.has_progress() and folder.config.exists() and holds_a_run(folder.path):
            saved, given = flatten(read_yaml(folder.config)), flatten(self.settings)
            for name, value in former.items():
                if f"data.{name}" not in given:
                    self.config.data.init_args[name] = saved.get(f"data.{name}", value)

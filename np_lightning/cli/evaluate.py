"""``np-lightning validate`` and ``np-lightning test``"""

from pathlib import Path

from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from np_lightning import checkpoint_format
from np_lightning.cli.components import rebuild, take_flags
from np_lightning.cli.lightning_cli import TRAINER_DEFAULTS, NeuralProcessCLI, quiet_lightning, read_configs
from np_lightning.errors import UsageError
from np_lightning.experiments.records import write_record
from np_lightning.experiments.scoring import score, summary
from np_lightning.models.loading import load_weights
from np_lightning.training.progress import StepProgress
from np_lightning.training.reseed import Reseed

DESCRIPTION = (
    "Score a checkpoint on the data it was trained with. --config, --data CLASS, --data.KEY VALUE "
    "and --model.KEY VALUE change the checkpoint's own settings."
)
FIT_ONLY = (
    "run_dir",
    "name",
    "full_steps",
    "compile",
    "recompute",
    "checkpoint_seconds",
    "recipe",
    "keep_best",
    "init",
)


class EvaluateCLI(NeuralProcessCLI):
    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """The model and data come from the checkpoint."""
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path", type=str | None, help="A checkpoint, a run folder or the name of shipped weights."
        )
        parser.add_argument("--out", type=str | None, help="Also write a result record to this JSON file.")


def run(command: str, args: list[str]) -> None:
    settings, _, args = read_configs(args)
    settings, args = take_flags(settings, args)
    model_changes, data_changes = (settings.pop(section, None) or {} for section in ("model", "data"))
    with quiet_lightning():
        cli = EvaluateCLI(
            command, {key: value for key, value in settings.items() if key not in FIT_ONLY}, args, DESCRIPTION
        )
        if cli.config.ckpt_path is None:
            raise UsageError(f"{command} needs --ckpt_path: without one it would score random weights.")
        checkpoint = checkpoint_format.read(cli.config.ckpt_path)
        saved = checkpoint[checkpoint_format.KEY]
        model, data = rebuild("model", saved["model"], model_changes), rebuild("data", saved.get("data"), data_changes)
        load_weights(model, checkpoint)
        data.max_eval_batches = cli.config.eval_batches

        trainer = cli.make_trainer([Reseed(0), StepProgress()], None)
        if (scored := score(trainer, model, data, validate=command == "validate")) is None:
            return
        record = {"run": saved.get("run", {}), **scored}
        print(summary(record))
        if cli.config.out:
            write_record(Path(cli.config.out), command, record, trainer.strategy.root_device, trainer.world_size)

"""``np-lightning validate`` and ``np-lightning test``"""

from lightning.pytorch.cli import LightningArgumentParser

from np_lightning import checkpoint_format, config_files
from np_lightning.cli.components import rebuild
from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import IMPORTED, take_configs
from np_lightning.errors import UsageError
from np_lightning.experiments.records import write_record
from np_lightning.experiments.scoring import score, summary
from np_lightning.experiments.settings.classes import take_flags
from np_lightning.experiments.settings.lightning_cli import NeuralProcessCLI
from np_lightning.experiments.settings.plan import merged_configs
from np_lightning.experiments.settings.trainer import make_trainer
from np_lightning.models.loading import load_weights
from np_lightning.training.ownership import output_file
from np_lightning.training.progress import StepProgress
from np_lightning.training.reseed import Reseed
from np_lightning.training.surroundings import contained_lightning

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
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path", type=str | None, help="A checkpoint, a run folder or the name of shipped weights."
        )
        parser.add_argument("--out", type=str | None, help="Also write a result record to this JSON file.")


def run(command: str, args: list[str]) -> None:
    configs, args = take_configs(args)
    settings, args = take_flags(merged_configs(configs)[0], args)
    model_changes, data_changes = (settings.pop(section, None) or {} for section in ("model", "data"))
    settings = {key: value for key, value in settings.items() if key not in FIT_ONLY}
    with contained_lightning():
        cli = EvaluateCLI(command, settings, args, DESCRIPTION, sections=())  # those come from the checkpoint
        if cli.config.ckpt_path is None:
            raise UsageError(f"{command} needs --ckpt_path: without one it would score random weights.")
        checkpoint = checkpoint_format.read(cli.config.ckpt_path)
        saved = checkpoint[checkpoint_format.KEY]
        model, data = rebuild("model", saved["model"], model_changes), rebuild("data", saved.get("data"), data_changes)
        load_weights(model, checkpoint)
        data.max_eval_batches = cli.config.eval_batches
        inputs = [checkpoint_format.locate(cli.config.ckpt_path), data.hparams.get("path"), *IMPORTED]
        out = cli.config.out and output_file(cli.config.out, "--out", [*inputs, *map(config_files.find, configs)])

        trainer = make_trainer(cli.trainer_arguments(), [Reseed(0), StepProgress()])
        if (scored := score(trainer, model, data, validate=command == "validate")) is None:
            return
        record = {"run": saved.get("run", {}), **scored}
        print(summary(record), file=remarks_beside(out))
        if out:
            write_record(out, command, record, trainer.strategy.root_device, trainer.world_size)

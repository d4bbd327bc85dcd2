"""``np-lightning validate`` and ``np-lightning test``"""

from lightning.pytorch.cli import LightningArgumentParser

from np_lightning.cli.streams import remarks_beside
from np_lightning.cli.user_code import IMPORTED, take_configs
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.models.restoring import load_weights
from np_lightning.records.task_scores import KeepTaskScores, require_own_task_scores
from np_lightning.runtime.surroundings import contained_lightning
from np_lightning.settings import config_files
from np_lightning.settings.classes import take_flags
from np_lightning.settings.components import rebuild
from np_lightning.settings.defaults import classes_in, with_defaults
from np_lightning.settings.lightning_cli import NeuralProcessCLI
from np_lightning.settings.plan import merged_configs
from np_lightning.settings.schema import OF_FIT
from np_lightning.settings.trainer import make_trainer
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import output_file
from np_lightning.training.progress import StepProgress
from np_lightning.training.reseed import Reseed
from np_lightning.training.scoring import score, write_scored
from np_lightning.training.summary import summary

DESCRIPTION = (
    "Score a checkpoint on the data it was trained with. --config, --data CLASS, --data.KEY VALUE "
    "and --model.KEY VALUE change the checkpoint's own settings."
)


class EvaluateCLI(NeuralProcessCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path", type=str | None, help="A checkpoint, a run folder or the name of shipped weights."
        )
        parser.add_argument("--out", type=str | None, help="Also write a result record to this JSON file.")


def run(command: str, args: list[str]) -> None:
    configs, args = take_configs(args)
    merged = merged_configs(configs)[0]
    settings, args = take_flags(merged, args)
    model_changes, data_changes = (settings.pop(section, None) or {} for section in ("model", "data"))
    settings = {
        key: value for key, value in settings.items() if key not in (*OF_FIT, "recipe", config_files.DEFAULTS_FOR)
    }
    with contained_lightning():
        cli = EvaluateCLI(command, settings, args, DESCRIPTION, sections=())  # those come from the checkpoint
        if cli.config.ckpt_path is None:
            raise UsageError(f"{command} needs --ckpt_path: without one it would score random weights.")
        checkpoint = checkpoint_format.read(cli.config.ckpt_path)
        saved = checkpoint[checkpoint_format.KEY]
        if merged.get(config_files.DEFAULTS_FOR):  # a task's data as it is for this kind of model
            classes = classes_in(merged) | {
                "model": checkpoint_format.imported_class(saved["model"]["class_path"], NeuralProcess)
            }
            data_changes = with_defaults(merged | {"data": data_changes}, classes)["data"]
        model, data = rebuild("model", saved["model"], model_changes), rebuild("data", saved.get("data"), data_changes)
        load_weights(model, checkpoint)
        data.max_eval_batches = cli.config.eval_batches
        inputs = [checkpoint_format.locate(cli.config.ckpt_path), data.hparams.get("path"), *IMPORTED]
        out = cli.config.out and output_file(cli.config.out, "--out", [*inputs, *map(config_files.find, configs)])

        if out and command == "test":
            require_own_task_scores(out)

        model.extra_metrics = cli.config_init.metrics or {}
        trainer = make_trainer(cli.trainer_arguments(), [Reseed(0), StepProgress(), KeepTaskScores()])
        record = score(trainer, model, data, command == "validate", saved.get("run"), saved.get("training"))
        if record is None:
            return
        print(summary(record), file=remarks_beside(out))
        if out:
            write_scored(out, command, record, trainer)

"""The LightningCLI of ``validate`` and ``test``, on which that of ``fit`` builds."""

import json
from collections.abc import Collection
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import torch
from jsonargparse import ArgumentError
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from np_lightning.errors import UsageError, require_positive
from np_lightning.metrics import OWN_SCORES
from np_lightning.settings.classes import BASES, require_class
from np_lightning.settings.flags import parser_mode, shielded, value_of
from np_lightning.settings.messages import explain_refusal
from np_lightning.settings.schema import OF_ALL, OF_EVALUATION, OF_FIT, OF_RECIPE, OF_TRAINER, SETTINGS, SIZES, flatten
from np_lightning.storage.yaml_files import EXPONENT_FORM, number_from


class NeuralProcessCLI(LightningCLI):
    """Parses the settings, and builds the Trainer's parts. ``sections`` says which of model and data it parses."""

    own = OF_EVALUATION
    description = (
        "Score a checkpoint on the data it was trained with. --config, --data CLASS, --data.KEY VALUE "
        "and --model.KEY VALUE change the checkpoint's own settings."
    )

    def __init__(self, command: str, settings: dict[str, Any], args: list[str], sections: Collection[str]) -> None:
        self.settings, self.sections = settings, sections
        super().__init__(
            save_config_callback=None,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={
                "prog": f"np-lightning {command}",
                "description": self.description,
                "allow_abbrev": False,
                "exit_on_error": False,
            },
            args=args,
            run=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for key, setting in (OF_ALL | self.own).items():
            flags = ["--seed_everything", "--seed"] if key == "seed_everything" else [f"--{key}"]
            parser.add_argument(*flags, type=setting.type, default=setting.default, help=setting.help)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({key: setting.default for key, setting in OF_TRAINER.items()})
        for section in self.sections:
            skip = set(SIZES) if section == "model" else None  # which the data decides
            parser.add_subclass_arguments(BASES[section], section, skip=skip, fail_untyped=False)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        args = [_with_whole_number(before, arg) for before, arg in pairwise(["", *args])]
        values = [arg.partition("=")[2] if arg.startswith("--") else arg for arg in args]
        texts = list(flatten(self.settings).values())
        meanings = {
            value: None if value == "null" else value_of(value, "a flag") for value in values if value not in texts
        }
        parser.parser_mode = parser_mode(meanings)
        try:
            self.config = parser.parse_args(args, parser.parse_object(shielded(self.settings)))
        except ArgumentError as error:
            raise explain_refusal(str(error), parser, self.settings, args) from error
        for section in self.sections:
            require_class(self.settings, section)
        for key, setting in (OF_ALL | OF_FIT | OF_RECIPE).items():  # the parser lets `key:` pass, whatever its type
            if key in self.config and self.config[key] is None and setting.default is not None:
                raise UsageError(f"'{key}' has no value.")
        if not 0 <= self.config.seed_everything < 2**32:
            raise UsageError(f"--seed must lie between 0 and 2^32 - 1, got {self.config.seed_everything}.")

    def before_instantiate_classes(self) -> None:
        given = {name: self.config[name] for name in ("threads", "eval_batches") if self.config[name] is not None}
        require_positive(**given)
        if taken := set(self.config.metrics or ()) & set(OWN_SCORES):
            raise UsageError(f"Every record has '{min(taken)}' already. Give your metric another name.")
        if self.config.threads:
            torch.set_num_threads(self.config.threads)

    def instantiate_classes(self) -> None:
        others = self.config.clone()
        for section in self.sections:
            others[section] = None
        self.config_init = self.parser.instantiate(others)

    def class_and_arguments(self, section: str) -> tuple[type, dict[str, Any]]:
        given = self.config[section].as_dict()
        return resolve_name(given["class_path"]), given.get("init_args", {}) | given.get("dict_kwargs", {})

    def resolved(self) -> dict[str, Any]:
        """Every setting, as plain values."""
        return json.loads(self.parser.dump(self.config, skip_unset=False, format="json"))

    def trainer_arguments(self) -> dict[str, Any]:
        return dict(vars(self.config_init.trainer))


def _with_whole_number(before: str, arg: str) -> str:
    """--seed 1e3 and --trainer.max_steps=1e5 count things, like their forms in a file."""
    flag, equals, value = arg.rpartition("=")
    if (flag or before).removeprefix("--") in (*SETTINGS, "seed") and EXPONENT_FORM.match(value):
        return f"{flag}{equals}{number_from(value)}"
    return arg

"""The options that name a user's files: ``--config``, and ``--import``, which makes their classes known."""

import argparse
from pathlib import Path
from typing import NoReturn

from np_lightning.errors import UsageError
from np_lightning.settings.imports import import_file


class Parser(argparse.ArgumentParser):
    """For the options that must be read before the full parser can be built."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def take_configs(args: list[str]) -> tuple[list[str], list[str]]:
    """The ``--config`` names, and the other arguments."""
    parser = Parser()
    parser.add_argument("-c", "--config", action="append", default=[])
    known, rest = parser.parse_known_args(args)
    return known.config, rest


def import_requested(args: list[str]) -> list[str]:
    """Import each ``--import FILE.py`` as a module named after the file, and return the other arguments."""
    parser = Parser()
    parser.add_argument("--import", dest="files", action="append", default=[], type=Path)
    known, rest = parser.parse_known_args(args)
    for file in known.files:
        import_file(file)
    return rest

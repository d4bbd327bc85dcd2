"""Writes docs/commands.md from each command's ``--help``: ``make docs``."""

import io
import os
import re
from contextlib import redirect_stdout, suppress
from unittest.mock import patch

from np_lightning.cli import COMMANDS, main
from tests.helpers import REPOSITORY

PAGE = REPOSITORY / "docs/commands.md"
INTRODUCTION = """\
# Commands

`np-lightning COMMAND --help` prints the same options. Every command also takes `--import FILE.py`, which makes your own
classes known. A mistake ends with a short message and a non-zero exit. `NP_LIGHTNING_TRACEBACK=1` shows the traceback.

| Command | Does |
|---|---|
"""
#: Options that jsonargparse and Lightning word, differently from version to version.
OF_THE_LIBRARIES = {
    "--config": "A config's name or file. Later ones beat earlier ones.",
    "--print_config": "Print every setting, and stop.",
    "--trainer": "`--trainer.KEY VALUE` sets any argument of Lightning's Trainer.",
    "--model.help": "List the arguments of a model, as in `--model.help ISANP`.",
    "--data.help": "List the arguments of a DataModule.",
    "--model": "The model's class. `--model.KEY VALUE` sets its arguments.",
    "--data": "The DataModule's class. `--data.KEY VALUE` sets its arguments.",
}
LEFT_OUT = re.compile(r"--(help|recipe|metrics\.help|trainer\..*)$")


def help_of(command):
    printed = io.StringIO()
    with patch.dict(os.environ, COLUMNS="1000000"), redirect_stdout(printed), suppress(SystemExit):
        main([command, "--help"])
    return printed.getvalue()


def options_in(text):
    """Each option's name, default and meaning."""
    for entry in re.findall(r"^  -.*(?:\n {3,}\S.*)*", text, re.MULTILINE):
        name = re.search(r"--[\w.]+", entry)[0]
        if LEFT_OUT.match(name):
            continue
        described = " ".join(re.split(r"\s{2,}", entry.strip())[1:])
        meaning, facts = re.fullmatch(r"(.*?)( ?\((?:required|type:|default:).*)?", described).groups("")
        if name in OF_THE_LIBRARIES and "--trainer" in text:
            meaning = OF_THE_LIBRARIES[name]
        default = re.search(r"default: (.*?)(, known subclasses.*)?\)$", facts)
        if facts.strip().startswith("(required"):
            yield name, "required", meaning
        elif default and default[1] != "null":
            yield name, f"`{default[1].lower()}`", meaning
        else:
            yield name, "", meaning


def reference():
    overview = [f"| [`{command}`](#{command}) | {summary} |\n" for command, (_, summary) in COMMANDS.items()]
    sections = []
    for command in COMMANDS:
        text = help_of(command)
        description = text.split("\n\n")[1]
        rows = [f"| `{name}` | {default} | {meaning} |\n" for name, default, meaning in options_in(text)]
        table = ["\n| Option | Default | Meaning |\n|---|---|---|\n", *rows] if rows else []
        sections += [f"\n## `{command}`\n\n{description}\n", *table]
    return "".join([INTRODUCTION, *overview, *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

"""``np-lightning suggest``"""

from np_lightning.cli.table_options import call_and_print, table_options
from np_lightning.errors import UsageError
from np_lightning.proposals.suggest import suggest


def run(command: str, args: list[str]) -> None:
    options = table_options(command, suggest, args)
    if not options["out"]:
        raise UsageError("Name the file for the proposals with --out.")
    call_and_print(suggest, options, "place" if options["explore"] else "experiment")

"""``np-lightning predict``"""

from inspect import signature

from np_lightning.cli.table_options import call_and_print, table_options
from np_lightning.errors import UsageError
from np_lightning.tabular.predict import check, predict


def run(command: str, args: list[str]) -> None:
    options = table_options(command, predict, args)
    if not options["out"] and not options["check"]:
        raise UsageError("Name the file for the predictions with --out, or pass --check.")
    if not options["fill"] and all(options[name] is None for name in ("out", "targets", "grid")):
        call_and_print(check, {name: options[name] for name in signature(check).parameters}, "score")
    else:
        call_and_print(predict, options, "row" if options["fill"] else "prediction")

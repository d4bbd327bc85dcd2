"""``np-lightning complete``"""

from np_lightning.cli.options import parse_options, with_types
from np_lightning.completion.complete import complete
from np_lightning.errors import UsageError

SHELL_TYPES = {"image": str, "model": str, "mask": str | None, "out": str | None, "plot": str | None}


def run(command: str, args: list[str]) -> None:
    options = parse_options(command, with_types(complete, SHELL_TYPES), args)
    if not options["out"] and not options["plot"]:
        raise UsageError("Name the file for the filled picture with --out.")
    completion = complete(**options)
    unknown = ~completion.known
    print(f"Filled in {unknown.sum():,} of {unknown.size:,} pixels")
    if completion.rmse is not None:
        units = "in the image's units" if completion.image.mode == "F" else "where black to white is 1"
        print(f"RMSE at the hidden pixels: {completion.rmse:.3g}, {units}")
    for file in filter(None, (options["out"], options["plot"])):
        print(f"Wrote {file}")

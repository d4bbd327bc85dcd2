"""``np-lightning compare``"""

from itertools import takewhile

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError
from np_lightning.report.compare import comparison


def compare(first: str, second: str) -> None:
    """Give the paired difference between two models' test scores, with a 95% interval.

    Args:
        first: A run's folder, a folder of its seeds, or a record. It can be given first, without --first.
        second: The same for the other model.
    """
    print(comparison(first, second))


def run(command: str, args: list[str]) -> None:
    runs = list(takewhile(lambda arg: not arg.startswith("-"), args))
    if len(runs) > 2:
        raise UsageError(
            f"compare takes two runs, got {len(runs)}. For several seeds, name the folder that holds them."
        )
    named = [f"--{name}={path}" for name, path in zip(("first", "second"), runs, strict=False)]
    compare(**parse_options(command, compare, [*named, *args[len(runs) :]]))

"""The errors and warnings that the command line reports as short messages, and the words that those share."""

import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

#: How terminals and schedulers end a job, or warn it of its time limit. Windows has only the first two.
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]
#: Torch's allocators raise a plain RuntimeError that says one of these.
OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "size calculation overflowed")


class UsageError(ValueError):
    """Something that the caller can put right. The message names the cause."""


class RunStopped(Exception):
    """A run has ended early. The message says why, and what was saved. After a signal the code is 128 + its number."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.signals: list[int] = []  # all that the run has caught, while it was saving too


class FileWarning(UserWarning):
    """A file has been read in a way that its owner should know of."""


class OutsideTraining(UserWarning):
    """A context or query lies far from what the model was trained on."""


#: For each cause, the positions that gave it, such as {"task": 0, "input": 2}.
WarnedPositions = dict[str, list[dict[str, int]]]
_collected: ContextVar[WarnedPositions | None] = ContextVar("warned positions", default=None)


def warn_where(flags: Any, axes: tuple[str, ...], cause: str) -> None:
    """If any of a tensor of flags is set. ``axes`` names its dimensions."""
    places = [dict(zip(axes, place, strict=True)) for place in flags.nonzero().tolist()]
    if not places:
        return
    if (warned := _collected.get()) is not None:
        warned.setdefault(cause, []).extend(places)
        return
    first = ", ".join(f"{axis} {position}" for axis, position in places[0].items())
    more = f", and {len(places) - 1:,} more" if len(places) > 1 else ""
    warnings.warn(f"{cause} See {first}{more}.", OutsideTraining, stacklevel=4)


@contextmanager
def collecting_warnings() -> Iterator[WarnedPositions]:
    """For a caller who has better names for the positions: ``warn_where`` lists them here, and does not warn."""
    warned: WarnedPositions = {}
    token = _collected.set(warned)
    try:
        yield warned
    finally:
        _collected.reset(token)


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise UsageError(f"{name} must be positive, got {value}.")


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or nothing when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then those that it wraps."""
    while error is not None:
        yield error
        error = error.__cause__


@contextmanager
def explaining_memory(sizes: str) -> Iterator[None]:
    """Turn a failed allocation into advice to lower ``sizes``."""
    try:
        yield
    except Exception as error:
        if any(map(_is_out_of_memory, causes(error))) and not isinstance(error, UsageError):
            raise UsageError(f"Memory ran out. Lower {sizes}.") from error
        raise


def _is_out_of_memory(error: BaseException) -> bool:
    said = isinstance(error, RuntimeError) and any(words in str(error) for words in OUT_OF_MEMORY)
    return said or isinstance(error, MemoryError)

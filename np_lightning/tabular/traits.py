"""What a table's columns and the options ``period`` and ``limits`` say of its time and its outputs."""

import math
from collections.abc import Mapping, Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError, suggestion
from np_lightning.models import KernelNP, NeuralProcess
from np_lightning.tables.encoding import DAY, Encoding
from np_lightning.tables.reading import plain
from np_lightning.tabular.limits import Limits
from np_lightning.tabular.seasonality.decomposition import NO_CYCLES, Clock

NONE = "none"

Periods = float | str | Sequence[float | str] | None
Ends = tuple[float | None, float | None]
StatedLimits = Ends | Mapping[str, Ends | str] | str | Sequence[str] | None


def clock_of(model: NeuralProcess, period: Periods, encoding: Encoding | None, zone: tzinfo | None) -> Clock:
    """Only a KernelNP has its cycles found for it. A model that was trained on such curves has learned them."""
    words = [] if period is None else [w.strip() for each in np.ravel(period) for w in str(each).split(",")]
    if words == [NONE] or not (words or isinstance(model, KernelNP)):
        return NO_CYCLES
    if not isinstance(model, KernelNP):
        raise UsageError("--period needs the weights `kernel`.")
    kinds = [encoding.kinds[source] for source in encoding.sources] if encoding else ["numbers"]
    dates = next((place for place, kind in enumerate(kinds) if kind.startswith("times")), None)
    if words and dates is None and (kinds[0] == "categories" or encoding and encoding.names[0] in encoding.logged):
        raise UsageError("--period runs along the dates, or else the first input, which must be numbers without --log.")
    is_time = dates is not None or kinds[0] == "durations"
    return Clock(dates, zone, tuple(_period(word, is_time) for word in words))


def zone_of(inputs: pd.DataFrame) -> tzinfo | None:
    """Of the first column of dates."""
    return next((column.dt.tz for _, column in inputs.items() if column.dtype.kind == "M"), None)


def limits_of(model: NeuralProcess, stated: StatedLimits, outputs: pd.DataFrame) -> list[Limits]:
    """For each output. Those that are not stated are found, again only for a KernelNP."""
    ends, limits = _stated_ends(stated, list(outputs.columns)), []
    for name, column in outputs.items():
        y = column.dropna().to_numpy(dtype=float)
        if name not in ends:
            limits.append(Limits.found(y) if isinstance(model, KernelNP) else Limits())
            continue
        low, high = ends[name]
        if len(outside := y[(y < low) | (y > high)]):
            raise UsageError(f"--limits keeps '{name}' within {low:g}:{high:g}, and the context has {outside[0]:g}.")
        limits.append(Limits.stated(y, low, high))
    return limits


def _period(word: str, is_time: bool) -> float:
    """In the input's units, which for times are days."""
    try:
        if not is_time:
            length = float(word)
        else:  # pandas would take a bare number for nanoseconds
            length = pd.Timedelta(word.replace("d", "D").replace("w", "W")) / DAY if word[-1:].isalpha() else math.nan
    except ValueError:
        length = math.nan
    if not 0 < length < math.inf:
        wanted = "a length of time with its unit, such as 14D or 12h" if is_time else "a positive number, such as 12"
        raise UsageError(f"--period takes {wanted}, or {NONE}. It got {word!r}.")
    return length


def _stated_ends(stated: StatedLimits, outputs: list[str]) -> dict[str, tuple[float, float]]:
    if stated is None:
        return {}
    if isinstance(stated, Mapping):
        texts = [f"{name}={_as_text(ends)}" for name, ends in stated.items()]
    elif isinstance(stated, list | tuple) and all(isinstance(each, str) for each in stated):
        texts = [str(each) for each in stated]
    else:
        texts = [_as_text(stated)]
    found: dict[str, tuple[float, float]] = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        named = [name] if name in outputs else [each for each in outputs if not name or plain(each) == plain(name)]
        if not named:
            raise UsageError(
                f"--limits names '{name}', which is not among {', '.join(outputs)}.{suggestion(name, outputs)}"
            )
        try:
            first, last = ("", "") if ends == NONE else ends.split(":")
            low, high = float(first or "-inf"), float(last or "inf")
        except ValueError:
            low = high = math.nan
        if not low < high:
            raise UsageError(
                f"--limits takes COLUMN=LOW:HIGH, such as share=0:1 or sold=0:, or {NONE}. It got {text!r}."
            )
        found |= dict.fromkeys(named, (low, high))
    return found


def _as_text(ends: object) -> str:
    if isinstance(ends, tuple | list | np.ndarray):
        return ":".join("" if end is None else str(end) for end in ends)
    return str(ends)

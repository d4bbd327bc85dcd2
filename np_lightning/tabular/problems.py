"""Many prediction problems at once: those of like size are read in one batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from np_lightning.errors import Doubts, gathering_doubts
from np_lightning.models import NeuralProcess
from np_lightning.runtime.progress import progress_bar
from np_lightning.tabular.conditioning import Series, split_outputs
from np_lightning.tabular.seasonal_batch import SeasonalBatch
from np_lightning.tabular.seasonality.decomposition import Clock

#: A batch's tasks times its context's size squared.
MAX_PAIRS = 60_000
#: Fewer values than this are predicted with no progress bar.
MIN_WITH_A_BAR = 2000


class Problem(NamedTuple):
    xc: np.ndarray  # [N, dx]
    yc: np.ndarray  # [N, dy], with NaN where an output is missing
    xt: np.ndarray  # [M, dx]


def marginals(
    model: NeuralProcess, problems: Sequence[Problem], clock: Clock, interval: float, title: str = "Predicting"
) -> tuple[list[np.ndarray], Doubts]:
    """For each problem the mean, the std and the interval's ends, [4, M, dy]: NaN where an output has no context.

    Also the model's doubts, with the ``task``, ``input``, ``output`` or ``point`` of the problems that gave each.
    """
    results = [np.full((4, len(each.xt), each.yc.shape[1]), np.nan) for each in problems]
    series = [one for number, each in enumerate(problems) for one in split_outputs(model, each.xc, each.yc, number)]
    doubts: Doubts = defaultdict(list)
    total, ends = sum(each[0].size for each in results), (0.5 - interval / 2, 0.5 + interval / 2)
    with progress_bar(title, total, "value", enabled=total >= MIN_WITH_A_BAR) as bar:
        for batch in _batches(series, problems):
            targets = [problems[each.problem].xt for each in batch]
            with gathering_doubts() as raised:
                found = SeasonalBatch(model, batch, clock).marginals(targets, ends, bar.update)
            for number, each in enumerate(batch):
                results[each.problem][..., each.outputs] = found[:, number, : len(targets[number])]
            for cause, places in raised.items():
                doubts[cause] += [in_problem(place, batch[place["task"]]) for place in places]
    return results, doubts


def _batches(series: list[Series], problems: Sequence[Problem]) -> Iterator[list[Series]]:
    """A batch's sizes lie within a factor of two."""
    alike = defaultdict(list)
    for each in sorted(series, key=lambda each: len(each.points)):
        alike[len(each.points).bit_length(), len(problems[each.problem].xt).bit_length()].append(each)
    for group in alike.values():
        size = max(1, MAX_PAIRS // max(len(group[-1].points), 16) ** 2)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def in_problem(place: dict[str, int], series: Series) -> dict[str, int]:
    place = place | {"task": series.problem}
    if "output" in place:
        place["output"] = series.outputs[place["output"]]
    if "point" in place:
        place["point"] = int(series.points[place["point"]])
    return place

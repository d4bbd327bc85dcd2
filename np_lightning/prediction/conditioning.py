"""From arrays to a model and back: splitting outputs, padding tasks into batches, and asking in chunks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from np_lightning.distributions import Prediction
from np_lightning.errors import Doubts, UsageError, gathering_doubts
from np_lightning.mixture import covariance_of
from np_lightning.models import NeuralProcess
from np_lightning.runtime.progress import progress_bar

#: A batch's tasks times its context's size squared, and times the targets that it is asked for at once.
MOST_PAIRS, MOST_TARGETS = 60_000, 4096
#: Fewer values than this are predicted with no progress bar.
FEWEST_WITH_A_BAR = 2000


class Problem(NamedTuple):
    xc: np.ndarray  # [N, dx]
    yc: np.ndarray  # [N, dy], with NaN where an output is missing
    xt: np.ndarray  # [M, dx]


class Series(NamedTuple):
    """What a model reads as one task: some ``outputs`` of a ``problem``, at the ``points`` that have them."""

    problem: int
    outputs: list[int]
    points: np.ndarray
    x: np.ndarray
    y: np.ndarray


def split_outputs(model: NeuralProcess, x: np.ndarray, y: np.ndarray, problem: int = 0) -> list[Series]:
    """A model with one output reads each column of y apart. An output that is never observed makes no series."""
    every, series = list(range(y.shape[1])), []
    for outputs in [[output] for output in every] if model.dim_y == 1 else [every]:
        seen = ~np.isnan(y[:, outputs])
        # Reading a partly observed point has to be learned, unless the model itself reads its outputs apart.
        reads_apart = model.accepts_missing and model.scales_from_context and seen.any(axis=0).all()
        points = np.flatnonzero(seen.any(axis=1) if reads_apart else seen.all(axis=1))
        if len(points):
            series.append(Series(problem, outputs, points, x[points], y[points][:, outputs]))
    return series


class ConditionedBatch:
    """A model that has read B series. Every prediction from a table or an estimator comes from here."""

    @torch.no_grad()
    def __init__(self, model: NeuralProcess, series: list[Series]) -> None:
        self.model, self.series = model, series
        self.xc, self.mask = _padded([each.x for each in series])
        self.yc, _ = _padded([each.y for each in series])
        self.predict = model.condition(self.xc, self.yc, self.mask)

    @torch.no_grad()
    def marginals(
        self, targets: list[np.ndarray], shares: Sequence[float], advance: Callable[[int], object] = int
    ) -> np.ndarray:
        """The mean, the std and each quantile at each series' targets: [2 + shares, B, M, dy].

        ``advance`` is told how many values have just been predicted.
        """
        parts = []
        for prediction, count in in_chunks(self.predict, *_padded(targets)):
            quantiles = [prediction.icdf(share) for share in shares]
            parts.append(torch.stack([prediction.mean, prediction.stddev, *quantiles]).cpu())
            advance(count * self.model.dim_y)
        return torch.cat(parts, dim=2).double().numpy()

    @torch.no_grad()
    def covariance(self, targets: list[np.ndarray]) -> np.ndarray:
        """Of new observations: [B, dy, M, M]."""
        if (covariance := covariance_of(self.predict(*_padded(targets)))) is None:
            raise UsageError(f"A {type(self.model).__name__} gives no covariance. The weights `kernel` do.")
        return covariance.cpu().numpy()

    def samples(self, targets: list[np.ndarray], count: int) -> np.ndarray:
        """Coherent draws: [count, B, M, dy]."""
        draws = self.model.sample_functions(self.xc, self.yc, _padded(targets)[0], count, self.mask)
        return draws.cpu().double().numpy()


def in_chunks(
    predict: Callable[..., Prediction], xt: Tensor, mask: Tensor | None = None, block: int = 1
) -> Iterator[tuple[Prediction, int]]:
    """Predictions for whole blocks of the targets [B, M, dx], in bounded memory, and how many real ones each has."""
    size = block * max(1, MOST_TARGETS // (len(xt) * block))
    for start in range(0, xt.shape[1], size):
        chunk = xt[:, start : start + size]
        real = None if mask is None else mask[:, start : start + size]
        yield predict(chunk, real), chunk.shape[:2].numel() if real is None else int(real.sum())


def marginals(
    model: NeuralProcess, problems: Sequence[Problem], interval: float, title: str = "Predicting"
) -> tuple[list[np.ndarray], Doubts]:
    """For each problem the mean, the std and the interval's ends, [4, M, dy]: NaN where an output has no context.

    Also the model's doubts, with the ``task``, ``input``, ``output`` or ``point`` of the problems that gave each.
    """
    results = [np.full((4, len(each.xt), each.yc.shape[1]), np.nan) for each in problems]
    series = [one for number, each in enumerate(problems) for one in split_outputs(model, each.xc, each.yc, number)]
    doubts: Doubts = defaultdict(list)
    total, ends = sum(each[0].size for each in results), (0.5 - interval / 2, 0.5 + interval / 2)
    with progress_bar(title, total, "value", enabled=total >= FEWEST_WITH_A_BAR) as bar:
        for batch in _batches(series, problems):
            targets = [problems[each.problem].xt for each in batch]
            with gathering_doubts() as raised:
                found = ConditionedBatch(model, batch).marginals(targets, ends, bar.update)
            for number, each in enumerate(batch):
                results[each.problem][..., each.outputs] = found[:, number, : len(targets[number])]
            for cause, places in raised.items():
                doubts[cause] += [_in_problem(place, batch[place["task"]]) for place in places]
    return results, doubts


def _batches(series: list[Series], problems: Sequence[Problem]) -> Iterator[list[Series]]:
    """A batch's sizes lie within a factor of two."""
    alike = defaultdict(list)
    for each in sorted(series, key=lambda each: len(each.points)):
        alike[len(each.points).bit_length(), len(problems[each.problem].xt).bit_length()].append(each)
    for group in alike.values():
        size = max(1, MOST_PAIRS // max(len(group[-1].points), 16) ** 2)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _padded(parts: list[np.ndarray]) -> tuple[Tensor, Tensor | None]:
    lengths = np.array([len(part) for part in parts])
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*real.shape, parts[0].shape[1]))
    padded[real] = np.concatenate(parts)
    return torch.from_numpy(padded), None if real.all() else torch.from_numpy(real)


def _in_problem(place: dict[str, int], series: Series) -> dict[str, int]:
    place = place | {"task": series.problem}
    if "output" in place:
        place["output"] = series.outputs[place["output"]]
    if "point" in place:
        place["point"] = int(series.points[place["point"]])
    return place

"""Many regression tasks at once: those of like size are padded into one batch."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from np_lightning.errors import OutsideTraining
from np_lightning.models import NeuralProcess
from np_lightning.prediction.arrays import QUERY_CHUNK

#: A batch's tasks times its context's size squared, and times the targets that it is asked for at once.
MOST_PAIRS, MOST_TARGETS = 60_000, 2 * QUERY_CHUNK

Places = dict[str, list[dict[str, int]]]


class Problem(NamedTuple):
    xc: np.ndarray  # [N, dx]
    yc: np.ndarray  # [N, dy], with NaN where an output is missing
    xt: np.ndarray  # [M, dx]


class _Series(NamedTuple):
    """What a model reads as one task: all outputs of a problem or, if it has one output, each apart."""

    problem: int
    outputs: list[int]
    points: np.ndarray


@torch.no_grad()
def marginals(
    model: NeuralProcess, problems: Sequence[Problem], shares: Sequence[float], advance: Callable[[int], object]
) -> tuple[list[np.ndarray], Places]:
    """For each problem the mean, the std and each quantile, [2 + shares, M, dy]: NaN where an output has no context.

    Also the model's warnings, with the ``task``, ``input``, ``output`` or ``point`` of the problems that gave each.
    ``advance`` is told how many values have just been predicted.
    """
    results = [np.full((2 + len(shares), len(each.xt), each.yc.shape[1]), np.nan) for each in problems]
    places: Places = defaultdict(list)
    for batch in _batches(list(_series(model, problems)), problems):
        own = [problems[each.problem] for each in batch]
        xc, mask = _padded([problem.xc[each.points] for problem, each in zip(own, batch, strict=True)])
        yc, _ = _padded([problem.yc[each.points][:, each.outputs] for problem, each in zip(own, batch, strict=True)])
        xt, real = _padded([problem.xt for problem in own])
        parts, size = [], min(QUERY_CHUNK, MOST_TARGETS // len(batch))
        with warnings.catch_warnings(record=True, action="always", category=OutsideTraining) as caught:
            predict = model.condition(xc, yc, mask)
            for chunk, wanted in zip(xt.split(size, dim=1), real.split(size, dim=1), strict=True):
                prediction = predict(chunk, wanted)
                quantiles = (prediction.icdf(share) for share in shares)
                parts.append(torch.stack([prediction.mean, prediction.stddev, *quantiles]).cpu())
                advance(int(wanted.sum()) * yc.shape[-1])
        for each, problem, found in zip(batch, own, torch.cat(parts, dim=2).transpose(0, 1).numpy(), strict=True):
            results[each.problem][..., each.outputs] = found[:, : len(problem.xt)]
        for warning in (each.message for each in caught):
            cause = getattr(warning, "cause", "") or str(warning)
            places[cause] += [_in_problem(place, batch[place["task"]]) for place in getattr(warning, "places", ())]
    return results, places


def _series(model: NeuralProcess, problems: Sequence[Problem]) -> Iterator[_Series]:
    for number, problem in enumerate(problems):
        every, seen = list(range(problem.yc.shape[1])), ~np.isnan(problem.yc)
        for outputs in [[output] for output in every] if model.dim_y == 1 else [every]:
            # Reading a partly observed point has to be learned, unless the outputs are read apart.
            is_apart = model.accepts_missing and model.scales_from_context and seen[:, outputs].any(axis=0).all()
            usable = seen[:, outputs].any(axis=1) if is_apart else seen[:, outputs].all(axis=1)
            if usable.any() and len(problem.xt):
                yield _Series(number, outputs, np.flatnonzero(usable))


def _batches(series: list[_Series], problems: Sequence[Problem]) -> Iterator[list[_Series]]:
    """A batch's sizes lie within a factor of two."""
    alike = defaultdict(list)
    for each in sorted(series, key=lambda each: len(each.points)):
        alike[len(each.points).bit_length(), len(problems[each.problem].xt).bit_length()].append(each)
    for group in alike.values():
        size = max(1, MOST_PAIRS // max(len(group[-1].points), 16) ** 2)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _padded(parts: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
    lengths = np.array([len(part) for part in parts])
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros((*real.shape, parts[0].shape[1]))
    padded[real] = np.concatenate(parts)
    return torch.from_numpy(padded), torch.from_numpy(real)


def _in_problem(place: dict[str, int], series: _Series) -> dict[str, int]:
    meanings = {"output": np.array(series.outputs), "point": series.points}
    return {axis: int(meanings[axis][at]) if axis in meanings else at for axis, at in place.items()} | {
        "task": series.problem
    }

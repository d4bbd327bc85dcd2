"""The values that an output can take, as one of torch's ``constraints``."""

import torch
from torch import Tensor
from torch.distributions import constraints
from torch.distributions.constraints import Constraint

from np_lightning.errors import UsageError


def bounds(support: Constraint) -> tuple[float | Tensor | None, float | Tensor | None]:
    if isinstance(support, type(constraints.boolean)):
        return 0, 1
    return getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)


def is_real_line(support: Constraint) -> bool:
    low, high = bounds(support)
    return low is None and high is None and not support.is_discrete


def moved_inside(support: Constraint, values: Tensor) -> Tensor:
    """Any real values, turned into ones that the support holds. Those of the real line stay as they are."""
    low, high = bounds(support)
    if support.is_discrete:
        steps = (4 * values.abs()).floor()
        if low is None:
            return steps if high is None else high - steps
        return low + (steps if high is None else steps % (high - low + 1))
    if low is None:
        return values if high is None else high - values.exp()
    return low + (values.exp() if high is None else (high - low) * values.sigmoid())


def require_inside(support: Constraint, values: Tensor, seen: Tensor, name: str, owner: str) -> None:
    """Of those ``values`` that ``seen`` marks."""
    if is_real_line(support):
        return
    outside = seen & ~support.check(values)
    if outside.any():
        value = values.expand_as(outside)[outside][0].item()
        raise UsageError(f"{name} holds {value:g}, but {owner} takes only {_in_words(support)}.")


def _in_words(support: Constraint) -> str:
    low, high = bounds(support)
    words = "whole numbers" if support.is_discrete else "numbers"
    if low is not None:
        low = torch.as_tensor(low).min()
        words += f" from {low:g}" if support.check(low).any() else f" above {low:g}"
    if high is not None:
        words += f" up to {torch.as_tensor(high).max():g}"
    return words

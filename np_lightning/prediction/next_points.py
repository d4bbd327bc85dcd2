"""The next experiments to run, by BoTorch's expected improvement of a whole batch."""

import warnings

import numpy as np
import pandas as pd
import torch
from botorch.acquisition import qLogExpectedImprovement

from np_lightning.errors import UsageError
from np_lightning.integrations.botorch import NPModel
from np_lightning.integrations.encoding import kind_of
from np_lightning.models import NeuralProcess
from np_lightning.prediction.files import Context
from np_lightning.runtime.progress import progress_bar
from np_lightning.tables import steps

FAR_CANDIDATES, NEAR_CANDIDATES, BEST_POINTS, CHUNK = 1500, 1000, 5, 500
#: Two proposals within bounds are the same experiment if no input differs by more than this share of its range.
SAME_WITHIN = 0.01


def candidates_within(
    context: Context, bounds: dict[str, tuple[float, float]], sign: float, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Random points, some at the bounds and some near the best so far. Whole numbers stay whole if enough are left."""
    inputs = context.inputs.iloc[context.used].reset_index(drop=True)
    best = np.argsort(-sign * context.outputs.iloc[context.used, 0].to_numpy())[:BEST_POINTS]
    centres = inputs.iloc[rng.choice(best, NEAR_CANDIDATES)]
    reach = 10 ** rng.uniform(-1.7, -0.5, NEAR_CANDIDATES)
    fine, whole = {}, {}
    for name, column in inputs.items():
        if steps.is_discrete(column):
            if name in bounds:
                raise UsageError(f"--bounds cannot limit '{name}', which holds categories. Pass --candidates.")
            drawn = column.drop_duplicates().sample(FAR_CANDIDATES, replace=True, random_state=rng)
            fine[name] = pd.concat([drawn, centres[name]], ignore_index=True)
            continue
        if kind_of(column) != "numbers":
            raise UsageError(f"The input '{name}' holds dates. Pass --candidates with the ones to choose from.")
        low, high = bounds.get(name, (column.min(), column.max()))
        if name in context.logged and low <= 0:
            raise UsageError(f"--log needs positive --bounds for '{name}', got {low:g}.")
        forth, back = (np.log, np.exp) if name in context.logged else (np.asarray, np.asarray)
        start, span = forth(low), forth(high) - forth(low)
        near = forth(centres[name].to_numpy()) + span * reach * rng.standard_normal(NEAR_CANDIDATES)
        values = back(np.r_[start + span * rng.uniform(-0.05, 1.05, FAR_CANDIDATES), near])
        digits = 10 ** np.floor(np.log10((values if name in context.logged else high - low or 1) / 300))
        fine[name] = pd.Series(((values / digits).round() * digits).clip(low, high))
        if (np.r_[column, low, high] % 1 == 0).all():
            whole[name] = fine[name].round()
    rounded = pd.DataFrame(fine | whole).drop_duplicates()
    is_enough = len(rounded) >= len(inputs.drop_duplicates()) + count
    return (rounded if is_enough else pd.DataFrame(fine).drop_duplicates()).reset_index(drop=True)


def choose(
    model: NeuralProcess, context: Context, candidates: np.ndarray, sign: float, count: int, within: float
) -> list[int]:
    """The places of ``count`` candidates, each the best addition to those before it. ``sign`` is 1 to maximise.

    None comes ``within`` that share of each input's range of another, or of any row of the context's file.
    """
    ((xc, yc),) = context.points.values()
    with warnings.catch_warnings(action="ignore"):  # a row with no result may have a category that is new
        tried = context.encoding(context.inputs.dropna())
    low, span = candidates.min(axis=0), np.ptp(np.r_[candidates, xc], axis=0).clip(1e-300)

    def differ_from(points: np.ndarray) -> np.ndarray:
        own, theirs = (torch.tensor((each - low) / span) for each in (candidates, points))
        return (
            torch.cat([torch.cdist(part, theirs, torch.inf).amin(dim=1) for part in own.split(CHUNK)]).numpy() > within
        )

    # BoTorch's smoothing of the improvement expects outputs of about unit size.
    shift, scale = yc.mean(), yc.std() or 1
    x, pool, is_open = torch.tensor(xc), torch.tensor(candidates), differ_from(tried)
    chosen: list[int] = []
    with (
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
        progress_bar("Choosing", count, "point", enabled=count > 4) as bar,
    ):
        surrogate = NPModel(x, torch.tensor(sign * (yc - shift) / scale), model)
        # The best of the fitted values, since the best observation is partly luck.
        best = max(surrogate.posterior(part[:, None]).mean.max() for part in x.split(CHUNK))  # type: ignore[attr-defined]
        acquisition = qLogExpectedImprovement(surrogate, best)
        for _ in range(count):
            if not (places := np.flatnonzero(is_open)).size:
                raise UsageError(
                    f"Only {len(chosen)} untried experiments are left to choose from, and --count is {count}. "
                    "Lower it, or widen --bounds or --candidates."
                )
            values = torch.cat([acquisition(part[:, None]) for part in pool[places].split(CHUNK)])
            chosen.append(int(places[values.argmax()]))
            acquisition.set_X_pending(pool[chosen])
            is_open &= differ_from(candidates[chosen[-1:]])
            bar.update()
    return chosen

"""Imputation: the model reads each task alone, and an autoregression the whole panel. Hidden values weigh the two."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from np_lightning.imputation.autoregression import Autoregression, Layout, Shrinkage
from np_lightning.imputation.holdout import Gaussians, best_odds, blended, calibrated, hidden_like, share_of
from np_lightning.models import KernelNP, PooledNP
from np_lightning.tables.assumptions import Assumption
from np_lightning.tables.panel import Panel, panel_of
from np_lightning.tabular.predictive import Predictive, Tabulated
from np_lightning.tabular.predictor import Predictor
from np_lightning.tabular.targets import Targets

#: The most series, and the most that the squares of each time's gaps may add up to. Time and memory grow with those.
MAX_SERIES, MAX_GAPS_SQUARED = 600, 3e7
MIN_HIDDEN = 10
#: The kernel's rows for each series, and the ridge. The first is used until hidden values have chosen.
SHRINKAGES = [(rows, ridge) for rows in (3.0, 0.3, 1.0, 10.0) for ridge in (3.0, 0.1)]
EM_STEPS = 4
#: The model predicts the hidden values of some tasks, which have about so many rows.
ROWS_TO_COMPARE = 5000


def with_gaps_filled(
    predictor: Predictor, targets: Targets, shares: tuple[float, ...]
) -> tuple[Predictive, list[Assumption]]:
    """Targets that are not a panel's own gaps are the model's alone."""
    description = predictor.description
    may_blend = targets.known and isinstance(predictor.model, KernelNP | PooledNP) and not description.angles
    panel = panel_of(description, targets.known) if targets.known and may_blend else None
    trial = _Trial.of(predictor, panel) if panel else None
    if not (panel and trial and targets.known):
        return predictor.predict(targets.inputs, targets.rows, shares), []

    is_gap = targets.known.outputs.isna().to_numpy() & (panel.of_targets[:1].T >= 0)
    ours = trial.autoregression(panel.values).at(*panel.of_targets)
    is_needed = (is_gap & (trial.odds < np.inf) | targets.known.outputs.isna().to_numpy() & ~is_gap).any(axis=1)
    rows = {task: own[is_needed[own]] for task, own in targets.rows.items() if is_needed[own].any()}
    found = predictor.on_the_models_scale(targets.inputs, rows, shares)
    parts, assumptions = np.stack([found.mean, found.stddev, *map(found.icdf, shares)]), []
    is_replaced = np.ones_like(is_gap)
    for output, (name, odds) in enumerate(zip(description.columns.y, trial.odds, strict=True)):
        own = np.flatnonzero(is_gap[:, output] & ((odds > -np.inf) | np.isnan(found.mean[:, output])))
        pair = ours.at(own, output), Gaussians(found.mean, found.stddev).at(own, output)
        is_replaced[is_gap[:, output], output] = False
        if len(own) and len(errors := trial.errors(output)) >= MIN_HIDDEN:
            both = blended(*pair, odds)
            parts[:, own, output] = [both.mean, *calibrated(both, errors, shares)]
            is_replaced[own, output] = share_of(*pair, odds) > 0.9
            assumptions.append(trial.in_words(name, output))
    overruled = {task for task, own in rows.items() if is_replaced[own].all()}
    for cause, places in list(predictor.warned.items()):
        predictor.warned[cause] = [place for place in places if place.task not in overruled]
    mean, std, *quantiles = parts
    return predictor.in_own_units(Tabulated(mean, std, dict(zip(shares, quantiles, strict=True)))), assumptions


class _Trial:
    """Both ways of filling, on hidden values. Its arrays are [the context's rows, dy]."""

    def __init__(self, predictor: Predictor, panel: Panel, is_hidden: np.ndarray) -> None:
        description, (_, stations, outputs) = predictor.description, panel.values.shape
        station, output = np.divmod(np.arange(stations * outputs), outputs)
        places = None if panel.places is None else panel.places[station]
        self.layout = Layout(station, output, None if places is None else cdist(places, places))
        self.truth, self.is_hidden = description.y, is_hidden[tuple(panel.of_context)] & (panel.of_context[:1].T >= 0)
        self.is_hidden &= np.isfinite(self.truth)

        values = np.where(is_hidden, np.nan, panel.values).reshape(len(is_hidden), -1)
        choices = [Shrinkage(rows * len(station), ridge) for rows, ridge in SHRINKAGES]
        fitted, truth = Autoregression(values, self.layout), panel.values.reshape(values.shape)
        fitted.improve(choices[0], EM_STEPS)
        found = [Gaussians(*fitted.filled(fitted.step(each))) for each in choices]
        best = int(np.argmin([np.nansum(np.square((each.mean - truth) / fitted.spread)) for each in found]))
        self.shrinkage = choices[best]
        self.ours = Gaussians(*(part.reshape(is_hidden.shape) for part in found[best])).at(*panel.of_context)

        tasks = [task for task, rows in description.all_tasks.items() if self.is_hidden[rows].any()]
        tasks = tasks[:: 1 + sum(len(description.all_tasks[task]) for task in tasks) // ROWS_TO_COMPARE]
        contexts = {task: description.all_tasks[task] for task in tasks}
        rows = {task: own[self.is_hidden[own].any(axis=1)] for task, own in contexts.items()}
        without = replace(description, outputs=description.outputs.mask(self.is_hidden), tasks=contexts)
        models = Predictor(predictor.model, without, "Comparing").on_the_models_scale(description.inputs, rows)
        self.models, self.is_compared = Gaussians(models.mean, models.stddev), np.zeros_like(self.is_hidden)
        for own in rows.values():
            self.is_compared[own] = self.is_hidden[own]
        self.odds = np.array([best_odds(*self._at(self.is_compared, output)) for output in range(outputs)])

    @classmethod
    def of(cls, predictor: Predictor, panel: Panel) -> "_Trial | None":
        is_gap = np.isnan(panel.values).reshape(len(panel.values), -1)
        if is_gap.shape[1] > MAX_SERIES or np.square(is_gap.sum(axis=1)).sum() > MAX_GAPS_SQUARED:
            return None
        is_hidden = hidden_like(is_gap).reshape(panel.values.shape)
        has_values = (~np.isnan(panel.values) & ~is_hidden).any(axis=(0, 1)).all()
        return cls(predictor, panel, is_hidden) if has_values and is_hidden.sum() >= MIN_HIDDEN else None

    def autoregression(self, values: np.ndarray) -> Gaussians:
        fitted = Autoregression(values.reshape(len(values), -1), self.layout)
        fitted.improve(self.shrinkage, EM_STEPS + 1)
        return Gaussians(*(part.reshape(values.shape) for part in fitted.filled()))

    def _at(self, is_wanted: np.ndarray, output: int) -> tuple[Gaussians, Gaussians, np.ndarray]:
        rows = is_wanted[:, output]
        return self.ours.at(rows, output), self.models.at(rows, output), self.truth[rows, output]

    def errors(self, output: int) -> np.ndarray:
        """In stds, of the blend, or of the autoregression where that fills alone."""
        odds = self.odds[output] if np.isfinite(self.odds[output]) else np.inf
        ours, models, truth = self._at(self.is_hidden if odds == np.inf else self.is_compared, output)
        mean, std = blended(ours, models, odds)
        return ((truth - mean) / std.clip(1e-300))[std > 0]

    def in_words(self, name: str, output: int) -> Assumption:
        finding = f"Gaps in '{name}' are also filled from the other series and the times on either side"
        if (odds := self.odds[output]) > -np.inf:
            ours, models, truth = self._at(self.is_compared & ~np.isnan(self.models.mean), output)
            errors = [np.sqrt(np.square(each.mean - truth).mean()) for each in (blended(ours, models, odds), models)]
            finding += f". On {len(truth):,} hidden values that had an RMSE of {errors[0]:.3g}, against {errors[1]:.3g}"
        else:
            finding += ", where their task has no value"
        return Assumption("imputation", f"{finding}.", "--station none fills each series or task from its own rows.")

"""A scikit-learn regressor."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from np_lightning.errors import UsageError
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights, packed, shared_model, unpacked
from np_lightning.runtime.seeding import seeded
from np_lightning.tables.columns import Wanted, kind_of, typed
from np_lightning.tables.encoding import Encoding
from np_lightning.tables.reading import Dialect, Table, read_table
from np_lightning.tabular.conditioning import split_outputs
from np_lightning.tabular.new_labels import mixture_of
from np_lightning.tabular.seasonal_batch import SeasonalBatch
from np_lightning.tabular.traits import Periods, StatedLimits, clock_of, limits_of, zone_of

#: What a pickle leaves out.
REDONE = ("_conditioned", "_limits")


class NPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A trained Neural Process in the place of ``GaussianProcessRegressor``. ``fit`` only reads the data.

    A DataFrame's columns may also hold dates, categories, and yes or no. Text is read as ``predict`` reads it.

    Args:
        model: Shipped weights, a checkpoint or a model. The default takes up to 64 features on any scale.
        period: The lengths of known cycles, as for ``predict``: along the dates, or else the first feature.
        limits: A pair (low, high) for every target, with None for an open end. By default values that pile up at 0, 1
            or 100 end there, and with "none" they do not.
    """

    _encoding: Encoding | None = None  # of a DataFrame with more than numbers
    _zone: tzinfo | None = None  # of its dates

    def __init__(self, model: Weights = DEFAULT_WEIGHTS, period: Periods = None, limits: StatedLimits = None) -> None:
        self.model, self.period, self.limits = model, period, limits

    def fit(self, X: Any, y: Any) -> "NPRegressor":
        network, encoding, zone = shared_model(self.model), None, None
        wanted = {"multi_output": True, "y_numeric": True, "dtype": np.float64, "copy": True}
        if isinstance(X, pd.DataFrame) and any(kind_of(column) != "numbers" for _, column in X.items()):
            validate_data(self, X, y, skip_check_array=True)
            table = _table(X, X.columns)
            kinds: list[Wanted] = ["numbers" if dtype.kind in "iuf" else "any" for dtype in X.dtypes]
            inputs = pd.DataFrame({n: typed(table, n, kind) for n, kind in zip(table.header, kinds, strict=True)})
            encoding, zone = Encoding(inputs, levels=network.units.x_levels if network.units else None), zone_of(inputs)
            encoding.check_width(network.dim_x)
            X, y = check_X_y(encoding(_complete(inputs)), y, **wanted)
        else:
            X, y = validate_data(self, X, y, **wanted)
        self.X_train_, self.y_train_ = X, np.array(y, dtype=np.float64).reshape(len(X), -1)
        self.model_, self._encoding, self._zone = network, encoding, zone
        self._condition()
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The std, and the covariance [points, points] or [points, points, targets], are those of new observations."""
        if return_std and return_cov:
            raise UsageError("Ask for return_std or return_cov, not both.")
        targets, inputs = self._targets(X)
        parts = self._marginals(targets, inputs, [])
        mean, std = np.moveaxis(_by_point(parts), -1, 0)
        if return_cov:
            covariance = np.concatenate(self._conditioned.covariance(targets))
            for own, (_, final_std) in zip(covariance, parts, strict=True):  # which limits and new labels change
                factor = final_std / np.sqrt(own.diagonal())
                own *= np.outer(factor, factor)
            return mean, covariance[0] if len(covariance) == 1 else np.moveaxis(covariance, 0, -1)
        return (mean, std) if return_std else mean

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Of new observations: [points, quantiles], or [points, targets, quantiles] for several targets."""
        if np.ndim(quantiles) != 1 or not all(0 < share < 1 for share in quantiles):
            raise UsageError(f"quantiles must be a list of numbers between 0 and 1, got {quantiles}.")
        targets, inputs = self._targets(X)
        return _by_point(self._marginals(targets, inputs, quantiles)[:, 2:])

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Coherent draws: [points, n_samples], or [points, targets, n_samples] for several targets."""
        targets, _ = self._targets(X)
        with seeded(int(check_random_state(random_state).randint(2**31)), "samples", self.model_.device):
            draws = _by_output(self._conditioned.samples(targets, n_samples))
        parts = _by_output(self._conditioned.marginals(targets, []))
        kept = [limits.kept_draws(own, *part) for limits, own, part in zip(self._limits, draws, parts, strict=True)]
        return _by_point(np.stack(kept))

    def _condition(self) -> None:
        self._limits = limits_of(self.model_, self.limits, pd.DataFrame(self.y_train_).rename(columns=str))
        clock = clock_of(self.model_, self.period, self._encoding, self._zone)
        self._conditioned = SeasonalBatch(self.model_, split_outputs(self.model_, self.X_train_, self.y_train_), clock)

    def _marginals(self, targets: list[np.ndarray], inputs: pd.DataFrame | None, shares: Sequence[float]) -> np.ndarray:
        """[outputs, 2 + shares, M]"""
        parts = _by_output(self._conditioned.marginals(targets, shares))
        parts = np.stack([limits.kept(own, shares) for limits, own in zip(self._limits, parts, strict=True)])
        if self._encoding and inputs is not None and len(known := self._encoding.with_known_labels(inputs)):
            each = self._marginals([self._encoding(known)] * len(targets), None, shares).transpose(1, 2, 0)
            parts[..., known.index.unique()] = mixture_of(each, known.index, shares).transpose(2, 0, 1)
        return parts

    def _targets(self, X: Any) -> tuple[list[np.ndarray], pd.DataFrame | None]:
        """The same points for each series, and the typed inputs where X has more than numbers."""
        check_is_fitted(self)
        inputs = None
        if self._encoding:
            validate_data(self, X, reset=False, skip_check_array=True)
            inputs = self._encoding.typed_alike(_table(pd.DataFrame(X), self._encoding.names))
            self._encoding.warn_of_new_labels(inputs)
            x = check_array(self._encoding(_complete(inputs)))
        elif isinstance(X, pd.DataFrame) and any(dtype.kind in "mM" for dtype in X.dtypes):
            raise UsageError("X holds times, and the regressor was fitted on numbers.")
        else:
            x = validate_data(self, X, reset=False, dtype=np.float64)
        return [x] * len(self._conditioned.series), inputs

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, which outlast a release. A conditioning is large, and quick to redo."""
        state = {key: packed(value) for key, value in super().__getstate__().items() if key not in REDONE}
        return state | {"_encoding": vars(self._encoding)} if self._encoding else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"period": None, "limits": None} | state  # which earlier releases did not store
        super().__setstate__(state | {key: unpacked(state[key]) for key in ("model", "model_") if key in state})
        if isinstance(self._encoding, dict):
            self._encoding = Encoding.__new__(Encoding)
            vars(self._encoding).update(state["_encoding"])
        if "model_" in state:
            self._condition()


def _table(X: pd.DataFrame, names: Sequence[str]) -> Table:
    return read_table(X.set_axis(names, axis=1), [], Dialect(), "X")


def _complete(inputs: pd.DataFrame) -> pd.DataFrame:
    if (missing := inputs.isna().any()).any():
        raise UsageError(
            f"The column '{missing.idxmax()}' of X has missing values. Leave those rows out, or fill them."
        )
    return inputs


def _by_output(values: np.ndarray) -> np.ndarray:
    """[K, B, M, dy] -> [B dy, K, M]"""
    return np.concatenate(values.transpose(1, 3, 0, 2))


def _by_point(values: np.ndarray) -> np.ndarray:
    """[outputs, K, M] -> [M, outputs, K], or [M, K] for one output."""
    return values[0].T if len(values) == 1 else values.transpose(2, 0, 1)

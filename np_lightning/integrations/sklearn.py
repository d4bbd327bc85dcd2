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
from np_lightning.models.weights import DEFAULT_WEIGHTS, Weights, shared_model
from np_lightning.runtime.seeding import seeded
from np_lightning.storage.packing import packed, unpacked
from np_lightning.tables.assumptions import as_plain_values
from np_lightning.tables.columns import Wanted, kind_of, typed
from np_lightning.tables.encoding import Encoding
from np_lightning.tables.reading import Dialect, Table, read_table
from np_lightning.tables.stated import Periods, Ranges, Stated
from np_lightning.tables.tasks import Task
from np_lightning.tables.typed_table import Columns, TypedTable, without_codes
from np_lightning.tabular.context import described_for, levels_of
from np_lightning.tabular.predictive import Predictive
from np_lightning.tabular.predictor import Predictor


class NPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A trained Neural Process in the place of ``GaussianProcessRegressor``. ``fit`` only reads the data.

    A DataFrame's columns may also hold dates, categories, and yes or no. Text is read as ``predict`` reads it.

    Args:
        model: Shipped weights, a checkpoint or a model. The default takes up to 64 features on any scale.
        period: The lengths of known seasons, as for ``predict``: along the dates, or else the first feature.
        limits: A pair (low, high) for every target, with None for an open end. By default values that pile up at 0, 1
            or 100 end there, and with "none" they do not.

    Attributes:
        assumptions_: What it has assumed of the data, as in the ``attrs`` of ``predict``'s result.
    """

    _encoding: dict[str, Any] | None = None  # the attributes of the Encoding, for a DataFrame with more than numbers
    _zone: tzinfo | None = None  # of its dates

    def __init__(self, model: Weights = DEFAULT_WEIGHTS, period: Periods = None, limits: Ranges = None) -> None:
        self.model, self.period, self.limits = model, period, limits

    def fit(self, X: Any, y: Any) -> "NPRegressor":
        network, inputs, encoding = shared_model(self.model), None, None
        wanted = {"multi_output": True, "y_numeric": True, "dtype": np.float64, "copy": True}
        if isinstance(X, pd.DataFrame) and any(kind_of(column) != "numbers" for _, column in X.items()):
            validate_data(self, X, y, skip_check_array=True)
            table = _table(X, X.columns)
            kinds: list[Wanted] = ["numbers" if dtype.kind in "iuf" else "any" for dtype in X.dtypes]
            inputs = pd.DataFrame({n: typed(table, n, kind) for n, kind in zip(table.header, kinds, strict=True)})
            encoding = Encoding(inputs, levels_of(network))
            X, y = check_X_y(encoding(_complete(inputs)), y, **wanted)
        else:
            X, y = validate_data(self, X, y, **wanted)
        self.X_train_, self.y_train_ = X, np.array(y, dtype=np.float64).reshape(len(X), -1)
        self.model_, self._encoding = network, vars(encoding) if encoding else None
        self._condition(inputs)
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The std, and the covariance [points, points] or [points, points, targets], are those of new observations."""
        if return_std and return_cov:
            raise UsageError("Ask for return_std or return_cov, not both.")
        predictive = self._predictive(X)
        mean = _squeezed(predictive.mean)
        if return_cov:
            covariance = predictive.covariance(np.arange(len(mean))[None])[:, 0]
            return mean, covariance[0] if len(covariance) == 1 else np.moveaxis(covariance, 0, -1)
        return (mean, _squeezed(predictive.stddev)) if return_std else mean

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Of new observations: [points, quantiles], or [points, targets, quantiles] for several targets."""
        if np.ndim(quantiles) != 1 or not all(0 < share < 1 for share in quantiles):
            raise UsageError(f"quantiles must be a list of numbers between 0 and 1, got {quantiles}.")
        predictive = self._predictive(X, list(quantiles))
        return _squeezed(np.dstack([predictive.icdf(share) for share in quantiles]))

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Coherent draws: [points, n_samples], or [points, targets, n_samples] for several targets."""
        predictive = self._predictive(X)
        with seeded(int(check_random_state(random_state).randint(2**31)), "samples", self.model_.device):
            return _squeezed(np.moveaxis(predictive.sample(n_samples, np.arange(len(predictive.mean))), 0, -1))

    def _condition(self, inputs: pd.DataFrame | None = None) -> None:
        """Every row counts and is a plain number, as scikit-learn expects: none is added, or taken for missing."""
        inputs = self._named(self.X_train_) if inputs is None else inputs
        outputs = pd.DataFrame(self.y_train_)
        outputs.columns = ["y"] if outputs.shape[1] == 1 else [f"y{index}" for index in outputs]
        columns = Columns([], list(inputs), list(outputs))
        everything: dict[Task, np.ndarray] = {(): np.arange(len(inputs))}
        codes = [each for _, column in outputs.items() for each in without_codes(column, marks_are_stated=True)[1]]
        table = TypedTable(
            _table(inputs, list(inputs)), columns, inputs, outputs, outputs.isna(), everything, (*codes,)
        )
        description = described_for(
            self.model_, table, Stated(period=self.period, limits=self.limits, absent="unknown")
        )
        self._predictor, self._zone = Predictor(self.model_, description), description.time and description.time.zone
        with seeded(0, "predict", self.model_.device):
            self._predictor.fit()
        self.assumptions_ = as_plain_values(self._predictor.assumptions)
        self._predictor.warn()

    def _named(self, x: np.ndarray) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", None)
        return pd.DataFrame(x, columns=[f"x{index}" for index in range(x.shape[1])] if names is None else names)

    def _predictive(self, X: Any, shares: Sequence[float] = ()) -> Predictive:
        check_is_fitted(self)
        description = self._predictor.description
        if self._encoding:
            validate_data(self, X, reset=False, skip_check_array=True)
            inputs = _complete(description.read_inputs(_table(pd.DataFrame(X), description.columns.x)))
            check_array(description.encode(inputs))
        elif isinstance(X, pd.DataFrame) and any(dtype.kind in "mM" for dtype in X.dtypes):
            raise UsageError("X holds times, and the regressor was fitted on numbers.")
        else:
            inputs = self._named(validate_data(self, X, reset=False, dtype=np.float64))
        predictive = self._predictor.predict(inputs, shares=shares)
        self._predictor.warn()
        return predictive

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, which outlast a release. A conditioning is large, and quick to redo."""
        return {key: packed(value) for key, value in super().__getstate__().items() if key != "_predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"period": None, "limits": None} | state  # which earlier releases did not store
        super().__setstate__(state | {key: unpacked(state[key]) for key in ("model", "model_") if key in state})
        if self._encoding:
            encoding = Encoding.__new__(Encoding)
            self._encoding = encoding.__dict__ = getattr(self._encoding, "__dict__", self._encoding)
            self._condition(encoding.decoded(self.X_train_, self._zone))
        elif "model_" in state:
            self._condition()


def _table(X: pd.DataFrame, names: Sequence[str]) -> Table:
    return read_table(X.set_axis(names, axis=1), [], Dialect(), "X")


def _complete(inputs: pd.DataFrame) -> pd.DataFrame:
    if (missing := inputs.isna().any()).any():
        raise UsageError(
            f"The column '{missing.idxmax()}' of X has missing values. Leave those rows out, or fill them."
        )
    return inputs


def _squeezed(values: np.ndarray) -> np.ndarray:
    """[points, targets, ...], without the second axis for one target."""
    return values[:, 0] if values.shape[1] == 1 else values

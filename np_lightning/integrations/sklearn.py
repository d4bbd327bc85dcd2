"""A scikit-learn regressor."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from np_lightning.errors import UsageError
from np_lightning.integrations.encoding import Encoding, kind_of, typed
from np_lightning.models import NeuralProcess
from np_lightning.prediction.arrays import DEFAULT_WEIGHTS, Conditioned, shared_model


class NPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A trained Neural Process in the place of ``GaussianProcessRegressor``. ``fit`` only reads the data.

    A DataFrame's columns may also hold dates, text categories, and yes or no.

    Args:
        model: Shipped weights, a checkpoint or a model. The default takes up to 64 features on any scale.
    """

    _encoding: Encoding | None = None  # of a DataFrame with more than numbers

    def __init__(self, model: str | Path | NeuralProcess = DEFAULT_WEIGHTS) -> None:
        self.model = model

    def fit(self, X: Any, y: Any) -> "NPRegressor":
        network, encoding = shared_model(self.model), None
        if isinstance(X, pd.DataFrame) and any(kind_of(column) != "numbers" for _, column in X.items()):
            encoding = Encoding(typed(X))
            encoding.check_width(network.dim_x)
            validate_data(self, X, y, skip_check_array=True)
        check = check_X_y if encoding else partial(validate_data, self)
        X, y = check(_numbers(X, encoding), y, multi_output=True, y_numeric=True, dtype=np.float64, copy=True)
        self.X_train_, self.y_train_ = X, np.array(y, dtype=np.float64).reshape(len(X), -1)
        self.model_, self._encoding = network, encoding
        self._conditioned = Conditioned(self.model_, self.X_train_, self.y_train_)
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The std, and the covariance [points, points] or [points, points, targets], are those of new observations."""
        if return_std and return_cov:
            raise UsageError("Ask for return_std or return_cov, not both.")
        x = self._queries(X)
        mean, std = (self._squeezed(part) for part in self._conditioned.marginals(x))
        if return_cov:
            covariance = self._conditioned.covariance(x)
            return mean, covariance[0] if len(covariance) == 1 else np.moveaxis(covariance, 0, -1)
        return (mean, std) if return_std else mean

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Of new observations: [points, quantiles], or [points, targets, quantiles] for several targets."""
        if np.ndim(quantiles) != 1 or not all(0 < share < 1 for share in quantiles):
            raise UsageError(f"quantiles must be a list of numbers between 0 and 1, got {quantiles}.")
        x = self._queries(X)
        return self._squeezed(np.moveaxis(self._conditioned.marginals(x, tuple(quantiles))[2:], 0, -1))

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Coherent draws: [points, n_samples], or [points, targets, n_samples] for several targets."""
        x, seed = self._queries(X), int(check_random_state(random_state).randint(2**31))
        return self._squeezed(np.moveaxis(self._conditioned.samples(x, n_samples, seed), 0, -1))

    def _queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._encoding:
            validate_data(self, X, reset=False, skip_check_array=True)
            return check_array(_numbers(pd.DataFrame(X), self._encoding))
        if isinstance(X, pd.DataFrame) and len(X.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns):
            raise UsageError("X holds times, and the regressor was fitted on numbers.")
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if values.shape[1] == 1 else values

    def __getstate__(self) -> dict[str, Any]:
        """A conditioning is large, belongs to one version of the code, and is quick to redo."""
        return {key: value for key, value in super().__getstate__().items() if key != "_conditioned"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self._conditioned = Conditioned(self.model_, self.X_train_, self.y_train_)


def _numbers(X: Any, encoding: Encoding | None) -> Any:
    if encoding is None:
        return X
    if (missing := X.isna().any()).any():
        raise UsageError(
            f"The column '{missing.idxmax()}' of X has missing values. Leave those rows out, or fill them."
        )
    return encoding(typed(X, encoding))

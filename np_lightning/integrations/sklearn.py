"""A scikit-learn regressor."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from np_lightning.integrations.arrays import Conditioned, shared_model
from np_lightning.models import NeuralProcess


class NPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A trained Neural Process in the place of ``GaussianProcessRegressor``. ``fit`` only reads the data.

    Args:
        model: Shipped weights, a checkpoint or a model. The default takes 1 to 3 features on any scale.
    """

    def __init__(self, model: str | Path | NeuralProcess = "general") -> None:
        self.model = model

    def fit(self, X: Any, y: Any) -> "NPRegressor":
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=np.float64, copy=True)
        self.X_train_, self.y_train_ = X, np.array(y, dtype=np.float64).reshape(len(X), -1)
        self.model_ = shared_model(self.model)
        self._conditioned = Conditioned(self.model_, self.X_train_, self.y_train_)
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The std is that of a new observation, noise included."""
        x = self._queries(X)
        mean, std = (self._squeezed(part) for part in self._conditioned.marginals(x))
        return (mean, std) if return_std else mean

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> np.ndarray:
        """Coherent draws: [points, n_samples], or [points, targets, n_samples] for several targets."""
        x, seed = self._queries(X), int(check_random_state(random_state).randint(2**31))
        return self._squeezed(np.moveaxis(self._conditioned.samples(x, n_samples, seed), 0, -1))

    def _queries(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _squeezed(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if values.shape[1] == 1 else values

    def __getstate__(self) -> dict[str, Any]:
        """A conditioning holds a closure, which pickle refuses, and it is quick to redo."""
        return {key: value for key, value in super().__getstate__().items() if key != "_conditioned"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            self._conditioned = Conditioned(self.model_, self.X_train_, self.y_train_)

"""The deep regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
lazy from sklearn.metrics import r2_score

from harmonium.data.large.target_column import split_target
from harmonium.data.targets import labelled_weights, read_values, weighted_moments
from harmonium.estimators.checks import check_parameter
from harmonium.estimators.piecewise import piecewise
from harmonium.estimators.predictor import DeepPredictor
from harmonium.formulas.units import GAUSSIAN, Units


class DeepRegressor(MultiOutputMixin, RegressorMixin, DeepPredictor):
    """`DeepClassifier` with linear outputs under squared error, for one target or several.

    With `pretraining="dbn"`, backpropagation starts from the recognition weights of a `DeepBeliefNetwork`.

    Attributes:
        target_mean_, target_scale_: The outputs are standardised by these.

    Example:
        >>> X = np.linspace(-300, 300, 200)[:, None]
        >>> DeepRegressor(random_state=0).fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2) > 0.98
        True
    """

    target_mean_: np.ndarray
    target_scale_: np.ndarray

    @piecewise
    def predict(self, X: Any) -> np.ndarray:
        """In the shape and units of the training targets."""
        outputs = self._outputs(X)
        return np.asarray(outputs.reshape(-1, *self.target_mean_.shape) * self.target_scale_ + self.target_mean_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a target."""
        X, y = split_target(X, y)
        predictions = self.predict(X)
        values, is_known = read_values(y, len(predictions))
        return float(r2_score(values, predictions[is_known], sample_weight=self._weights_of(is_known, sample_weight)))

    def _targets(self, y: Any, n_rows: int, weights: np.ndarray | None, *, reset: bool) -> tuple[Any, np.ndarray]:
        values, is_known = read_values(y, n_rows)
        if reset:
            self.target_mean_, self.target_scale_ = weighted_moments(
                values, labelled_weights(weights, is_known)[is_known]
            )
        if values.shape[1:] != self.target_mean_.shape:
            raise ValueError(f"Each row's y has the shape {values.shape[1:]}, not {self.target_mean_.shape} as before.")
        states = np.zeros((n_rows, self.target_mean_.size), np.float32)
        states[is_known] = ((values - self.target_mean_) / self.target_scale_).reshape(len(values), -1)
        return states, is_known

    def _output_units(self) -> Units:
        return Units.of(GAUSSIAN, self.target_mean_.size)

    def _document(self) -> dict[str, Any]:
        return {
            **super()._document(),
            "target_mean": self.target_mean_.tolist(),
            "target_scale": self.target_scale_.tolist(),
        }

    def _restore(self, document: dict[str, Any]) -> Self:
        shape = np.shape(document["target_mean"])[:1]
        self.target_mean_, self.target_scale_ = (
            check_parameter(name, document[name], shape, np.finfo(float).max)
            for name in ("target_mean", "target_scale")
        )
        return super()._restore(document)

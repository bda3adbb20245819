"""Predictions beside the truth and beside the plainest guess."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.columns import meaning
from harmonium.data.targets import read_labels, read_values

_HIDDEN_SHARE = 0.2
_MOST_RATINGS = 20_000


@dataclass(frozen=True)
class Predictions:
    measure: str
    error: float
    baseline: str  # The plainest guess.
    baseline_error: float
    truth: np.ndarray  # Values, or indices into `classes`.
    predicted: np.ndarray
    classes: list[str] | None = None


def known_targets(model: Any, y: Any, n_rows: int) -> np.ndarray:
    """A row of floats for each row: its values, or its class's index, or NaN. An unknown class comes last."""
    if hasattr(model, "classes_"):
        labels, is_known = read_labels(y, n_rows)
        indices = {meaning(label): index for index, label in enumerate(model.classes_.tolist())}
        distinct, places = np.unique(labels, return_inverse=True)
        values = np.array([indices.get(meaning(label), len(indices)) for label in distinct.tolist()])[places]
    else:
        values, is_known = read_values(y, n_rows)
        if values[0].size != model.target_mean_.size:
            raise ValueError(
                f"y has {values[0].size} values per row, but the model predicts {model.target_mean_.size}."
            )
    targets = np.full((n_rows, values[0].size), np.nan)
    targets[is_known] = values.reshape(len(values), -1)
    return targets


def of_targets(model: Any, X: Any, targets: np.ndarray) -> Predictions:
    if hasattr(model, "classes_"):
        truth, predicted = targets[:, 0].astype(int), model.predict_proba(X).argmax(axis=1)
        error, plain_error = float(np.mean(truth != predicted)), 1 - np.bincount(truth).max() / len(truth)
        classes = [*map(str, model.classes_.tolist()), "(unknown)"]
        return Predictions("error rate", error, "the commonest class", plain_error, truth, predicted, classes)
    return of_values(targets, model.predict(X).reshape(targets.shape), targets.mean(axis=0), "the mean")


def of_ratings(model: Any, ratings: Any, seed: int) -> Predictions | None:
    """Hide a share of the ratings, and predict them from the rest."""
    known, levels = ratings.tocoo(), model.encoding_.lists[0]
    order = np.random.default_rng(seed).permutation(known.nnz)
    hidden, kept = np.split(order, [min(int(_HIDDEN_SHARE * known.nnz), _MOST_RATINGS)])
    if not len(hidden):
        return None
    shown = sparse.csr_array((known.data[kept], (known.row[kept], known.col[kept])), known.shape)
    predicted = model.predict_ratings(shown, known.row[hidden], known.col[hidden])
    item_means = model.base_rates_.reshape(-1, len(levels)) @ levels
    return of_values(known.data[hidden], predicted, item_means[known.col[hidden]], "each item's mean")


def of_values(truth: np.ndarray, predicted: np.ndarray, plain: np.ndarray, baseline: str) -> Predictions:
    """Gaps in the truth are left out."""
    is_known = ~np.isnan(truth)
    error, plain_error = (float(np.sqrt(np.mean((truth - guess)[is_known] ** 2))) for guess in (predicted, plain))
    return Predictions("root mean squared error", error, baseline, plain_error, truth[is_known], predicted[is_known])

"""Predict a user's ratings from those that they gave (Salakhutdinov, Mnih & Hinton 2007).

`rated` is one-hot CSR, with an entry for each rating. Unrated items are not part of that user's machine.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from harmonium.model.machine import HIDDEN, VISIBLE, Machine
from harmonium.sampling.batches import pieces

_HIDDEN_SHARE = 0.2


def base_rates(rated: Any, n_levels: int) -> np.ndarray:
    """Each item's shares of the levels, drawn towards those of all items where it has few ratings."""
    counts = np.bincount(rated.indices, minlength=rated.shape[1]).reshape(-1, n_levels)
    smoothed = counts + n_levels * (counts.sum(axis=0) + 1) / (counts.sum() + n_levels)
    return (smoothed / smoothed.sum(axis=1, keepdims=True)).ravel()


def hidden_means(machine: Machine, rated: Any) -> np.ndarray:
    hidden, fields = machine.layers[HIDDEN], rated @ machine.couplings[0].weights
    return hidden.units.mean(fields + hidden.bias.astype(fields.dtype)).astype(np.float32, copy=False)


def log_chances(machine: Machine, means: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Of each level, for pairs of a row of hidden `means` and an item."""
    visible = machine.layers[VISIBLE]
    bias = visible.bias.reshape(len(visible.units.widths), -1)
    weights, found = (
        machine.couplings[0].weights.reshape(*bias.shape, -1),
        np.empty((len(users), bias.shape[1]), np.float32),
    )
    for pairs in pieces(np.arange(len(users)), 4 * weights[0].size):
        fields = bias[items[pairs]] + np.einsum("plh,ph->pl", weights[items[pairs]], means[users[pairs]])
        found[pairs] = log_softmax(fields, axis=1)
    return found


def validation_scores(machine: Machine, rated: Any) -> np.ndarray:
    """For each user, the log-probability of a fixed share of their ratings given the others."""
    users, units = rated.nonzero()
    is_hidden = np.random.default_rng(0).random(len(users)) < _HIDDEN_SHARE
    shown = sparse.csr_array(((~is_hidden).astype(np.float32), (users, units)), rated.shape)
    items, levels = np.divmod(units[is_hidden], machine.layers[VISIBLE].units.widths[0])
    found = log_chances(machine, hidden_means(machine, shown), users[is_hidden], items)
    return np.bincount(users[is_hidden], found[np.arange(len(levels)), levels], rated.shape[0]) / _HIDDEN_SHARE

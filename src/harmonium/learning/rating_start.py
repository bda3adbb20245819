"""First parameters for ratings, which predict as well as an offset for each user and each item.

Gradients would have to find the order of the levels anew for every item, and most items have too few ratings for that.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from harmonium.model.machine import HIDDEN, Machine
from harmonium.model.random_weights import normal_weights

_ROUNDS = 5
_PRIOR_RATINGS = 4  # Of no offset, which each user and item counts beside its own.
_REACH = 3.5  # Deviations of the users' offsets.
_TASTE = 0.02  # The deviation of the weights that are free to learn tastes.
_TILTS = np.linspace(-6, 6, 97)


def with_offsets(machine: Machine, rated: Any, levels: np.ndarray, generator: np.random.Generator) -> Machine:
    """`rated` is one-hot CSR. Every weight is linear in the level's distance from its item's mean."""
    n_hidden, (items, ranks) = machine.layers[HIDDEN].size, np.divmod(rated.indices, len(levels))
    shares = (np.bincount(ranks, minlength=len(levels)) + 1) / (len(ranks) + len(levels))
    scores = levels - shares @ levels
    scores /= np.sqrt(shares @ scores**2) or 1
    of_users, of_items = _offsets(scores[ranks], rated.indptr, items, rated.shape[1] // len(levels))

    # An item's levels have the shares of all ratings, tilted to the item's own mean.
    tilted_means = softmax(np.log(shares) + np.outer(_TILTS, scores), axis=1) @ scores
    bias = np.log(shares) + np.outer(np.interp(of_items, tilted_means, _TILTS), scores)

    # A quarter of the units each turn on where a user's mean distance passes a threshold, and then raise all ratings.
    n_thresholds = -(-n_hidden // 4)
    spacing = 2 * _REACH * of_users.std() / (n_thresholds + 2)
    slopes = normal_weights((len(of_items), n_hidden), _TASTE, generator)
    slopes[:, :n_thresholds] = spacing
    distances = (scores - of_items[:, None]).astype(np.float32)
    weights = distances[:, :, None] * slopes[:, None]
    weights[:, :, :n_thresholds] -= spacing**2 * (np.arange(n_thresholds) - (n_thresholds - 1) / 2)
    bias -= distances * slopes.sum(axis=1, keepdims=True) / 2  # Half of the units are on.
    parameters = bias.ravel().astype(np.float32), machine.layers[HIDDEN].bias, weights.reshape(-1, n_hidden)
    return machine.with_parameters(list(parameters))


def _offsets(scores: np.ndarray, row_starts: np.ndarray, items: np.ndarray, n_items: int) -> tuple[Any, Any]:
    """Of the users and of the items, by alternating ridge regressions."""
    per_user, per_item = np.diff(row_starts), np.bincount(items, minlength=n_items)
    pattern = sparse.csr_array((np.ones(len(items)), items, row_starts), (len(per_user), n_items))
    table = sparse.csr_array((scores, items, row_starts), pattern.shape)
    user_sums, item_sums, of_users = table.sum(axis=1), table.sum(axis=0), np.zeros(len(per_user))
    for _ in range(_ROUNDS):
        of_items = (item_sums - of_users @ pattern) / (per_item + _PRIOR_RATINGS)
        of_users = (user_sums - pattern @ of_items) / (per_user + _PRIOR_RATINGS)
    return of_users[per_user > 0], of_items

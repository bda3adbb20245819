"""Sum out a layer for every pair of an inner and an outer state, whose fields add.

A site's normaliser is Σ exp(inner field) · exp(outer field) over its states, so all pairs take one matrix product.
"""

import numpy as np

from harmonium.formulas.units import BINARY, Units
from harmonium.model.machine import Layer
from harmonium.model.matrices import runs

_LARGEST_EXPONENT = 700
_TWO_STATE_SITES_AS_ONE = 4
_FEWEST_INNER_STATES = 16  # For fewer, the tables cost more than they save.
_TERMS_AT_ONCE = 2**15  # Small enough to stay in the cache.
_OFF, _NEVER = -2, -1  # Beyond the units lie the odds 1 and 0.


class SummedLayer:
    """`outer_weights` turn outer states into fields."""

    def __init__(self, layer: Layer, inner_fields: np.ndarray, outer_weights: np.ndarray) -> None:
        self._layer, self._inner, self._weights = layer, inner_fields + layer.bias, outer_weights
        self._groups: list[np.ndarray] = []
        reach = np.maximum(outer_weights.clip(0).sum(axis=0), -outer_weights.clip(max=0).sum(axis=0))
        peak = (np.abs(self._inner) + reach).max() + np.log(layer.units.n_states.max(initial=1))
        # One logarithm serves as many sites as cannot overflow.
        self._sites_at_once = int(_LARGEST_EXPONENT / (1 + peak))
        is_worth_tables = len(self._inner) >= _FEWEST_INNER_STATES
        if layer.units.is_discrete and self._sites_at_once >= _TWO_STATE_SITES_AS_ONE and is_worth_tables:
            self._groups = _groups(layer.units)
            self._inner_odds = self._odds(self._inner)

    def log_normalisers(self, outer_states: np.ndarray) -> np.ndarray:
        """Summed over the sites, in shape (outer, inner)."""
        layer, fields = self._layer, outer_states @ self._weights
        sums = np.zeros((len(fields), len(self._inner)))
        if not self._groups:
            for rows in runs(len(fields), _TERMS_AT_ONCE // self._inner.size):
                sums[rows] = layer.units.log_normaliser(self._inner + fields[rows, None], layer.precision).sum(axis=-1)
            return sums
        for groups, outer, inner in zip(self._groups, self._odds(fields), self._inner_odds, strict=True):
            at_once = min(self._sites_at_once // groups.shape[1], 4 * _TERMS_AT_ONCE // sums.size)
            for some in runs(len(groups), at_once):
                sums += np.log((outer[some].mT @ inner[some]).prod(axis=0))
        return sums

    def _odds(self, fields: np.ndarray) -> list[np.ndarray]:
        """Of each group's joint states, in shape (groups, states, rows)."""
        odds, tables = np.vstack([np.exp(fields.T), np.ones(len(fields)), np.zeros(len(fields))]), []
        for groups in self._groups:
            table, *others = odds[groups.swapaxes(0, 1)]
            for other in others:
                table = (table[:, :, None] * other[:, None]).reshape(len(groups), -1, len(fields))
            tables.append(table)
        return tables


def _groups(units: Units) -> list[np.ndarray]:
    """For each number of states, the unit that each state turns on, in shape (groups, sites, states)."""
    found = []
    for n_states in np.unique(units.n_states).tolist():
        sites = np.flatnonzero(units.n_states == n_states)
        turned_on = units.starts[sites, None] + np.arange(n_states)
        if n_states == 2:
            turned_on[units.families[sites] == BINARY, 1] = _OFF
            turned_on = np.vstack([turned_on, np.tile([_OFF, _NEVER], (-len(sites) % _TWO_STATE_SITES_AS_ONE, 1))])
        found.append(turned_on.reshape(-1, _TWO_STATE_SITES_AS_ONE if n_states == 2 else 1, n_states))
    return found

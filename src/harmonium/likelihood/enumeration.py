"""Exact sums, in float64, by listing every state of the units that cannot be summed out."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from harmonium.formulas.units import BINARY, Units
from harmonium.likelihood.estimate import Estimate
from harmonium.likelihood.summed_layer import SummedLayer
from harmonium.model.machine import Machine

# The states in a piece, which stays in the cache. Sums over layers need room there, too.
_MOST_INNER_STATES, _MOST_INNER_STATES_WITH_SUMS, _MOST_OUTER_STATES = 2**10, 2**8, 2**5
_MOST_FIELDS = 2**20
_STATES_AT_ONCE = 2**10


def n_terms(machine: Machine) -> float:
    """The work of enumeration: listed states times the units that are summed out for each."""
    return _work(machine, _summed_layers(machine))


def exact_log_partition(machine: Machine) -> Estimate:
    log_z = -np.inf
    for _, log_weights in Listing(machine).pieces():
        peak = log_weights.max()
        log_z = np.logaddexp(log_z, peak + np.log(np.exp(log_weights - peak).sum()))
    return Estimate(float(log_z), float(log_z), float(log_z), "exact")


class Listing:
    """A listed state is an inner part, the first few sites, whose terms are computed once, and an outer part."""

    def __init__(self, machine: Machine, *, sums_out: bool = True) -> None:
        layers, summed = machine.layers, _summed_layers(machine) if sums_out else []
        self.listed = listed = [k for k in range(len(layers)) if k not in summed]
        self._bias = np.concatenate([np.empty(0), *(layers[k].bias for k in listed)])
        self._couplings, self._weights = machine.block(listed, listed), machine.block(listed, summed)
        self._summed = [layers[k] for k in summed]

        sites = [values for k in listed for values in _site_values(layers[k].units)]
        most_rows = max(1, _MOST_FIELDS // max(1, self._weights.shape[1]))
        limit = min(_MOST_INNER_STATES_WITH_SUMS if summed else _MOST_INNER_STATES, most_rows)
        self._at_once = min(_MOST_OUTER_STATES, most_rows)
        log_counts = np.cumsum(np.log([len(values) for values in sites]))
        if summed and sites:  # Each part needs a table, and those are smallest if the parts are alike.
            limit = min(limit, int(2 * np.exp(log_counts[-1] / 2)))
        n_inner = int(np.searchsorted(log_counts, np.log(limit + 0.5)))
        self.inner = _states(sites[:n_inner], np.arange(math.prod(map(len, sites[:n_inner]))))
        self._outer_sites = sites[n_inner:]

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Outer states, and the log-weights of their combinations with `inner`, of shape (outer, inner)."""
        near, far = slice(self.inner.shape[1]), slice(self.inner.shape[1], None)
        inner_terms, ends = self._terms(self.inner, near), np.cumsum([0, *(layer.size for layer in self._summed)])
        summed = [
            SummedLayer(layer, self.inner @ self._weights[near, first:last], self._weights[far, first:last])
            for layer, (first, last) in zip(self._summed, pairwise(ends), strict=True)
        ]
        between = self._couplings[far, near] @ self.inner.T
        n_outer, at_once = math.prod(map(len, self._outer_sites)), self._at_once
        for first in range(0, n_outer, _STATES_AT_ONCE):
            states = _states(self._outer_sites, np.arange(first, min(first + _STATES_AT_ONCE, n_outer)))
            for outer in np.split(states, range(at_once, len(states), at_once)):
                log_weights = outer @ between + inner_terms + self._terms(outer, far)[:, None]
                for layer in summed:
                    log_weights += layer.log_normalisers(outer)
                yield outer, log_weights

    def _terms(self, states: np.ndarray, part: slice) -> np.ndarray:
        return states @ self._bias[part] + 0.5 * ((states @ self._couplings[part, part]) * states).sum(axis=1)


def all_states(units: Units) -> np.ndarray:
    return _states(_site_values(units), np.arange(units.n_states.prod()))


def _summed_layers(machine: Machine) -> list[int]:
    """Uncoupled layers, of which no two are neighbours."""
    free = [k for k, layer in enumerate(machine.layers) if layer.couplings is None]
    return min(([k for k in free if k % 2 == parity] for parity in (0, 1)), key=lambda ks: _work(machine, ks))


def _work(machine: Machine, summed: list[int]) -> float:
    n_states = math.prod(float(layer.units.n_joint_states) for k, layer in enumerate(machine.layers) if k not in summed)
    return n_states * max(1, sum(machine.layers[k].size for k in summed))


def _site_values(units: Units) -> list[np.ndarray]:
    """For each site, a row of unit values for each of its states."""
    pairs = zip(units.families, units.widths, strict=True)
    return [np.array([[0.0], [1.0]]) if family == BINARY else np.eye(width) for family, width in pairs]


def _states(sites: list[np.ndarray], numbers: np.ndarray) -> np.ndarray:
    columns = [np.empty((len(numbers), 0))]
    for values in sites:
        numbers, digits = np.divmod(numbers, len(values))
        columns.append(values[digits])
    return np.hstack(columns)

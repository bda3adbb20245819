"""Exact sums, in float64, by listing every state of the units that cannot be summed out."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import Layer, Machine
from harmonium.model.matrices import dense

_TERMS_AT_ONCE = 2**15  # Small enough to stay in the cache.
_MOST_INNER_STATES = 2**10


def n_terms(machine: Machine) -> int:
    """The work of enumeration: listed states times the units that are summed out for each."""
    return _work(machine, _summed_layer(machine))


def exact_log_partition(machine: Machine) -> Estimate:
    log_z = -np.inf
    for _, log_weights in Listing(machine).pieces():
        peak = log_weights.max()
        log_z = np.logaddexp(log_z, peak + np.log(np.exp(log_weights - peak).sum()))
    return Estimate(*[float(log_z + machine.constant)] * 3, "exact")


class Listing:
    """A listed state is an inner part, the first few sites, whose terms are computed once, and an outer part."""

    def __init__(self, machine: Machine) -> None:
        layers, summed = machine.layers, _summed_layer(machine)
        self._summed = None if summed is None else layers[summed]
        listed = [layer for k, layer in enumerate(layers) if k != summed]
        self._bias = np.concatenate([np.empty(0), *(layer.bias for layer in listed)])
        self._couplings = linalg.block_diag(np.empty((0, 0)), *(_inner_matrix(layer) for layer in listed))
        self._weights = np.empty((len(self._bias), 0 if self._summed is None or listed else self._summed.size))
        for coupling in machine.couplings:
            weights = coupling.weights.astype(np.float64)
            if summed is None:
                n_below = len(weights)
                self._couplings[:n_below, n_below:], self._couplings[n_below:, :n_below] = weights, weights.T
            else:
                self._weights = weights if summed == coupling.above else weights.T

        sites = [values for layer in listed for values in _site_values(layer)]
        self._width = max(1, self._weights.shape[1])
        limit = min(_MOST_INNER_STATES, _TERMS_AT_ONCE // self._width)
        n_inner = int(np.searchsorted(np.cumsum(np.log([len(values) for values in sites])), np.log(limit + 0.5)))
        self.inner = _states(sites[:n_inner], np.arange(math.prod(map(len, sites[:n_inner]))))
        self._outer_sites = sites[n_inner:]

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Outer states, and the log-weights of their combinations with `inner`, of shape (outer, inner)."""
        near, far = slice(self.inner.shape[1]), slice(self.inner.shape[1], None)
        inner_terms, inner_fields = self._terms(self.inner, near), self.inner @ self._weights[near]
        between = self._couplings[far, near] @ self.inner.T
        n_outer, at_once = (
            math.prod(map(len, self._outer_sites)),
            max(1, _TERMS_AT_ONCE // len(self.inner) // self._width),
        )
        for first in range(0, n_outer, _MOST_INNER_STATES):
            states = _states(self._outer_sites, np.arange(first, min(first + _MOST_INNER_STATES, n_outer)))
            for outer in np.split(states, range(at_once, len(states), at_once)):
                log_weights = outer @ between + inner_terms + self._terms(outer, far)[:, None]
                if self._summed is not None:
                    fields = inner_fields + (outer @ self._weights[far] + self._summed.bias)[:, None]
                    log_weights += self._summed.units.log_normaliser(np, fields).sum(axis=-1)
                yield outer, log_weights

    def _terms(self, states: np.ndarray, part: slice) -> np.ndarray:
        return states @ self._bias[part] + 0.5 * ((states @ self._couplings[part, part]) * states).sum(axis=1)


def count_states(layer: Layer) -> int:
    sizes, counts = np.unique(layer.n_states, return_counts=True)
    return math.prod(int(size) ** int(count) for size, count in zip(sizes, counts, strict=True))


def _summed_layer(machine: Machine) -> int | None:
    free = [k for k, layer in enumerate(machine.layers) if layer.couplings is None]
    return min(free, key=lambda k: _work(machine, k), default=None)


def _work(machine: Machine, summed: int | None) -> int:
    n_states = math.prod(count_states(layer) for k, layer in enumerate(machine.layers) if k != summed)
    return n_states * (1 if summed is None else machine.layers[summed].size)


def _inner_matrix(layer: Layer) -> np.ndarray:
    return np.zeros((layer.size, layer.size)) if layer.couplings is None else dense(layer.couplings)


def _site_values(layer: Layer) -> list[np.ndarray]:
    """For each site, a row of unit values for each of its states."""
    return [np.array([[0.0], [1.0]]) if layer.units.sites is None else np.eye(n) for n in layer.n_states]


def _states(sites: list[np.ndarray], numbers: np.ndarray) -> np.ndarray:
    columns = [np.empty((len(numbers), 0))]
    for values in sites:
        numbers, digits = np.divmod(numbers, len(values))
        columns.append(values[digits])
    return np.hstack(columns)

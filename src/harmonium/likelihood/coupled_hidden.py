"""Sum out hidden units that are coupled to each other: exactly if they are few, else by mean field."""

import numpy as np
from scipy.special import entr

from harmonium.likelihood.enumeration import Listing
from harmonium.model.machine import HIDDEN, DeviceMachine, Machine
from harmonium.sampling.batches import Pass, pieces

MOST_ENUMERATED = 14
MEAN_FIELD_SWEEPS = 30


def has_coupled_hidden(machine: Machine) -> bool:
    return any(machine.layers[layer].couplings is not None for layer in machine.hidden)


def is_approximate(machine: Machine) -> bool:
    return has_coupled_hidden(machine) and machine.layers[HIDDEN].size > MOST_ENUMERATED


class CoupledHidden:
    def __init__(self, machine: DeviceMachine) -> None:
        self._machine, self._layer = machine, machine.layout.layers[HIDDEN]
        self._states: np.ndarray | None = None
        if not is_approximate(machine.layout):
            listing = Listing(Machine((self._layer,), ()))
            outer = np.vstack([outer for outer, _ in listing.pieces()])
            self._states = np.hstack([np.tile(listing.inner, (len(outer), 1)), np.repeat(outer, len(listing.inner), 0)])
            self._inner_terms = self._inner_energy(self._states)

    def sum_out(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows of fields: log Σₕ exp(fieldᵀh + ½ hᵀJh), or its mean-field lower bound, and the means of h."""
        if self._states is None:
            return self._by_mean_field(fields)
        log_sums, means = np.empty(len(fields)), np.empty(fields.shape, np.float32)
        for rows in pieces(np.arange(len(fields)), 32 * len(self._states)):
            weights = fields[rows] @ self._states.T + self._inner_terms
            peaks = weights.max(axis=1, keepdims=True)
            totals = np.exp(weights - peaks, out=weights).sum(axis=1, keepdims=True)
            log_sums[rows], means[rows] = (peaks + np.log(totals))[:, 0], weights @ self._states / totals
        return log_sums, means

    def _by_mean_field(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batch = Pass(self._machine, self._machine.backend.rows(np.ascontiguousarray(fields)), HIDDEN)
        batch.values[HIDDEN] = batch.current[HIDDEN]
        batch.activate(HIDDEN, draw=False, means=True, settle=MEAN_FIELD_SWEEPS)
        means = batch.collect(batch.values[HIDDEN])
        mu = means.astype(np.float64)
        return (fields * mu + entr(mu) + entr(1 - mu)).sum(axis=1) + self._inner_energy(mu), means

    def _inner_energy(self, states: np.ndarray) -> np.ndarray:
        return 0.5 * ((states @ self._layer.couplings) * states).sum(axis=1)

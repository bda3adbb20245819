"""The model of independent units from which sampling and annealing start."""

import numpy as np

from harmonium.backends import Backend, Rows
from harmonium.formulas.units import BINARY, Units
from harmonium.model.machine import VISIBLE, DeviceMachine, Layer, Machine
from harmonium.sampling.batches import Pass

# The start must give some weight to every state that the machine does, seen in the data or not.
_SMOOTHING = 0.01


def column_means(backend: Backend, units: Units, rows: Rows, subset: np.ndarray) -> np.ndarray:
    """Over the known cells. A column that has none is uniform."""
    sums = _column_sums(backend, rows, subset)
    if rows.gaps is None:
        means = sums / len(subset)
    else:
        n_known = known_counts(backend, rows.gaps, subset)
        means = np.where(n_known, sums / n_known.clip(1), units.uniform_mean)
    return np.where(units.is_real, means, means.clip(0, 1))


def known_counts(backend: Backend, gaps: Rows, subset: np.ndarray) -> np.ndarray:
    return len(subset) - _column_sums(backend, gaps, subset)


def smoothed_bias(layer: Layer, means: np.ndarray) -> np.ndarray:
    return layer.units.field_for_mean(means + 2 * _SMOOTHING * (layer.units.uniform_mean - means))


def base_biases(machine: Machine, base_rates: np.ndarray | None) -> list[np.ndarray]:
    """For each layer. Hidden units start uniform; visible ones at the base rates, else at their own biases."""
    visible, biases = machine.layers[VISIBLE], [np.zeros(layer.size) for layer in machine.layers]
    uniform = visible.units.uniform_mean
    if base_rates is not None:
        biases[VISIBLE] = smoothed_bias(visible, base_rates)
        return biases
    # The change from spins to 0/1 moves part of every coupling into the biases. This takes it out again.
    biases[VISIBLE] = visible.bias + (0 if visible.couplings is None else visible.couplings @ uniform)
    for coupling in machine.couplings:
        if coupling.below == VISIBLE and machine.layers[coupling.above].step != 1:
            biases[VISIBLE] = biases[VISIBLE] + coupling.weights.sum(axis=1) / 2
    biases[VISIBLE] = biases[VISIBLE] / visible.precision
    return biases


def _column_sums(backend: Backend, rows: Rows, subset: np.ndarray) -> np.ndarray:
    columns = Machine((Layer(Units.of(BINARY, rows.n_columns), np.zeros(rows.n_columns)),), ())
    batch, sums = Pass(DeviceMachine(backend, columns), rows, subset=subset), backend.zeros((rows.n_columns,))
    batch.program.add_column_sums(sums, batch.current[VISIBLE])
    batch.run()
    return sums.numpy().astype(np.float64)

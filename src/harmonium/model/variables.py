"""Changes of variables that keep the distribution: between 0/1 and ±1, and to the zero-sum gauge."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.formulas.units import Categorical
from harmonium.model.machine import VISIBLE, Machine
from harmonium.model.matrices import strips, symmetrise

# (scale, shift): the old variable is scale · new + shift.
SPIN_AS_BINARY, BINARY_AS_SPIN, UNCHANGED = (2.0, -1.0), (0.5, 0.5), (1.0, 0.0)


def substitute(machine: Machine, changes: list[tuple[float, float]]) -> Machine:
    """The same energy in new variables, with a change for each layer."""
    changes = changes[: len(machine.layers)]
    if all(change == UNCHANGED for change in changes):
        return machine
    biases = [layer.bias.astype(np.float64) for layer in machine.layers]
    constant = machine.constant + sum(shift * bias.sum() for (_, shift), bias in zip(changes, biases, strict=True))
    couplings, layers = [], []
    for coupling in machine.couplings:
        (scale_below, shift_below), (scale_above, shift_above) = changes[coupling.below], changes[coupling.above]
        biases[coupling.below] += shift_above * coupling.weights.sum(axis=1, dtype=np.float64)
        biases[coupling.above] += shift_below * coupling.weights.sum(axis=0, dtype=np.float64)
        constant += shift_below * shift_above * coupling.weights.sum(dtype=np.float64)
        couplings.append(replace(coupling, weights=scale_below * scale_above * coupling.weights))
    for layer, bias, (scale, shift) in zip(machine.layers, biases, changes, strict=True):
        if layer.couplings is not None and (scale, shift) != UNCHANGED:
            sums = layer.couplings @ np.ones(layer.size)
            bias, constant = bias + shift * sums, constant + 0.5 * shift**2 * sums.sum()
            layer = replace(layer, couplings=scale**2 * layer.couplings)
        layers.append(replace(layer, bias=scale * bias, step=layer.step * scale))
    return Machine(tuple(layers), tuple(couplings), float(constant))


def without_site_means(values: np.ndarray, units: Categorical) -> np.ndarray:
    """Along the last axis."""
    return values - units.spread(units.sum(values) / units.n_states.astype(values.dtype))


def to_zero_sum_gauge(machine: Machine) -> Machine:
    """Make every parameter sum to zero over the states of each categorical site. Energies shift by a constant.

    Dense couplings are overwritten, as they may be too large to copy.
    """
    visible = machine.layers[VISIBLE]
    units = visible.units
    if not isinstance(units, Categorical):
        return machine
    uniform, bias, inner = visible.uniform_mean, visible.bias.astype(np.float64), visible.couplings
    if sparse.issparse(inner):
        bias += inner @ uniform
        centre: Any = sparse.block_diag([np.eye(n) - 1 / n for n in units.n_states], format="csr")
        inner = sparse.csr_array(centre @ inner @ centre)
        inner = (inner + inner.T) / 2
    elif inner is not None:
        for rows in strips(len(inner)):
            bias[rows] += inner[rows] @ uniform
            inner[rows] = without_site_means(inner[rows], units)
        for first, last in zip(units.sites[:-1], units.sites[1:], strict=True):
            inner[first:last] -= inner[first:last].mean(axis=0)
        symmetrise(inner)

    layers, couplings = list(machine.layers), []
    layers[VISIBLE] = replace(visible, bias=without_site_means(bias, units), couplings=inner)
    for coupling in machine.couplings:
        above = layers[coupling.above]
        layers[coupling.above] = replace(above, bias=above.bias + uniform @ coupling.weights)
        couplings.append(
            replace(coupling, weights=np.ascontiguousarray(without_site_means(coupling.weights.T, units).T))
        )
    return Machine(tuple(layers), tuple(couplings))

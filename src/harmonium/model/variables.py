"""Changes of variables that keep the distribution: shifts and scales, and the zero-sum gauge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harmonium.formulas.units import CATEGORICAL, Units
from harmonium.model.machine import VISIBLE, Machine
from harmonium.model.matrices import scaled, strips


class Change(NamedTuple):
    """The old variable is scale · new + shift. Each is a number, or one for each unit."""

    scale: Any = 1.0
    shift: Any = 0.0

    @property
    def inverse(self) -> Change:
        return Change(1 / self.scale, -self.shift / self.scale)

    @property
    def is_none(self) -> bool:
        return not (np.count_nonzero(self.scale != 1) or np.count_nonzero(self.shift))


SPIN_AS_BINARY = Change(2.0, -1.0)


def substitute(machine: Machine, changes: Sequence[Change]) -> Machine:
    """The same energy in new variables, with a change for each layer."""
    changes = changes[: len(machine.layers)]
    if all(change.is_none for change in changes):
        return machine
    scales, shifts = (
        [np.broadcast_to(part, x.size) for part, x in zip(parts, machine.layers, strict=True)]
        for parts in zip(*changes, strict=True)
    )
    origin, layers = [shift[None] for shift in shifts], []
    for layer, scale, shift, (field,) in zip(machine.layers, scales, shifts, machine.fields(origin), strict=True):
        is_real = layer.units.is_real
        layer = replace(layer, bias=scale * (field - is_real * layer.precision * shift))
        if layer.couplings is not None and np.any(scale != 1):
            layer = replace(layer, couplings=scaled(layer.couplings, scale, scale))
        if layer.log_precision is not None:
            layer = replace(layer, log_precision=layer.log_precision + 2 * is_real * np.log(scale))
        layers.append(layer)
    couplings = [replace(c, weights=scaled(c.weights, scales[c.below], scales[c.above])) for c in machine.couplings]
    return Machine(tuple(layers), tuple(couplings), float(machine.log_weight(origin)[0]))


def without_site_means(values: np.ndarray, units: Units) -> np.ndarray:
    """For each categorical site, along the last axis."""
    shares = ((units.families == CATEGORICAL) / units.widths).astype(values.dtype)
    return values - units.spread(units.sum(values) * shares)


def to_zero_sum_gauge(machine: Machine) -> Machine:
    """Make every parameter sum to zero over the states of each categorical site. Energies shift by a constant.

    Dense couplings are overwritten, as they may be too large to copy.
    """
    visible = machine.layers[VISIBLE]
    units, is_categorical = visible.units, visible.units.families == CATEGORICAL
    if not is_categorical.any():
        return machine
    uniform, bias, inner = (
        units.spread(is_categorical / units.widths),
        visible.bias.astype(np.float64),
        visible.couplings,
    )
    if sparse.issparse(inner):
        bias += inner @ uniform
        blocks = [np.eye(n) - k / n for n, k in zip(units.widths, is_categorical, strict=True)]
        centre: Any = sparse.block_diag([*map(sparse.coo_array, blocks)], format="csr")
        inner = sparse.csr_array(centre @ inner @ centre)
        inner = (inner + inner.T) / 2
    elif inner is not None:
        means = np.zeros((len(is_categorical), len(inner)), inner.dtype)
        for site in np.flatnonzero(is_categorical):
            means[site] = inner[slice(*units.starts[site : site + 2])].mean(axis=0)
        bias += means.sum(axis=0, dtype=np.float64)
        # Each side takes off half of a block's own mean. Adding the sides first keeps the symmetry exact.
        halves = (means + without_site_means(means, units)) / 2
        site_of = units.spread(np.arange(len(halves)))
        for rows in strips(len(inner)):
            inner[rows] -= halves[site_of[rows]] + units.spread(halves[:, rows].T)

    layers, couplings = list(machine.layers), list(machine.couplings)
    layers[VISIBLE] = replace(visible, bias=without_site_means(bias, units), couplings=inner)
    for k, coupling in enumerate(couplings[:1]):
        above = layers[coupling.above]
        layers[coupling.above] = replace(above, bias=above.bias + uniform @ coupling.weights)
        couplings[k] = replace(coupling, weights=np.ascontiguousarray(without_site_means(coupling.weights.T, units).T))
    return Machine(tuple(layers), tuple(couplings))

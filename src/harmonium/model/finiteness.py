"""Real units that are coupled to each other can make Z infinite."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
lazy from scipy.sparse.linalg import eigsh

from harmonium.model.machine import VISIBLE, Machine
from harmonium.model.matrices import scaled

_LARGEST_PULL = 0.999


def pull(machine: Machine) -> float:
    """The top eigenvalue of the couplings among real units over their precisions, or a small upper bound."""
    real = [k for k, layer in enumerate(machine.layers) if not layer.units.is_discrete]
    if 1 not in np.diff(real) and all(machine.layers[k].couplings is None for k in real):
        return 0.0
    spreads = np.concatenate([machine.layers[k].units.is_real / np.sqrt(machine.layers[k].precision) for k in real])
    couplings = machine.layers[real[0]].couplings
    if len(real) == 1 and sparse.issparse(couplings) and len(spreads) > 100:
        matrix = scaled(couplings, spreads, spreads)
        if (bound := abs(matrix).sum(axis=1).max()) < _LARGEST_PULL:  # Gershgorin's, which settles most cases.
            return float(bound)
        return float(eigsh(matrix, 1, which="LA", v0=np.cos(np.arange(len(spreads))), tol=1e-5)[0][0])
    matrix = scaled(machine.block(real, real), spreads, spreads)
    return float(linalg.eigvalsh(matrix, subset_by_index=[len(matrix) - 1] * 2)[0])


def check_finite(machine: Machine) -> None:
    if pull(machine) >= 1:
        raise ValueError(
            "The couplings between real-valued units outweigh their variances, so the model may have no "
            "distribution to sample or score. Use hidden='binary', or a larger weight_decay."
        )


def with_finite_visible_couplings(machine: Machine) -> Machine:
    """Collinear columns drive their couplings to the very limit, and noise may leave them just beyond it."""
    visible = machine.layers[VISIBLE]
    if (present := pull(Machine((visible,), ()))) <= _LARGEST_PULL:
        return machine
    couplings = scaled(visible.couplings, *[np.where(visible.units.is_real, np.sqrt(_LARGEST_PULL / present), 1)] * 2)
    return replace(machine, layers=(replace(visible, couplings=couplings), *machine.layers[1:]))

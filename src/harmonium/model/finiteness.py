"""Real units that are coupled to each other can make Z infinite."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse
lazy from scipy.sparse.linalg import eigsh

from harmonium.formulas.units import RELU
from harmonium.model.machine import VISIBLE, Machine
from harmonium.model.matrices import scaled

_LARGEST_PULL = 0.999
_LINEAR_FIELD = 2.0  # Above it, a ReLU unit is nearly Gaussian.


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


def with_finite_weights(rbm: Machine, states: np.ndarray) -> Machine:
    """Refit an RBM whose weights outweigh its variances to the mean and covariance of rows of visible `states`.

    Along a singular vector of σW with the value s, v / σ has the variance 1 / (1 − s²). CD barely sees that pole.
    """
    if pull(rbm) <= _LARGEST_PULL:
        return rbm
    (visible, hidden), (coupling,) = rbm.layers, rbm.couplings
    units = visible.units
    means = (states.sum(axis=0, dtype=np.float64) + units.uniform_mean) / (len(states) + 1)
    # Discrete units count as Gaussian ones of the largest variance that a site can have, so their weights stay mild.
    spreads = np.sqrt(np.where(units.is_real, 1 / visible.precision, 0.5))
    left, _, right = linalg.svd(spreads[:, None] * coupling.weights, full_matrices=False)
    scores = (states - means) / spreads @ left
    variances, axes = linalg.eigh(scores.T @ scores / len(states))
    strengths = np.sqrt(np.minimum(1 - 1 / variances.clip(1), _LARGEST_PULL))
    weights = left @ (axes * strengths) @ axes.T @ right / spreads[:, None]

    fields = hidden.bias + states @ weights
    # A ReLU unit passes that variance on only where it is not cut off.
    lifts = (_LINEAR_FIELD - fields.min(axis=0)).clip(0) * (hidden.units.family == RELU)
    bias = visible.precision * units.field_for_mean(means) - weights @ hidden.units.mean(fields + lifts).mean(axis=0)
    layers = replace(visible, bias=bias), replace(hidden, bias=hidden.bias + lifts)
    return replace(rbm, layers=layers, couplings=(replace(coupling, weights=weights.astype(np.float32)),))

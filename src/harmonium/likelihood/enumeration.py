"""Exact log Z, in float64, by listing every state of the smaller layer."""

import numpy as np

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import Machine

_TERMS_AT_ONCE = 2**15  # Small enough to stay in the cache.


def n_terms(machine: Machine) -> int:
    """The work of enumeration: states of the smaller layer times units of the larger."""
    smaller, larger = sorted(layer.size for layer in machine.layers)
    return int(2**smaller * larger)


def exact_log_partition(machine: Machine) -> Estimate:
    (coupling,) = machine.couplings
    listed, summed = machine.layers
    weights = coupling.weights.astype(np.float64)
    if listed.size > summed.size:
        listed, summed, weights = summed, listed, weights.T

    # The fields of the first few units' states are computed once, and shifted for each state of the rest.
    n_inner = min(listed.size, (_TERMS_AT_ONCE // summed.size or 1).bit_length() - 1)
    inner = _states(np.arange(2**n_inner), n_inner)
    fields, linear = inner @ weights[:n_inner] + summed.bias, inner @ listed.bias[:n_inner]
    log_z = -np.inf
    for number in range(2 ** (listed.size - n_inner)):
        outer = _states(np.array(number), listed.size - n_inner)
        terms = linear + summed.units.log_normaliser(np, fields + outer @ weights[n_inner:]).sum(axis=1)
        peak = terms.max()
        log_z = np.logaddexp(log_z, peak + np.log(np.exp(terms - peak).sum()) + outer @ listed.bias[n_inner:])
    return Estimate(float(log_z), float(log_z), float(log_z), "exact")


def _states(numbers: np.ndarray, n_units: int) -> np.ndarray:
    return (numbers[..., None] >> np.arange(n_units) & 1).astype(np.float64)

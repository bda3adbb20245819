"""Choose between enumeration and annealing."""

import numpy as np

from harmonium.likelihood.annealing import annealed_log_partition
from harmonium.likelihood.enumeration import exact_log_partition, n_terms
from harmonium.likelihood.estimate import Estimate
from harmonium.model.finiteness import check_finite
from harmonium.model.machine import DeviceMachine, Machine

_MOST_TERMS_UNASKED = 2**30  # Seconds: 20 hidden units under 784 visible ones.
_MOST_TERMS = 2**35  # Minutes: 25 of them.
_TEMPERATURES = 30_000
_RUNS = 128


def anneals(machine: Machine, method: str) -> bool:
    return method == "ais" or (method == "auto" and n_terms(machine) > _MOST_TERMS_UNASKED)


def log_partition(
    machine: DeviceMachine,
    base_biases: list[np.ndarray],
    method: str,
    n_temperatures: int | None,
    n_runs: int | None,
    seed: int,
) -> Estimate:
    check_finite(machine.layout)
    if anneals(machine.layout, method):
        return annealed_log_partition(machine, base_biases, n_temperatures or _TEMPERATURES, n_runs or _RUNS, seed)
    if n_terms(machine.layout) > _MOST_TERMS:
        raise ValueError(
            f"The model is too large for method='exact', which sums at most {_MOST_TERMS:,} terms of discrete states. "
            "Use method='ais'."
        )
    return exact_log_partition(machine.layout)

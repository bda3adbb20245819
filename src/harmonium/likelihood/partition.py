"""Choose between enumeration and annealing, and set their budgets."""

import numpy as np

from harmonium.likelihood.annealing import forward_estimate, two_sided_estimate
from harmonium.likelihood.enumeration import exact_log_partition, n_terms
from harmonium.likelihood.estimate import Estimate
from harmonium.likelihood.modes import routes
from harmonium.model.finiteness import check_finite
from harmonium.model.machine import Machine
from harmonium.sampling.annealer import Annealer

METHODS = "auto", "exact", "ais", "two_sided"
N_RUNS, _FEWEST_RUNS_PER_MODE = 128, 64
_MOST_TERMS_UNASKED = 2**27  # Up to about a second: 17 hidden units under 784 visible ones.
_MOST_TERMS = 2**35  # Minutes: 25 of them.
_TEMPERATURES = 30_000
_FIRST_WORK, _MOST_WORK = 3e7, 4e10  # For one run.


def anneals(machine: Machine, method: str) -> bool:
    return n_terms(machine) > _MOST_TERMS_UNASKED if method == "auto" else method != "exact"


def log_partition(
    annealer: Annealer,
    starts: np.ndarray | None,
    has_modes: bool,
    method: str,
    n_temperatures: int | None,
    n_runs: int,
    seed: int,
    effort: float,
) -> Estimate:
    """`starts` are visible states from which to anneal backwards. If the machine `has_modes`, those come first."""
    machine = annealer.machine.layout
    check_finite(machine)
    if method == "ais":
        return forward_estimate(annealer, n_temperatures or max(1, round(effort * _TEMPERATURES)), n_runs, seed)
    if anneals(machine, method):
        first = int(np.clip(_FIRST_WORK / annealer.work_per_step, 1_000, 4_000))
        lengths = (
            (n_temperatures,) * 2
            if n_temperatures
            else (first, max(first, round(effort * min(_TEMPERATURES, _MOST_WORK / annealer.work_per_step))))
        )
        found = []
        for annealers in routes(annealer, starts, has_modes, effort, [seed, 1]):
            # Together, the modes get at most twice the work of the whole.
            each = min(n_runs, max(_FEWEST_RUNS_PER_MODE, 4 * n_runs // len(annealers)))
            most = max(lengths[0], min(lengths[1], 2 * lengths[1] * n_runs // (each * len(annealers))))
            found.append(two_sided_estimate(annealers, starts, (lengths[0], most), each, seed))
            if found[-1].reliable:
                return found[-1]
        return min(found, key=lambda estimate: estimate.high - estimate.low)
    if n_terms(machine) > _MOST_TERMS:
        raise ValueError(
            f"The model is too large for method='exact', which sums at most {_MOST_TERMS:,} terms of discrete states. "
            "Use method='two_sided' or method='ais'."
        )
    return exact_log_partition(machine)

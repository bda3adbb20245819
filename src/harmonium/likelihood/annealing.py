"""log Z by annealed importance sampling: forwards, and backwards from data (Burda, Grosse & Salakhutdinov 2015).

Forward runs that miss a mode give too low a value with perfect weights. Backward runs that start in it do not.
"""

import math
from dataclasses import replace

import numpy as np

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import VISIBLE
from harmonium.sampling.annealer import Annealer

_BLIND = "with no data to start from, a mode that the forward runs miss goes unnoticed"
_STANDARD_ERRORS = 3
_FEWEST_EFFECTIVE_RUNS = 10
# Of the log-weights. The variance also shows the few runs that went another way, which the mean weight hides.
_WANTED_VARIANCE, _LARGEST_VARIANCE = 0.25, 4.0


def forward_estimate(annealer: Annealer, n_steps: int, n_runs: int, seed: int) -> Estimate:
    return _summarise(annealer.forwards(n_steps, n_runs, [seed])[0]).plus(annealer.base_log_z)


def two_sided_estimate(
    annealer: Annealer, starts: np.ndarray | None, lengths: tuple[int, int], n_runs: int, seed: int
) -> Estimate:
    """The schedule grows from the first of `lengths` until the sides agree closely, or up to the second."""
    n_steps, most_steps = lengths
    while True:
        forward, states = annealer.forwards(n_steps, n_runs, [seed, 0])
        rows = (
            states[VISIBLE][resample(forward, n_runs, 0.5)]
            if starts is None
            else np.resize(starts, states[VISIBLE].shape)
        )
        backward = annealer.backwards(n_steps, rows, [seed, 1])
        estimate, variance = join_sides(forward, backward), max(forward.var(), backward.var())
        if n_steps >= most_steps or (estimate.reliable and variance <= 2 * _WANTED_VARIANCE):
            return estimate.plus(annealer.base_log_z).with_note(_BLIND * (starts is None))
        # The variance falls about as the schedule grows.
        n_steps = math.ceil(n_steps * max(3, variance / _WANTED_VARIANCE))
        n_steps = most_steps if n_steps > most_steps / 2 else n_steps


def join_sides(forward: np.ndarray, backward: np.ndarray) -> Estimate:
    """log(Z / Z₀). The value is the higher of the two, which gives the lower likelihood."""
    sides = _summarise(forward), _summarise(backward).subtracted_from(0.0)
    (lower, higher), margins = sorted(side.value for side in sides), [side.high - side.value for side in sides]
    joined = Estimate(higher, min(side.low for side in sides), max(side.high for side in sides), "two_sided")
    if higher - lower > math.hypot(*margins):
        fault = f"the two directions differ by {higher - lower:.2f} nats"
    elif not all(side.reliable for side in sides) or max(forward.var(), backward.var()) > _LARGEST_VARIANCE:
        fault = "the runs' weights vary too widely"
    else:
        return joined
    return replace(joined, reliable=False, note=f"{fault}: raise n_temperatures")


def effective_count(log_weights: np.ndarray) -> float:
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / np.sum(weights**2))


def resample(log_weights: np.ndarray, count: int, shift: float) -> np.ndarray:
    """Systematic resampling: `count` indices at even distances through the weights."""
    ends = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(ends, (np.arange(count) + shift) / count * ends[-1]).clip(max=len(ends) - 1)


def _summarise(log_weights: np.ndarray) -> Estimate:
    """The log of the mean weight. The interval is three standard errors of that, so it is always finite."""
    weights, n_effective = np.exp(log_weights - log_weights.max()), effective_count(log_weights)
    value = float(log_weights.max() + np.log(weights.mean()))
    margin = float(_STANDARD_ERRORS * weights.std(ddof=1) / weights.mean() / np.sqrt(len(weights)))
    margin += 1e-4 + 1e-6 * abs(value)  # Float32 rounding.
    if n_effective >= _FEWEST_EFFECTIVE_RUNS:
        return Estimate(value, value - margin, value + margin, "ais")
    note = f"fewer than {_FEWEST_EFFECTIVE_RUNS} runs carry the weight: raise n_temperatures or n_runs"
    return Estimate(value, value - margin, value + margin, "ais", reliable=False, note=note)

"""log Z by annealed importance sampling: forwards, and backwards from data (Burda, Grosse & Salakhutdinov 2015).

Forward runs that miss a mode give too low a value with perfect weights. Backward runs that start in it do not.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium.likelihood.estimate import Estimate
from harmonium.model.machine import VISIBLE
from harmonium.sampling.annealer import Annealer, finite_variance

_BLIND = "with no data to start from, a mode that the forward runs miss goes unnoticed"
_STANDARD_ERRORS = 3
_FEWEST_EFFECTIVE_RUNS = 10
_MOST_DOUBTFUL_SHARE = 0.05  # Of the mass, in modes whose own runs are unreliable.
# Of the log-weights. The variance also shows the few runs that went another way, which the mean weight hides.
_WANTED_VARIANCE, _LARGEST_VARIANCE = 0.25, 4.0
_NORMAL_QUARTILE = 0.6745
_SHORTENING = 5  # Of a schedule on which runs stray from their modes.


def forward_estimate(annealer: Annealer, n_steps: int, n_runs: int, seed: int) -> Estimate:
    return _summarise(annealer.forwards(n_steps, n_runs, [seed])[0]).plus(annealer.base_log_z)


def two_sided_estimate(
    annealers: list[Annealer], starts: np.ndarray | None, lengths: tuple[int, int], n_runs: int, seed: int
) -> Estimate:
    """The schedule grows from the first of `lengths` until the sides agree closely, or up to the second.

    There is one annealer, or one for each mode.
    """

    def attempt(length: int) -> _Pooled:
        found = [_run_both_ways(annealer, starts, length, n_runs, [seed, k]) for k, annealer in enumerate(annealers)]
        return _pool([sides for sides in found if sides])

    n_steps, most_steps = lengths
    may_shorten = len(annealers) > 1 and n_steps < most_steps
    while True:
        estimate, variance, bulk_variance = attempt(n_steps)
        # The errors of several modes partly cancel, and no longer schedule keeps runs from leaving theirs.
        is_close = variance <= 2 * _WANTED_VARIANCE * math.sqrt(len(annealers))
        if may_shorten and not (is_close and estimate.reliable) and _SHORTENING * bulk_variance <= _WANTED_VARIANCE:
            # Most runs agree closely. The rest strayed into other modes, as more would on a longer schedule.
            may_shorten = False
            if (shorter := attempt(math.ceil(n_steps / _SHORTENING)).estimate).reliable:
                return shorter.with_note(_BLIND * (starts is None))
        if n_steps >= most_steps or (is_close and (estimate.reliable or len(annealers) > 1)):
            return estimate.with_note(_BLIND * (starts is None))
        # The variance falls about as the schedule grows.
        n_steps = math.ceil(n_steps * max(3, variance / _WANTED_VARIANCE))
        n_steps = most_steps if n_steps > most_steps / 2 else n_steps


class _Sides(NamedTuple):
    forward: Estimate
    backward: Estimate
    variance: float
    bulk_variance: float
    staying_margin: float = 0.0  # Of the log of the share of forward runs that end in the region.


class _Pooled(NamedTuple):
    estimate: Estimate
    variance: float
    bulk_variance: float


def _run_both_ways(
    annealer: Annealer, starts: np.ndarray | None, n_steps: int, n_runs: int, seed: list[int]
) -> _Sides | None:
    """None for a region in which no chain stays, and which therefore has next to no mass."""
    forward, states = annealer.forwards(n_steps, n_runs, [*seed, 0])
    if starts is not None and annealer.region:
        starts = starts[annealer.region(starts)]
    if starts is None or not len(starts):
        if not np.isfinite(forward).any():
            return None
        starts = states[VISIBLE][resample(forward, n_runs, 0.5)]
    backward = annealer.backwards(n_steps, starts[np.arange(n_runs) * len(starts) // n_runs], [*seed, 1])
    staying, bulk_variance = float(np.isfinite(forward).mean()), max(map(_bulk_variance, (forward, backward)))
    if staying and len(backward) > 1:
        return _Sides(
            _summarise(forward).plus(annealer.base_log_z),
            _summarise(backward).subtracted_from(annealer.base_log_z + math.log(staying)),
            max(finite_variance(forward), finite_variance(backward)),
            bulk_variance,
            _STANDARD_ERRORS * math.sqrt((1 - staying) / (staying * n_runs)),
        )
    if staying:
        side = _summarise(forward).plus(annealer.base_log_z)
        return _Sides(side, side, finite_variance(forward), bulk_variance)
    if len(backward) > 1:  # As if one forward run had arrived, which is the most that the runs allow.
        side = replace(_summarise(backward).subtracted_from(annealer.base_log_z - math.log(n_runs)), reliable=False)
        return _Sides(side, side, finite_variance(backward), bulk_variance)
    return None


def _bulk_variance(log_weights: np.ndarray) -> float:
    """From the median deviation, which a minority of runs cannot raise much."""
    finite = log_weights[np.isfinite(log_weights)]
    return float(np.median(np.abs(finite - np.median(finite))) / _NORMAL_QUARTILE) ** 2 if len(finite) else 0.0


def _pool(regions: list[_Sides]) -> _Pooled:
    """log Z, and the log-weights' variance. The value is the higher side, which gives the lower likelihood."""
    if not regions:
        nothing = Estimate(0.0, -np.inf, np.inf, "two_sided", reliable=False, note="no run stayed in its mode")
        return _Pooled(nothing, 0.0, 0.0)
    forwards, backwards, variances, bulk_variances, staying_margins = zip(*regions, strict=True)
    shares = softmax([max(region.forward.value, region.backward.value) for region in regions])
    sides, variance = (_sum(forwards, shares), _sum(backwards, shares)), float(shares @ variances)
    (lower, higher), margins = sorted(side.value for side in sides), [side.high - side.value for side in sides]
    # Both sides rest on the same share of runs that stay, so its error widens the interval but excuses no difference.
    (ahead, back), bulk_variance = sides, float(shares @ bulk_variances)
    reach = math.hypot(margins[1], *shares * staying_margins)
    joined = Estimate(higher, min(ahead.low, back.value - reach), max(ahead.high, back.value + reach), "two_sided")
    if higher - lower > math.hypot(*margins):
        fault = f"the two directions differ by {higher - lower:.2f} nats"
    elif not all(side.reliable for side in sides) or variance > _LARGEST_VARIANCE:
        fault = "the runs' weights vary too widely"
    else:
        return _Pooled(joined, variance, bulk_variance)
    return _Pooled(replace(joined, reliable=False, note=f"{fault}: raise n_temperatures"), variance, bulk_variance)


def _sum(parts: Sequence[Estimate], shares: np.ndarray) -> Estimate:
    """Of independent estimates of masses, which matter according to `shares`."""
    values = np.array([part.value for part in parts])
    value, margin = float(logsumexp(values)), math.hypot(*softmax(values) * ([part.high for part in parts] - values))
    is_reliable = shares @ [not part.reliable for part in parts] <= _MOST_DOUBTFUL_SHARE
    return Estimate(value, value - margin, value + margin, "ais", reliable=bool(is_reliable))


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

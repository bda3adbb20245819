"""Means and correlations of the data against those of samples, net of what chance explains."""

from dataclasses import dataclass

import numpy as np

from harmonium.formulas.units import BINARY, CATEGORICAL, Units

_MOST_UNITS = 400
_LEAST_VARIANCE = 0.02  # The correlations of rarer states are mostly noise.
_FEWEST_ROWS_PER_PAIR = 5
_SIGNIFICANT = 4.5  # Standard errors: chance reaches this in about one of 150,000 units.


@dataclass(frozen=True)
class Moments:
    """Each pair of rows is (data, samples)."""

    means: np.ndarray  # (2, units)
    deviations: np.ndarray  # (2, units)
    shifts: np.ndarray  # The samples' mean less the data's, in standard deviations; 0 where chance explains it.
    mean_error: float  # The root mean square of such shifts over all units, less the part due to chance.
    compared: np.ndarray  # The units whose correlations were taken.
    correlations: np.ndarray  # (2, compared, compared), with NaN within a column.
    strengths: tuple[float, float]  # Root mean square correlations: the data's as they are, the samples' less noise.
    captured: float | None  # 1 − Σ(r_data − r_model)² / Σ r_data². None if the data show no correlation.
    noise_floor: float  # The root mean square correlation that so many rows need, for it to show.

    @property
    def pearson(self) -> float:
        """Between the data's correlations and the samples'."""
        pairs = self.correlations.reshape(2, -1).T
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        return float(correlations(pairs, np.ones(len(pairs), np.float32))[0, 1])


def compare_moments(data: np.ndarray, weights: np.ndarray, samples: np.ndarray, units: Units) -> Moments:
    sides = (data, weights), (samples, np.ones(len(samples), np.float32))
    means, variances, counts = np.stack([unit_moments(*side) for side in sides], axis=1)
    pooled = variances.mean(axis=0)
    is_usable = (counts[0] > 1) & (pooled > 0)
    shifts = np.divide(means[1] - means[0], np.sqrt(pooled), out=np.zeros(len(pooled)), where=is_usable)
    noise = is_usable * (1 / counts.clip(1)).sum(axis=0)
    excess = np.sum(shifts**2 - noise) - _SIGNIFICANT * np.sqrt(2 * np.sum(noise**2))
    mean_error = np.sqrt(np.sum(shifts**2 - noise) / is_usable.sum()) if excess > 0 else 0.0
    shifts[shifts**2 < _SIGNIFICANT**2 * noise] = 0

    varied = np.flatnonzero(variances[0] >= _LEAST_VARIANCE)
    compared = np.sort(np.random.default_rng(0).permutation(varied)[:_MOST_UNITS])
    sites = units.spread(np.arange(len(units.widths)))[compared]
    is_pair = sites[:, None] != sites
    whole, even, odd = (
        np.array([np.where(is_pair, correlations(x[rows, compared], w[rows]), np.nan) for x, w in sides])
        for rows in (slice(None), slice(0, None, 2), slice(1, None, 2))
    )
    return Moments(means, np.sqrt(variances), shifts, float(mean_error), compared, whole, *_agreement(even, odd))


def unit_moments(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the known cells of each unit: the mean, the variance and the effective number of rows."""
    is_known, x = (~np.isnan(states)).astype(np.float32), np.nan_to_num(states)
    totals = (weights @ is_known).astype(np.float64).clip(1e-30)
    means = weights @ x / totals
    x -= means.astype(np.float32)
    x *= is_known
    return np.array([means, weights @ x**2 / totals, totals**2 / (weights**2 @ is_known).clip(1e-30)])


def correlations(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each pair's, over the rows that know both. A constant unit has 0, and a pair with too few rows NaN."""
    means, variances, _ = unit_moments(states, weights)
    scores = np.nan_to_num((states - means) / np.sqrt(variances.clip(1e-9))).astype(np.float32)
    is_known = (~np.isnan(states)).astype(np.float32)
    found = (scores.T * weights) @ scores / ((is_known.T * weights) @ is_known).clip(1e-30)
    return np.where(is_known.T @ is_known >= _FEWEST_ROWS_PER_PAIR, found.clip(-1, 1), np.nan)


def independent_log_likelihood(states: np.ndarray, units: Units, scales: np.ndarray) -> float:
    """The mean over rows under independent columns fitted to those rows. `scales` turn states into user's units."""
    means, variances, _ = unit_moments(states, np.ones(len(states), np.float32))
    on, off = (share * np.log(share.clip(1e-30)) for share in (means, 1 - means))
    real = -0.5 * np.log(2 * np.pi * np.e * np.where(variances > 0, variances, 1)) - np.log(scales)
    by_unit = np.select([units.by_unit == BINARY, units.by_unit == CATEGORICAL], [on + off, on], real)
    return float(by_unit @ (~np.isnan(states)).mean(axis=0))


def _agreement(even: np.ndarray, odd: np.ndarray) -> tuple[tuple[float, float], float | None, float]:
    """Products of estimates from disjoint halves of the rows are squares without the square of the noise."""
    is_used = np.triu(np.isfinite(even + odd).all(axis=0))
    if not is_used.any():
        return (0, 0), None, 0
    even, odd = even[:, is_used], odd[:, is_used]
    strengths = np.sqrt(np.mean((even[0] + odd[0]) ** 2) / 4), np.sqrt(np.mean(even[1] * odd[1]).clip(0))
    signal = even[0] * odd[0]
    noise = np.sqrt(len(signal)) * np.mean((even[0] - odd[0]) ** 2) / 2
    floor = float(np.sqrt(2 * _SIGNIFICANT * noise / len(signal)))
    if signal.mean() <= max(floor**2, 0.001):
        return strengths, None, floor
    return strengths, float(min(1, 1 - (even[0] - even[1]) @ (odd[0] - odd[1]) / signal.sum())), floor

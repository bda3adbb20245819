"""Whether samples lie nearer to the data's rows than those do to each other."""

from dataclasses import dataclass

import numpy as np

from harmonium.diagnostics.moments import unit_moments
from harmonium.formulas.units import BINARY, Units

_MOST_QUERIES = 500


@dataclass(frozen=True)
class Copying:
    """A distance counts the discrete cells that differ, plus half the squared difference of standardised real ones."""

    sample_distances: np.ndarray  # From samples to their nearest row.
    row_distances: np.ndarray  # From as many rows to their nearest other row.
    nearest_rows: np.ndarray  # For each of those samples.

    @property
    def closeness(self) -> tuple[float, float, float]:
        """The short distance within which samples most outnumber rows, and the shares of both that lie within it."""
        limits = np.unique(np.r_[0, self.sample_distances[self.sample_distances <= np.median(self.row_distances)]])
        samples, rows = ((x <= limits[:, None]).mean(axis=1) for x in (self.sample_distances, self.row_distances))
        best = np.argmax(samples - rows)
        return float(limits[best]), float(samples[best]), float(rows[best])


def measure_copying(data: np.ndarray, samples: np.ndarray, units: Units, seed: int) -> Copying:
    """Grey values are rounded. A gap counts by its expected distance, and the samples get the gaps of the rows."""
    data = np.where(units.is_real, data, data.round())
    means, variances, _ = unit_moments(data, np.ones(len(data), np.float32)).astype(np.float32)
    scales = np.where(units.by_unit == BINARY, 1, 0.5).astype(np.float32)

    def filled(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = np.nan_to_num(rows - means)
        return centred, centred**2 @ scales + np.isnan(rows) @ (scales * variances)

    references, reference_norms = filled(data)

    def distances(rows: np.ndarray) -> np.ndarray:
        queries, norms = filled(rows)
        return np.asarray((-2 * scales * queries) @ references.T + norms[:, None] + reference_norms)

    def least(matrix: np.ndarray) -> np.ndarray:
        return np.asarray(matrix.min(axis=1).astype(np.float64).clip(0).round(2))  # Equal distances must tie.

    samples = samples[:_MOST_QUERIES]
    rows = np.resize(np.random.default_rng(seed).permutation(len(data)), len(samples))
    between_rows = distances(data[rows])
    between_rows[np.arange(len(rows)), rows] = np.inf
    from_samples = distances(np.where(np.isnan(data[rows]), np.float32(np.nan), samples))
    return Copying(least(from_samples), least(between_rows), from_samples.argmin(axis=1))

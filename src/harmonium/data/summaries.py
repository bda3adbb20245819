"""The ends and moments of real columns."""

from typing import Any, NamedTuple

import numpy as np

from harmonium.model.matrices import cached_runs


class Summary(NamedTuple):
    """Per column, gaps aside. A constant column has the deviation 1."""

    n_known: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    means: np.ndarray
    deviations: np.ndarray


def summarise(numbers: np.ndarray) -> Summary:
    runs = [numbers[rows] for rows in cached_runs(numbers)]
    lows, highs = np.full((2, numbers.shape[1]), np.nan)
    n_known = np.full(numbers.shape[1], len(numbers))
    for run in runs:
        lows, highs = np.fmin(lows, np.fmin.reduce(run)), np.fmax(highs, np.fmax.reduce(run))
        if (gaps := np.isnan(run)).any():
            n_known -= gaps.sum(axis=0)
    peaks = np.maximum(-lows, highs)
    peaks[~(peaks > 0)] = 1
    counts, has_gaps = np.maximum(n_known, 1), (n_known < len(numbers)).any()

    def distances(run: np.ndarray, centres: Any = None) -> np.ndarray:
        values = run.astype(np.float64)  # NumPy is slow to divide across types.
        values /= peaks  # Squares would overflow or vanish on extreme scales. This also keeps constant columns exact.
        if centres is not None:
            values -= centres
        if has_gaps:
            values[np.isnan(run)] = 0
        return values

    means = sum(distances(run).sum(axis=0) for run in runs) / counts
    deviations = np.sqrt(sum(np.einsum("ij,ij->j", *[distances(run, means)] * 2) for run in runs) / counts) * peaks
    return Summary(n_known, lows, highs, means * peaks, np.where(deviations > 0, deviations, 1))

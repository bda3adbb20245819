"""One score for each pair of sites (Ekeberg, Hartonen & Aurell 2014)."""

from typing import Any

import numpy as np

from harmonium.formulas.units import CATEGORICAL, Units
from harmonium.model.matrices import dense
from harmonium.model.variables import without_site_means


def pair_scores(couplings: Any, units: Units, *, skip_first_state: bool) -> np.ndarray:
    """Sites × sites. The couplings of real units must be standardised, or the scores would rank their scales."""
    return _average_product_corrected(_coupling_norms(couplings, units, skip_first_state))


def _coupling_norms(couplings: Any, units: Units, skip_first_state: bool) -> np.ndarray:
    """The Frobenius norm of each pair's block in the zero-sum gauge. The first state of an alignment is the gap."""
    if CATEGORICAL not in units.present:
        return np.abs(dense(couplings)).astype(np.float64)
    norms = np.empty((len(units.widths),) * 2)
    for site, (first, last) in enumerate(zip(units.starts[:-1], units.starts[1:], strict=True)):
        rows = without_site_means(dense(couplings[first:last]).astype(np.float64), units)
        rows -= rows.mean(axis=0) * (units.families[site] == CATEGORICAL)
        squares = np.square(rows[int(skip_first_state) :]).sum(axis=0)
        squares[units.starts[:-1]] *= not skip_first_state
        norms[site] = np.sqrt(units.sum(squares))
    return (norms + norms.T) / 2


def _average_product_corrected(scores: np.ndarray) -> np.ndarray:
    """Sᵢⱼ − Sᵢ· S·ⱼ / S··, where dots are means off the diagonal."""
    if not scores.any():
        return scores
    means = scores.sum(axis=1) / (len(scores) - 1)
    corrected = scores - np.outer(means, means) / means.mean()
    np.fill_diagonal(corrected, 0)
    return corrected

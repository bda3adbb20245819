"""The part of a model's weights and couplings that fits in a picture."""

from dataclasses import dataclass

import numpy as np

from harmonium.diagnostics.subject import Subject
from harmonium.formulas.units import Units
from harmonium.model.contacts import pair_scores
from harmonium.model.machine import VISIBLE
from harmonium.model.matrices import dense
from harmonium.model.variables import without_site_means

_MOST_FILTERS = 64
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class Filters:
    hidden: np.ndarray  # The units of the first hidden layer that have the largest weights, largest first.
    weights: np.ndarray  # (those, visible units), summing to zero over each column's categories.


@dataclass(frozen=True)
class Couplings:
    names: list[str]  # The first columns.
    matrix: np.ndarray  # Between those.
    are_scores: bool  # With categories, as in `coupling_scores`; else the couplings themselves.

    def strongest(self, count: int) -> list[tuple[str, str, float]]:
        pairs = np.transpose(np.nonzero(np.triu(self.matrix)))
        values = self.matrix[*pairs.T]
        order = np.argsort(-(values if self.are_scores else np.abs(values)))[:count]
        return [(self.names[i], self.names[j], float(self.matrix[i, j])) for i, j in pairs[order]]


def strongest_filters(subject: Subject) -> Filters | None:
    if not subject.machine.hidden:
        return None
    weights = subject.machine.couplings[0].weights[: subject.encoding.n_units]
    hidden = np.argsort(-np.einsum("vh,vh->h", weights, weights))[:_MOST_FILTERS]
    return Filters(hidden, without_site_means(weights[:, hidden].T, subject.units))


def visible_couplings(subject: Subject) -> Couplings | None:
    layer = subject.machine.layers[VISIBLE]
    if layer.couplings is None:
        return None
    units = Units(layer.units.families[:_MOST_COLUMNS], layer.units.widths[:_MOST_COLUMNS])
    block = subject.model._standardised_couplings()[: units.starts[-1], : units.starts[-1]]
    names = subject.column_names[:_MOST_COLUMNS]
    if units.widths.max() == 1:
        return Couplings(names, dense(block), are_scores=False)
    scores = pair_scores(block, units, skip_first_state=bool(subject.encoding.alphabet))
    return Couplings(names, scores, are_scores=True)

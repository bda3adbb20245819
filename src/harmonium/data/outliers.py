"""Notice the few cells that set a Gaussian column's scale, so that its other values all look alike to a model."""

import warnings

import numpy as np

from harmonium.data.columns import Cells, as_index
from harmonium.data.schema import Schema
from harmonium.data.unit_choice import moments

_HANDFUL = 5
_ROWS_PER_OUTLIER = 20
_MOST_INFLATION = 10


def warn_of_outliers(schema: Schema, cells: Cells, counted: np.ndarray | slice) -> None:
    """Of the first such column. `counted` picks the rows that the schema's scales come from."""
    numbers = cells.numbers[:, as_index(schema.gaussians)][counted]
    n_known = len(numbers) - np.isnan(numbers).sum(axis=0)
    n_suspects = np.minimum(n_known // _ROWS_PER_OUTLIER, _HANDFUL)
    reach = np.maximum(np.fmax.reduce(numbers) - schema.means, schema.means - np.fmin.reduce(numbers))
    # Cells that hold nearly all the variance include one this far out, which spares most columns a closer look.
    has_far_cell = n_suspects * np.square(reach / schema.deviations) > 0.7 * n_known
    for place in np.flatnonzero(has_far_cell).tolist():
        values = numbers[:, place].astype(np.float64)
        known = values[~np.isnan(values)]
        median = np.median(known)
        # Where nearly all cells are one value, such as zero, the few others are the column's content.
        if np.count_nonzero(known != median) <= 3 * _HANDFUL:
            continue
        rest = known[np.argpartition(np.abs(known - median), -n_suspects[place])[: -n_suspects[place]]]
        inflation = schema.deviations[place] / moments(rest[:, None])[1][0]
        if inflation > _MOST_INFLATION:
            furthest = np.nanargmax(np.abs(values - median))
            row = int(np.arange(len(cells.numbers))[counted][furthest])
            warnings.warn(
                f"The data hold {values[furthest]:g} at {cells.place(row, int(schema.gaussians[place]))}. Alone or "
                f"with a few others, it makes that column's deviation {inflation:.3g} times that of the rest, which "
                "the model can then hardly tell apart. Correct such cells, leave them empty if they stand for unknown "
                "values, or give the logarithm of a skewed column.",
                stacklevel=2,
            )
            return

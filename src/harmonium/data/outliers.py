"""Notice the few cells that set a Gaussian column's scale, so that its other values all look alike to a model."""

import warnings

import numpy as np

from harmonium.data.columns import Cells
from harmonium.data.summaries import Summary, summarise

_HANDFUL = 5
_ROWS_PER_OUTLIER = 20
_MOST_INFLATION = 10


def warn_of_outliers(summary: Summary, cells: Cells, counted: np.ndarray | slice, columns: np.ndarray) -> None:
    """Of the first such column. The summary is of the `counted` rows of these columns."""
    n_known, lows, highs, means, deviations = summary
    n_suspects = np.minimum(n_known // _ROWS_PER_OUTLIER, _HANDFUL)
    reach = np.maximum(highs - means, means - lows)
    # Cells that hold nearly all the variance include one this far out, which spares most columns a closer look.
    has_far_cell = n_suspects * np.square(reach / deviations) > 0.7 * n_known
    for place in np.flatnonzero(has_far_cell).tolist():
        values = cells.numbers[counted, columns[place]].astype(np.float64)
        known = values[~np.isnan(values)]
        median = np.median(known)
        # Where nearly all cells are one value, such as zero, the few others are the column's content.
        if np.count_nonzero(known != median) <= 3 * _HANDFUL:
            continue
        rest = known[np.argpartition(np.abs(known - median), -n_suspects[place])[: -n_suspects[place]]]
        inflation = deviations[place] / summarise(rest[:, None]).deviations[0]
        if inflation > _MOST_INFLATION:
            furthest = np.nanargmax(np.abs(values - median))
            row = int(np.arange(len(cells.numbers))[counted][furthest])
            warnings.warn(
                f"The data hold {values[furthest]:g} at {cells.place(row, int(columns[place]))}. Alone or "
                f"with a few others, it makes that column's deviation {inflation:.3g} times that of the rest, which "
                "the model can then hardly tell apart. Correct such cells, leave them empty if they stand for unknown "
                "values, or give the logarithm of a skewed column.",
                stacklevel=2,
            )
            return

"""Pictures of models and samples. Each `plot_` function draws part of a `Diagnosis` as a matplotlib figure."""

# Names load on first use: `image_grid` should not wait for matplotlib.
from harmonium.plots.grid import image_grid
lazy from harmonium.plots.measures import (
    plot_activity,
    plot_copying,
    plot_learning,
    plot_mixing,
    plot_moments,
    plot_predictions,
)
lazy from harmonium.plots.page import write_report
lazy from harmonium.plots.parameters import plot_couplings, plot_filters
lazy from harmonium.plots.rows import plot_samples

__all__ = [
    "image_grid",
    "plot_activity",
    "plot_copying",
    "plot_couplings",
    "plot_filters",
    "plot_learning",
    "plot_mixing",
    "plot_moments",
    "plot_predictions",
    "plot_samples",
    "write_report",
]

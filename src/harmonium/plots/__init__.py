"""Pictures of models and samples. Each `plot_` function draws part of a `Diagnosis` as a matplotlib figure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harmonium.plots.grid import image_grid as image_grid

if TYPE_CHECKING:
    from harmonium.plots.measures import plot_activity as plot_activity
    from harmonium.plots.measures import plot_copying as plot_copying
    from harmonium.plots.measures import plot_learning as plot_learning
    from harmonium.plots.measures import plot_mixing as plot_mixing
    from harmonium.plots.measures import plot_moments as plot_moments
    from harmonium.plots.measures import plot_predictions as plot_predictions
    from harmonium.plots.page import write_report as write_report
    from harmonium.plots.parameters import plot_couplings as plot_couplings
    from harmonium.plots.parameters import plot_filters as plot_filters
    from harmonium.plots.rows import plot_samples as plot_samples

# Names load on first use, so that `image_grid` does not wait for matplotlib.
_HOMES = {
    **{f"plot_{x}": "measures" for x in ("activity", "copying", "learning", "mixing", "moments", "predictions")},
    "plot_couplings": "parameters",
    "plot_filters": "parameters",
    "plot_samples": "rows",
    "write_report": "page",
}
__all__ = ["image_grid"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harmonium.plots' has no attribute {name!r}")
    return getattr(import_module(f"harmonium.plots.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

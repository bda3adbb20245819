"""Pictures of models and samples."""

from harmonium.plots.grid import image_grid

__all__ = ["image_grid"]

"""What the figures share. They never pass through pyplot, so they leave its state alone."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from harmonium.plots.grid import image_grid

DATA, MODEL, GUIDE = "#0072b2", "#d55e00", "#777777"  # Apart also to the colour-blind.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # For the user's words.
_WIDTH = 10
_LONGEST_LABEL = 32
_MOST_TICKS = 48


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130, facecolor="white", transparent=False, metadata={"Software": None})
        return buffer.getvalue()


def panels(count: int, height: float = 3.2, per_row: int = 3) -> tuple[Picture, list[Any]]:
    """`height` is that of each row of panels, in inches."""
    n_rows = math.ceil(count / per_row)
    figure = Picture(figsize=(_WIDTH, height * n_rows), layout="constrained")
    axes = [figure.add_subplot(n_rows, min(count, per_row), place + 1) for place in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def required[T](measurement: T | None, what: str) -> T:
    if measurement is None:
        raise ValueError(f"This diagnosis has no {what} to draw.")
    return measurement


def short(label: Any, longest: int = _LONGEST_LABEL) -> str:
    """One line. The middle goes, as names often differ only at one end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def name_ticks(axis: Any, names: Sequence[Any], most: int = _MOST_TICKS, longest: int = _LONGEST_LABEL) -> None:
    places = range(0, len(names), math.ceil(len(names) / most))
    labels = [short(names[place], longest) for place in places]
    is_upright = axis.axis_name == "x" and max(map(len, labels)) > 3
    axis.set_ticks(places, labels, fontsize=8, rotation=90 * is_upright, **LITERAL)


def heat_map(panel: Any, matrix: np.ndarray, *, signed: bool = True, limit: float = 0, **options: Any) -> Any:
    limit = limit or float(np.nanmax(np.abs(matrix) if signed else matrix, initial=0)) or 1
    colours = "RdBu_r" if signed else "Blues"
    return panel.imshow(matrix, cmap=colours, vmin=-limit * signed, vmax=limit, origin="upper", **options)


def tiles(panel: Any, images: np.ndarray, shape: tuple[int, int], title: str, **options: Any) -> None:
    """Gaps are mid-grey."""
    filled = np.nan_to_num(images, nan=float(np.mean(options["limits"])))
    zoom = math.ceil(16 / max(shape))
    grid = np.array(image_grid(filled, shape, zoom=zoom, **options))
    grid[:: zoom * shape[0] + 1] = grid[:, :: zoom * shape[1] + 1] = 255
    panel.imshow(grid, cmap="gray", vmin=0, vmax=255, origin="upper")
    panel.set_title(title)
    panel.set_axis_off()


def against(panel: Any, x: np.ndarray, y: np.ndarray, **labels: str) -> None:
    """A scatter of points that should lie on the diagonal."""
    some = np.random.default_rng(0).permutation(len(x))[:10_000]
    is_many = len(some) > 500
    panel.scatter(x[some], y[some], s=5 if is_many else 16, alpha=0.3 if is_many else 0.7, color=DATA, linewidths=0)
    centre = float(np.mean(x)) if len(x) else 0
    panel.axline((centre, centre), slope=1, color=GUIDE, linewidth=1)
    panel.set(**labels)

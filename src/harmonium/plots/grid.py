"""Rows of pixels as a grid of grey images."""

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

_BORDER_GREY = 64
_MIN_TILE_SIDE = 48


def image_grid(
    rows: ArrayLike,
    shape: tuple[int, int] | None = None,
    *,
    n_columns: int | None = None,
    limits: tuple[float, float] | None = None,
    zoom: int | None = None,
) -> Image.Image:
    """Draw each row as one tile, in reading order.

    Parameters
    ----------
    rows : array of shape (n_images, n_pixels)
        Samples, or filters such as `rbm.weights_.T`.
    shape : (height, width), optional
        Of one image. By default square, or nearly so with the unused pixels drawn like the border.
    n_columns : int, optional
        Tiles side by side. By default the grid is about square.
    limits : (float, float), optional
        The values drawn as black and as white. By default signed rows get symmetric limits, so that
        zero is mid-grey, and others run from 0 to their maximum or to 1, whichever is larger.
    zoom : int, optional
        Screen pixels per image pixel. By default enough to make small images visible.
    """
    values = np.asarray(rows, dtype=np.float32)
    if values.ndim != 2 or values.size == 0 or not np.isfinite(values).all():
        raise ValueError("A picture needs a non-empty table of finite numbers, with one image per row.")
    n_images, n_pixels = values.shape
    height, width = tile_shape(n_pixels, shape)
    n_columns = math.ceil(math.sqrt(n_images)) if n_columns is None else n_columns
    zoom = math.ceil(_MIN_TILE_SIDE / max(height, width)) if zoom is None else zoom
    black, white = limits or _default_limits(values)
    if n_columns < 1 or zoom < 1 or black == white:
        raise ValueError("n_columns and zoom must be at least 1, and the two limits must differ.")

    n_rows = math.ceil(n_images / n_columns)
    tiles = np.full((n_images, height * width), _BORDER_GREY, np.uint8)
    tiles[:, :n_pixels] = np.rint(255 * np.clip((values - black) / (white - black), 0, 1))
    step_y, step_x = height * zoom + 1, width * zoom + 1
    canvas = np.full((n_rows * step_y + 1, n_columns * step_x + 1), _BORDER_GREY, np.uint8)
    for index, tile in enumerate(tiles.reshape(n_images, height, width)):
        top, left = index // n_columns * step_y, index % n_columns * step_x
        canvas[top + 1 : top + step_y, left + 1 : left + step_x] = tile.repeat(zoom, 0).repeat(zoom, 1)
    return Image.fromarray(canvas)


def tile_shape(n_pixels: int, shape: tuple[int, int] | None = None) -> tuple[int, int]:
    """The (height, width) at which `image_grid` draws a row of `n_pixels`."""
    if shape is None:
        width = math.ceil(math.sqrt(n_pixels))
        return math.ceil(n_pixels / width), width
    height, width = shape
    if height < 1 or height * width != n_pixels:
        raise ValueError(
            f"Images of {height}x{width} do not fit rows of {n_pixels} values. "
            f"Give a height and a width whose product is {n_pixels}."
        )
    return height, width


def _default_limits(values: np.ndarray) -> tuple[float, float]:
    largest = float(np.abs(values).max())
    return (-largest, largest) if values.min() < 0 else (0.0, max(largest, 1.0))

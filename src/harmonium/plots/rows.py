"""Figures of samples or reconstructions beside the data."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from harmonium.diagnostics import Diagnosis
from harmonium.diagnostics.moments import unit_moments
from harmonium.plots.canvas import DATA, LITERAL, MODEL, Picture, name_ticks, panels, required, short, tiles

MOST_COLUMNS = 24
_MOST_CATEGORIES = 10
_N_IMAGES = 36
_N_SEQUENCES = 40


def plot_samples(diagnosis: Diagnosis) -> Picture:
    """Images or sequences side by side, or the first columns' distributions. An autoencoder shows reconstructions."""
    title, made = made_rows(diagnosis)
    if diagnosis.image_shape:
        return _images(diagnosis, title, made, diagnosis.image_shape)
    return (_sequences if diagnosis.subject.encoding.alphabet else _distributions)(diagnosis, title, made)


def made_rows(diagnosis: Diagnosis) -> tuple[str, np.ndarray]:
    if diagnosis.reconstructions is not None:
        return "Reconstructions", diagnosis.reconstructions
    return "Samples", required(diagnosis.samples, "samples")


def _images(diagnosis: Diagnosis, title: str, made: np.ndarray, shape: tuple[int, int]) -> Picture:
    groups = {"Data": diagnosis.data[:_N_IMAGES], title: made[:_N_IMAGES]}
    if diagnosis.copying:
        groups["The row nearest to each sample"] = diagnosis.data[diagnosis.copying.nearest_rows[:_N_IMAGES]]
    images = {name: diagnosis.subject.cells(states) for name, states in groups.items()}
    known = np.nan_to_num(images["Data"])
    limits = float(known.min()), float(known.max() if np.ptp(known) else known.max() + 1)
    figure, axes = panels(len(groups), 0.4 + min(5, 9.6 / len(groups) * shape[0] / shape[1]))
    for panel, (name, pixels) in zip(axes, images.items(), strict=True):
        tiles(panel, pixels, shape, name, limits=limits, n_columns=6)
    return figure


def _sequences(diagnosis: Diagnosis, title: str, made: np.ndarray) -> Picture:
    letters = diagnosis.subject.encoding.lists[0].tolist()
    palette = colormaps["tab10" if len(letters) <= 11 else "tab20"]
    colours: list[Any] = ["white", *(palette(index % palette.N) for index in range(len(letters) - 1))]
    figure, axes = panels(2, 2.6, per_row=1)
    for panel, name, states in zip(axes, ("Data", title), (diagnosis.data, made), strict=True):
        sites = np.nan_to_num(states[:_N_SEQUENCES]).reshape(-1, len(diagnosis.subject.column_names), len(letters))
        style = {"vmin": -0.5, "vmax": len(letters) - 0.5, "aspect": "auto", "interpolation": "nearest"}
        panel.imshow(sites.argmax(axis=2), cmap=ListedColormap(colours), **style)
        panel.set(title=name, yticks=[])
    axes[-1].set_xlabel("site")
    keys = [Patch(facecolor=c, edgecolor="grey", label=letter) for c, letter in zip(colours, letters, strict=True)]
    figure.legend(handles=keys, loc="outside right center", frameon=False, fontsize=9)
    return figure


def _distributions(diagnosis: Diagnosis, title: str, made: np.ndarray) -> Picture:
    encoding, names = diagnosis.subject.encoding, diagnosis.subject.column_names
    figure, axes = panels(min(len(names), MOST_COLUMNS), 2 if len(names) > 4 else 3, per_row=4)
    for column, panel in enumerate(axes):
        first, width = encoding.starts[column], encoding.widths[column]
        data, model = (states[:, first : first + width] for states in (diagnosis.data, made))
        if encoding.families[column] == "gaussian":
            values = (x[:, 0] * encoding.scale[first] + encoding.shift[first] for x in (data, model))
            _histograms(panel, diagnosis.weights, *values)
        else:
            shares = np.array([unit_moments(data, diagnosis.weights)[0], model.mean(axis=0)])
            shares = shares if encoding.is_one_hot[column] else np.hstack([1 - shares, shares])
            categories = encoding.categories[encoding.modelled[column]]
            _bars(panel, shares, np.arange(2) if categories is None else categories)
        panel.set_title(short(names[column], 26), fontsize=10, loc="right", **LITERAL)
        panel.tick_params(labelsize=8)
    keys = [Patch(color=DATA, label="Data"), Patch(color=MODEL, label=title)]
    figure.legend(handles=keys, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _histograms(panel: Any, weights: np.ndarray, data: np.ndarray, model: np.ndarray) -> None:
    is_known = ~np.isnan(data)
    edges = np.histogram_bin_edges(np.r_[data[is_known], model], 24)
    shares = weights[is_known] / max(weights[is_known].sum(), 1e-30)
    panel.stairs(np.histogram(data[is_known], edges, weights=shares)[0], edges, color=DATA, fill=True, alpha=0.7)
    panel.stairs(np.histogram(model, edges)[0] / len(model), edges, color=MODEL, linewidth=1.5)
    panel.locator_params(nbins=3)


def _bars(panel: Any, shares: np.ndarray, categories: np.ndarray) -> None:
    shown = np.sort(np.argsort(-shares.max(axis=0))[:_MOST_CATEGORIES])
    for side, offset, colour in (0, -0.2, DATA), (1, 0.2, MODEL):
        panel.barh(np.arange(len(shown)) + offset, shares[side, shown], 0.4, color=colour)
    name_ticks(panel.yaxis, categories[shown].tolist(), longest=16)
    panel.invert_yaxis()

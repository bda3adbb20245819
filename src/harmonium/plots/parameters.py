"""Figures of weights and couplings."""

import numpy as np

from harmonium.diagnostics import Diagnosis
from harmonium.plots.canvas import Picture, heat_map, name_ticks, panels, required, tiles

_MOST_UNITS = 40


def plot_filters(diagnosis: Diagnosis) -> Picture:
    """The strongest units of the first hidden layer: as images, by site of a sequence, or by named visible unit."""
    filters, subject = required(diagnosis.filters, "hidden units"), diagnosis.subject
    weights, encoding = filters.weights, subject.encoding
    if diagnosis.image_shape:
        # A pixel with few levels is categorical: show how much its highest level is preferred to its lowest.
        images = weights[:, encoding.starts + encoding.widths - 1] - encoding.is_one_hot * weights[:, encoding.starts]
        images /= np.abs(images).max(axis=1, keepdims=True).clip(1e-30)
        n_columns = max(8, min(16, len(images)))
        height, width = diagnosis.image_shape
        figure, (panel,) = panels(1, min(8, 0.3 + 10 * -(-len(images) // n_columns) * height / (n_columns * width)))
        tiles(panel, images, diagnosis.image_shape, "", limits=(-1, 1), n_columns=n_columns)
        return figure
    if encoding.alphabet:
        figure, (panel,) = panels(1, 4.5)
        image = heat_map(panel, np.sqrt(subject.units.sum(weights**2)), signed=False, aspect="auto")
        figure.colorbar(image, label="norm of the site's weights")
        name_ticks(panel.yaxis, filters.hidden.tolist(), 24)
        panel.set(xlabel="site", ylabel="hidden unit")
        return figure
    units = np.sort(np.argsort(-np.square(weights).sum(axis=0))[:_MOST_UNITS])
    figure, (panel,) = panels(1, 1.2 + 0.15 * len(units))
    figure.colorbar(heat_map(panel, weights[:, units].T, aspect="auto"), label="weight")
    name_ticks(panel.yaxis, np.array(encoding.unit_names(), object)[units].tolist(), longest=44)
    name_ticks(panel.xaxis, filters.hidden.tolist(), 24)
    panel.set_xlabel("hidden unit")
    if len(units) < encoding.n_units:
        panel.set_title(f"The {len(units)} of {encoding.n_units:,} visible units with the largest weights")
    return figure


def plot_couplings(diagnosis: Diagnosis) -> Picture:
    """The couplings between columns, or with categories their scores."""
    couplings = required(diagnosis.couplings, "couplings between columns")
    figure, (panel,) = panels(1, 6.5)
    image = heat_map(panel, couplings.matrix, signed=not couplings.are_scores)
    figure.colorbar(image, label="coupling score" if couplings.are_scores else "coupling", shrink=0.8)
    for axis in panel.xaxis, panel.yaxis:
        name_ticks(axis, couplings.names, 40 if diagnosis.subject.encoding.labels else 16)
    if len(couplings.names) < (n_columns := len(diagnosis.subject.column_names)):
        panel.set_title(f"The first {len(couplings.names)} of {n_columns:,} columns")
    return figure

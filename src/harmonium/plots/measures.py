"""Figures of what a diagnosis measures."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from harmonium.diagnostics import Diagnosis
from harmonium.diagnostics.mixing import CHAINS_PER_START, FORGOTTEN
from harmonium.plots.canvas import DATA, GUIDE, LITERAL, MODEL, Picture, against, heat_map, name_ticks, panels, required

_MOST_CLASSES = 30
_MOST_UNITS = 500
_TRACES_PER_START = 3


def plot_learning(diagnosis: Diagnosis) -> Picture:
    """Each measure in `history_` by epoch."""
    curves = required(diagnosis.curves or None, "training history")
    figure, axes = panels(len(curves), 2.8)
    for panel, (name, (epochs, values)) in zip(axes, curves.items(), strict=True):
        panel.plot(epochs, values, color=MODEL if "validation" in name else DATA, marker="." * (len(epochs) < 60))
        panel.set_title("Training error" if name == "error" else name.replace("_", " ").capitalize(), **LITERAL)
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def plot_moments(diagnosis: Diagnosis) -> Picture:
    """Means and correlations of the samples against those of the data."""
    moments = required(diagnosis.moments, "samples")
    data, model = moments.correlations
    is_pair = np.triu(np.isfinite(data + model))
    figure, (means, *others) = panels(3 if is_pair.any() else 1)
    against(means, *moments.means, title="Means", xlabel="data", ylabel="samples")
    if others:
        against(others[0], data[is_pair], model[is_pair], title="Correlations", xlabel="data", ylabel="samples")
        limit = float(np.percentile(np.abs(data[is_pair]), 99.5))
        figure.colorbar(heat_map(others[1], np.tril(data) + np.triu(model), limit=limit), shrink=0.8)
        others[1].set(title="Data ◣ and samples ◥", xticks=[], yticks=[], frame_on=False)
    return figure


def plot_mixing(diagnosis: Diagnosis) -> Picture:
    """Some Gibbs chains along the slowest of the data's main directions, and the autocorrelation along each."""
    mixing = required(diagnosis.mixing, "chains")
    figure, (traces, memory) = panels(2)
    traces.axhspan(*mixing.data_range, color=GUIDE, alpha=0.2, linewidth=0, label="90% of the data")
    shown = mixing.traces[: max(100, 10 * (mixing.sweeps_to_forget or len(mixing.traces)))]
    for first, colour, label in (0, DATA, "from data"), (CHAINS_PER_START, MODEL, "from noise"):
        lines = traces.plot(shown[:, first : first + _TRACES_PER_START], color=colour, linewidth=0.7, alpha=0.7)
        lines[0].set_label(label)
    traces.set(title="Chains", xlabel="sweep", ylabel="place along the slowest direction")
    figure.legend(loc="outside lower left", ncols=3, frameon=False)
    memory.plot(mixing.autocorrelation, color=GUIDE, linewidth=1)[0].set(color=DATA, linewidth=2, zorder=3)
    memory.axhline(FORGOTTEN, color=GUIDE, linestyle=":")
    memory.set_xscale("symlog", linthresh=1, linscale=0.3)
    memory.xaxis.set_major_formatter("{x:g}")
    memory.set(title="Autocorrelation", xlabel="sweeps apart", ylim=(-0.1, 1.05), xlim=(0, None))
    return figure


def plot_activity(diagnosis: Diagnosis) -> Picture:
    """Each hidden unit's mean and range over the rows, by layer."""
    layers = required(diagnosis.activity or None, "hidden units")
    figure, axes = panels(len(layers), 2.8)
    for depth, (panel, layer) in enumerate(zip(axes, layers, strict=True), 1):
        ranks = np.unique(np.linspace(0, len(layer.mean) - 1, _MOST_UNITS).round().astype(int))
        units = np.argsort(layer.mean)[ranks]
        colours = np.where(layer.unused[units], MODEL, DATA).tolist()
        panel.vlines(ranks, layer.low[units], layer.high[units], colors=colours, alpha=0.35)
        panel.scatter(ranks, layer.mean[units], s=9, c=colours)
        panel.set(title=f"Hidden layer {depth}", xlabel="units, by their mean", ylabel="mean and range")
        panel.set_ylim((-0.03, 1.03) if layer.is_binary else None)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def plot_copying(diagnosis: Diagnosis) -> Picture:
    """How near samples are to the data's rows, and those to each other."""
    copying = required(diagnosis.copying, "samples")
    figure, (panel,) = panels(1, 2.8)
    panel.ecdf(copying.row_distances, color=DATA, linewidth=2, label="rows, to the nearest other row")
    panel.ecdf(copying.sample_distances, color=MODEL, linewidth=2, label="samples, to the nearest row")
    panel.set(xlabel="distance, in differing cells", ylabel="share within that distance", ylim=(0, 1.02))
    panel.set_xlim(left=-0.01 * panel.get_xlim()[1])
    panel.legend(frameon=False)
    return figure


def plot_predictions(diagnosis: Diagnosis) -> Picture:
    """A classifier's confusion among its commonest classes, or else predicted values against true ones."""
    found = required(diagnosis.predictions, "predictions")
    figure, (panel,) = panels(1, 4.5)
    panel.set_box_aspect(1)
    if found.classes is None:
        against(panel, found.truth, found.predicted, xlabel="true", ylabel="predicted")
        return figure
    seen, totals = np.unique(np.r_[found.truth, found.predicted], return_counts=True)
    classes = np.sort(seen[np.argsort(-totals)[:_MOST_CLASSES]])
    counts = (found.truth == classes[:, None]).astype(int) @ (found.predicted[:, None] == classes)
    heat_map(panel, counts, signed=False)
    for (row, column), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
        colour = "white" if count > counts.max() / 2 else "black"
        panel.text(column, row, count or "", ha="center", va="center", fontsize=9, color=colour)
    for axis in panel.xaxis, panel.yaxis:
        name_ticks(axis, [found.classes[index] for index in classes], longest=20)
    panel.set(xlabel="predicted", ylabel="true")
    if len(classes) < len(seen):
        panel.set_title(f"The {len(classes)} commonest of {len(seen):,} classes")
    return figure

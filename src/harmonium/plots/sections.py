"""What the report says and shows, as plain text, figures and tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harmonium.diagnostics import Diagnosis
from harmonium.diagnostics.activity import FLAT
from harmonium.diagnostics.mixing import CHAINS_PER_START, FORGOTTEN
from harmonium.plots import measures, parameters, rows
from harmonium.plots.canvas import Picture

_N_ROWS = 8
_MOST_SITES = 1_000
_WEAK_CORRELATION = 0.15


@dataclass(frozen=True)
class Listing:
    caption: str
    header: list[str]
    rows: list[Any]


@dataclass(frozen=True)
class Section:
    topic: str
    title: str
    text: str
    plot: Callable[[Diagnosis], Picture] | None = None
    listings: list[Listing] = field(default_factory=list)


def sections(diagnosis: Diagnosis) -> list[Section]:
    """Those that apply to the model."""
    parts = _fit, _learning, _parameters, _samples, _moments, _mixing, _units, _copying
    return [section for part in parts for section in part(diagnosis)]


def _fit(diagnosis: Diagnosis) -> Iterator[Section]:
    caveat = "Rows that the model was trained on flatter it."
    if diagnosis.likelihood:
        estimate, independent = diagnosis.likelihood
        text = f"The log-likelihood per row is {estimate}. Independent columns reach {independent:.4f}."
        yield Section("fit", "Likelihood", f"{text} Higher is better. {caveat}")
    if found := diagnosis.predictions:
        text = f"The {found.measure} is {found.error:.3g}. Guessing {found.baseline} gives {found.baseline_error:.3g}."
        if diagnosis.subject.has_ratings:
            text = f"{len(found.truth):,} ratings were hidden and predicted from their users' others. {text}"
        elif diagnosis.reconstructions is not None:
            text = f"Pixels and categories count from 0 to 1, and real columns in standard deviations. {text}"
        yield Section("fit", "Predictions", f"{text} {caveat}", measures.plot_predictions)


def _learning(diagnosis: Diagnosis) -> Iterator[Section]:
    if diagnosis.curves:
        text = "Errors should fall and scores rise, and both level off."
        if diagnosis.subject.can_sample and "error" in diagnosis.curves:
            text += " The training error is only a rough guide: it also falls when chains stop mixing."
        if not any(name.startswith("validation_") for name in diagnosis.curves):
            text += " No rows were held out, so these curves cannot show overfitting."
        yield Section("learning", "Learning curves", text, measures.plot_learning)


def _parameters(diagnosis: Diagnosis) -> Iterator[Section]:
    if filters := diagnosis.filters:
        shown, size = len(filters.hidden), diagnosis.subject.machine.layers[1].size
        which = f"the {shown} strongest of the {size:,}" if shown < size else f"the {size}"
        text = f"The weights of {which} units in the first hidden layer, strongest first."
        text += " Each has its own scale, with white positive and black negative." * bool(diagnosis.image_shape)
        yield Section("filters", "Filters", text, parameters.plot_filters)
    if couplings := diagnosis.couplings:
        text = "How strongly each pair of columns is coupled directly, and not through other columns."
        text += " Real columns are standardised." * bool(len(diagnosis.subject.encoding.gaussians))
        text += " Scores have the average-product correction." * couplings.are_scores
        strongest = Listing("The strongest pairs", ["Column", "Column", "Strength"], couplings.strongest(_N_ROWS))
        yield Section("couplings", "Couplings", text, parameters.plot_couplings, [strongest])


def _samples(diagnosis: Diagnosis) -> Iterator[Section]:
    if diagnosis.samples is None and diagnosis.reconstructions is None:
        return
    subject, (title, made) = diagnosis.subject, rows.made_rows(diagnosis)
    names, listings = subject.column_names, []
    text = f"Rows of the data, chosen at random, beside {title.lower()}."
    groups = {"Data": subject.cells(diagnosis.data[:_N_ROWS]), title: subject.cells(made[:_N_ROWS])}
    if subject.encoding.alphabet:
        for caption, cells in groups.items():
            lines = ["".join(x if isinstance(x, str) else "?" for x in row[:_MOST_SITES]) for row in cells]
            listings.append(Listing(caption, [], [[line] for line in lines]))
    elif not diagnosis.image_shape:
        text = f"Each column's distribution in the data and in {len(made):,} {title.lower()}, and some rows of both."
        if len(names) > rows.MOST_COLUMNS:
            text += f" These are the first {rows.MOST_COLUMNS} of {len(names):,} columns."
        for column in subject.encoding.gaussians[subject.encoding.gaussians < rows.MOST_COLUMNS]:
            unit = subject.encoding.starts[column]
            zero = -subject.encoding.shift[unit] / subject.encoding.scale[unit] - 1e-5
            if (share := np.mean(made[:, unit] < zero)) > 0.01 and not (diagnosis.data[:, unit] < zero).any():
                text += f" '{names[column]}' is never negative in the data, but is in {share:.0%} of {title.lower()}."
        shown = slice(rows.MOST_COLUMNS)
        listings = [Listing(caption, names[shown], cells[:, shown].tolist()) for caption, cells in groups.items()]
    yield Section("samples", f"{title} beside data", text, rows.plot_samples, listings)


def _moments(diagnosis: Diagnosis) -> Iterator[Section]:
    if not (moments := diagnosis.moments):
        return
    encoding = diagnosis.subject.encoding
    text = "Points should lie on the diagonal." + " Real columns are standardised." * bool(len(encoding.gaussians))
    gap = f"by {moments.mean_error:.2f} standard deviations on average" if moments.mean_error else "little"
    text += f" Beyond chance, the means differ {gap}."
    if moments.captured is None and moments.noise_floor > _WEAK_CORRELATION:
        text += " There are too few rows to judge the model by correlations:"
        text += f" typical ones of up to {min(moments.noise_floor, 1):.2f} could be noise."
    elif moments.captured is None:
        text += " The data show too little correlation to judge the model by."
    else:
        text += f" Net of noise, the samples reproduce {max(moments.captured, 0):.0%} of the data's correlation."
        text += f" Pearson's r between the two sets of correlations, noise included, is {moments.pearson:.2f}."
    if len(moments.compared) < encoding.n_units:
        text += f" Correlations cover {len(moments.compared):,} of the {encoding.n_units:,} units, none of them rare."
    worst = np.argsort(-np.abs(moments.shifts))[: min(_N_ROWS, np.count_nonzero(moments.shifts))]
    names, means = encoding.unit_names(), moments.means * encoding.scale + encoding.shift
    cells = [[names[unit], *means[:, unit]] for unit in worst]
    listing = Listing("The means that differ most, beyond chance", ["Unit", "Data", "Samples"], cells)
    yield Section("moments", "Means and correlations", text, measures.plot_moments, [listing])


def _mixing(diagnosis: Diagnosis) -> Iterator[Section]:
    if not (mixing := diagnosis.mixing):
        return
    place = "" if diagnosis.subject.is_undirected else " in the top RBM"
    text = (
        f"{2 * CHAINS_PER_START} plain Gibbs chains ran{place} for {len(mixing.traces):,} sweeps, half from data and "
        "half from noise, and were followed along the data's main directions. They should all roam over the grey band. "
    )
    if (lag := mixing.sweeps_to_forget) is None:
        text += f"Their autocorrelation is still {mixing.memory:.2f} at a lag of {len(mixing.autocorrelation) - 1:,}."
    else:
        text += f"Their autocorrelation falls below {FORGOTTEN} at a lag of {lag:,}."
    yield Section("mixing", "Mixing", text, measures.plot_mixing)


def _units(diagnosis: Diagnosis) -> Iterator[Section]:
    if diagnosis.activity:
        text = (
            f"A unit is dead if it stays below {FLAT} in every row, saturated if it stays above {1 - FLAT}, and idle "
            f"if it otherwise moves by less than {FLAT}. All three are orange."
        )
        counts = [
            [depth, len(layer.mean), layer.dead.sum(), layer.saturated.sum(), layer.idle.sum()]
            for depth, layer in enumerate(diagnosis.activity, 1)
        ]
        listing = Listing("Units by layer", ["Layer", "Units", "Dead", "Saturated", "Idle"], counts)
        yield Section("units", "Hidden units", text, measures.plot_activity, [listing])


def _copying(diagnosis: Diagnosis) -> Iterator[Section]:
    if not (copying := diagnosis.copying):
        return
    text = (
        "If these are the training rows, a model that copies them has its curve to the left of theirs. A curve to the "
        "right means that samples are noisier than data. This is no guarantee of privacy."
    )
    sides = {"Samples": copying.sample_distances, "Rows": copying.row_distances}
    cells = [[name, np.median(distances), f"{np.mean(distances == 0):.1%}"] for name, distances in sides.items()]
    listing = Listing("Distance to the nearest other row", ["From", "Median", "Identical"], cells)
    yield Section("copying", "Copying", text, measures.plot_copying, [listing])

"""Rules that turn measurements into advice. docs/diagnostics.md lists their thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harmonium.diagnostics.diagnosis import Diagnosis
from harmonium.estimators.checks import is_auto

_OVERFITTING_LOSS = 0.05  # Of the best validation score's size.
_LATE_GAIN = 0.1  # The last quarter's share of the whole gain.
_WORST_SHIFT, _TYPICAL_SHIFT = 0.5, 0.15  # Standard deviations.
_SPREAD_RATIO = 2
_LEAST_CAPTURED = 0.5
_MOST_STRENGTH, _STRENGTH_SLACK = 1.25, 0.03  # A factor on the data's typical correlation, and a term beside it.
_MOST_MEMORY = 0.5
_MOST_STUCK, _MOST_UNUSED = 0.25, 0.5  # Shares of a layer.
_MOST_EXCESS_COPIES = 0.2
_BASELINE_SHARE = 0.95
_POOR_FIT_REMEDY = "Train for longer, try another learning_rate, and check that these data are like the training data."


@dataclass(frozen=True)
class Advice:
    topic: str  # "data", "fit", "learning", "samples", "moments", "mixing", "units" or "copying".
    finding: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}".strip()


def advise(diagnosis: Diagnosis) -> list[Advice]:
    """What the measurements show to be wrong, after the model's own warnings. Empty if nothing is."""
    heard = [Advice(topic, message) for message, topic in diagnosis.measured().complaints.items()]
    rules = _predictions, _likelihood, _learning, _moments, _mixing, _units, _copying
    return heard + [advice for rule in rules for advice in rule(diagnosis)]


def _predictions(diagnosis: Diagnosis) -> Iterator[Advice]:
    how = "Give the true labels: --target, --labels or, in Python, y."
    if not (found := diagnosis.predictions):
        if hasattr(diagnosis.model, "predict"):
            yield Advice("fit", "Predictions were not checked.", how)
    elif found.classes and (found.truth == len(found.classes) - 1).all():
        yield Advice("fit", "Predictions were not checked: no label is one of the model's classes.", how)
    elif found.error > _BASELINE_SHARE * found.baseline_error > 0:
        finding = f"The {found.measure} is {found.error:.3g}, and guessing {found.baseline} gives"
        yield Advice("fit", f"{finding} {found.baseline_error:.3g}.", _POOR_FIT_REMEDY)


def _likelihood(diagnosis: Diagnosis) -> Iterator[Advice]:
    if not diagnosis.likelihood:
        return
    estimate, independent = diagnosis.likelihood
    # Fitted to the rows that it scores, the baseline gains about half a nat per parameter in all.
    slack = 0.01 * len(diagnosis.subject.column_names) + diagnosis.subject.encoding.n_units / min(diagnosis.n_rows, 500)
    if not estimate.reliable:
        yield Advice("fit", f"The log-likelihood is unreliable: {estimate}.", "Do not rank models by it.")
    elif estimate.high < independent - slack and not estimate.is_bound:
        finding = f"The log-likelihood, {estimate:.2f}, is below the {independent:.2f} of independent columns."
        yield Advice("fit", finding, _POOR_FIT_REMEDY)
    elif estimate.low < independent + slack and any(layer.unused.all() for layer in diagnosis.activity[:1]):
        yield Advice(
            "fit",
            f"The log-likelihood, {estimate:.2f}, is about the {independent:.2f} of independent columns, and no hidden "
            "unit responds to the data: the model has learned next to nothing of how columns go together.",
            "The columns may be independent. If they are linked only in threes or more, as in XOR or parity, training "
            "finds that slowly or never: raise n_epochs, or add columns that show parts of the pattern.",
        )


def _learning(diagnosis: Diagnosis) -> Iterator[Advice]:
    names = [name for name in diagnosis.curves if name.startswith("validation_")]
    # Left to itself, training finds its own end and keeps its best epoch.
    if not names or is_auto(diagnosis.model.n_epochs):
        return
    name = next((name for name in names if name.endswith("log_likelihood")), names[0])
    epochs, values = diagnosis.curves[name]
    scores = -values if name.endswith("error") and "negative" not in name else values
    best, late = scores.argmax(), np.interp(epochs[0] + 0.75 * np.ptp(epochs), epochs, scores)
    if scores[best] - scores[-1] > _OVERFITTING_LOSS * abs(scores[best]):
        yield Advice(
            "learning",
            f"The validation score was best at epoch {epochs[best]:.0f}, with {values[best]:.4g}, and ended at "
            f"{values[-1]:.4g}: the model overfits or is unstable.",
            "Leave n_epochs out so that training stops by itself, or raise weight_decay.",
        )
    elif len(scores) > 3 and scores[-1] - late > max(_LATE_GAIN * (scores[-1] - scores[0]), 0.01 * abs(scores[-1])):
        finding = f"The validation score still improved by {scores[-1] - late:.3g} over the last quarter of training."
        yield Advice("learning", finding, "Raise n_epochs, or leave it out.")


def _moments(diagnosis: Diagnosis) -> Iterator[Advice]:
    if not (moments := diagnosis.moments):
        return
    encoding = diagnosis.subject.encoding
    remedy = "Train for longer or with more n_gibbs_steps, and avoid method='cd'."
    remedy += " The short run behind these samples may also be the cause." * diagnosis.quick
    worst = np.abs(moments.shifts).argmax()
    if abs(moments.shifts[worst]) > _WORST_SHIFT or moments.mean_error > _TYPICAL_SHIFT:
        finding = f"The samples' means are off, on average by {moments.mean_error:.2f} standard deviations."
        if moments.shifts[worst]:
            data, model = moments.means[:, worst] * encoding.scale[worst] + encoding.shift[worst]
            finding += f" The worst is '{encoding.unit_names()[worst]}': {model:.3g}, where the data have {data:.3g}."
        yield Advice("moments", finding, remedy)
    real = np.flatnonzero(diagnosis.subject.units.is_real & (moments.deviations > 0).all(axis=0))
    ratios = moments.deviations[1, real] / moments.deviations[0, real]
    if len(real) and np.abs(np.log(ratios)).max() > np.log(_SPREAD_RATIO):
        worst = np.abs(np.log(ratios)).argmax()
        finding = (
            f"Samples of '{encoding.unit_names()[real[worst]]}' spread {ratios[worst]:.2g} times as widely as data."
        )
        yield Advice("moments", finding, "Train for longer. If the column has a long tail, model its logarithm.")
    in_data, in_samples = moments.strengths
    if in_samples > _MOST_STRENGTH * in_data + _STRENGTH_SLACK:
        finding = f"Columns correlate more in samples than in data: typically by {in_samples:.2f}, not {in_data:.2f}."
        yield Advice("moments", finding, "Raise weight_decay or n_gibbs_steps, or train on more rows.")
    elif moments.captured is not None and moments.captured < _LEAST_CAPTURED:
        finding = f"The samples reproduce {max(moments.captured, 0):.0%} of the correlation between columns."
        yield Advice("moments", finding, "Train for longer, add hidden units or lower weight_decay.")


def _mixing(diagnosis: Diagnosis) -> Iterator[Advice]:
    if (mixing := diagnosis.mixing) and mixing.memory > _MOST_MEMORY:
        training = "method='pt'" if diagnosis.subject.is_undirected else "more n_gibbs_steps"
        yield Advice(
            "mixing",
            f"Plain Gibbs chains stay where they are: their autocorrelation is {min(mixing.memory, 1):.2f} after "
            f"{len(mixing.autocorrelation) - 1:,} sweeps.",
            f"Do not sample with n_steps. If the means are off too, train with {training} or more weight_decay.",
        )


def _units(diagnosis: Diagnosis) -> Iterator[Advice]:
    for depth, layer in enumerate(diagnosis.activity, 1):
        dead, saturated, idle, size = layer.dead.sum(), layer.saturated.sum(), layer.idle.sum(), len(layer.mean)
        if dead + saturated > _MOST_STUCK * size or layer.unused.sum() > _MOST_UNUSED * size:
            yield Advice(
                "units",
                f"Of the {size:,} units in hidden layer {depth}, {dead:,} are dead, {saturated:,} are saturated and "
                f"{idle:,} more barely respond to the data.",
                "If the fit is good, fewer units will do. If not, train for longer, or lower learning_rate or "
                "weight_decay.",
            )


def _copying(diagnosis: Diagnosis) -> Iterator[Advice]:
    if not (copying := diagnosis.copying):
        return
    distance, samples, rows = copying.closeness
    chance = 2 / np.sqrt(min(diagnosis.n_rows, len(copying.sample_distances)))
    if samples - rows > max(_MOST_EXCESS_COPIES, chance):
        relation = f"lie within a distance of {distance:g} of" if distance else "equal"
        yield Advice(
            "copying",
            f"{samples:.0%} of the samples {relation} a row of the data, but only {rows:.0%} of the rows {relation} "
            "another row.",
            "The model copies rows or keeps to a few typical ones, so do not pass its samples on as anonymous. "
            "Use fewer hidden units or epochs, more weight_decay, or more data.",
        )

"""`harmonium score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
lazy import numpy as np
lazy import pandas as pd
lazy from sklearn.metrics import r2_score, root_mean_squared_error

from harmonium.cli import options
from harmonium.cli.inputs import DataFile, spare_column, split_labels, suit_to_model
from harmonium.cli.messages import notify, report
from harmonium.cli.models import SUPERVISED, is_first_rank, kind_of, load_model
from harmonium.cli.options import COUNT
lazy from harmonium.data.columns import meaning
lazy from harmonium.data.schema import listed

Result = tuple[str, dict[str, Any]]


@click.command()
@options.model_argument
@options.data_argument
@options.target_option
@options.labels_option
@click.option(
    "--method",
    type=click.Choice(["auto", "exact", "ais", "two_sided"]),
    help="For a likelihood. ais is annealed importance sampling; two_sided also anneals back from the data. "
    "By default exact if the model is small enough, else two_sided.",
)
@click.option("--temperatures", "n_temperatures", type=COUNT, metavar="N", help="Temperatures per AIS run.")
@click.option("--runs", "n_runs", type=COUNT, metavar="N", help="AIS runs.")
@options.effort_option
@options.seed_option
@options.machine_options
@options.json_option
def score(
    model_path: Path,
    data: DataFile,
    target: str | None,
    labels_path: Path | None,
    effort: float | str | None,
    random_state: int | None,
    machine: dict[str, Any],
    as_json: bool,
    **likelihood_options: Any,
) -> None:
    """Print how well MODEL does on DATA.

    That is the log-likelihood in nats per row, an autoencoder's squared error, a classifier's accuracy or a
    regressor's R².
    """
    model = load_model(model_path, machine, effort=effort)
    kind = kind_of(model)
    settings = {name: value for name, value in likelihood_options.items() if value is not None}
    if settings and kind in (*SUPERVISED, "autoencoder"):
        flags = " and ".join(options.flags_of(list(settings)))
        raise click.UsageError(f"The score of a model of the kind {kind} is no likelihood. Leave out {flags}.")
    if labels_path and kind not in SUPERVISED:
        raise click.UsageError(f"A model of the kind {kind} takes no labels. Leave out --labels.")

    table = data.open()
    if kind in SUPERVISED and target is None and not labels_path and (target := spare_column(table, model)) is None:
        raise click.UsageError("Give the true labels, with --target COLUMN or --labels FILE.")
    table, labels = split_labels(table, data.path, target, labels_path)
    table = suit_to_model(table, model, data.path)
    if kind in SUPERVISED:
        text, fields = _score_predictions(model, table, labels)
    elif kind == "autoencoder":
        text, fields = _score_reconstructions(model, table)
    else:
        estimate = model.log_likelihood(table, random_state=random_state, **settings)
        text, fields = f"Log-likelihood per row: {estimate}", asdict(estimate)
    if is_first_rank(model):
        report(text, {**fields, "n_rows": table.shape[0]}, as_json)


def _score_predictions(model: Any, table: Any, labels: Any) -> Result:
    is_known = labels.notna().to_numpy()
    if not is_known.any():
        raise click.ClickException("Every label is empty, so there is nothing to score.")
    predictions, labels = model.predict(table)[is_known], labels[is_known]
    n_labelled = len(labels)
    if kind_of(model) == "classifier":
        classes = set(map(meaning, model.classes_.tolist()))
        if strangers := [label for label in labels.unique().tolist() if meaning(label) not in classes]:
            notify(f"The model has no class {listed(strangers)}. Rows with such a label count as wrong.")
        n_wrong = sum(meaning(label) != meaning(guess) for label, guess in zip(labels, predictions, strict=True))
        error = n_wrong / n_labelled
        text = f"Accuracy: {1 - error:.2%}. Wrong: {n_wrong:,} of {n_labelled:,} labelled rows ({error:.2%})."
        return text, {"value": 1 - error, "accuracy": 1 - error, "error": error, "n_labelled": n_labelled}
    values = np.asarray(pd.to_numeric(labels), float)
    r2, rmse = r2_score(values, predictions), root_mean_squared_error(values, predictions)
    text = f"R²: {r2:.4f}. Root mean squared error: {rmse:.6g} over {n_labelled:,} labelled rows."
    return text, {"value": r2, "r2": r2, "rmse": rmse, "n_labelled": n_labelled}


def _score_reconstructions(model: Any, table: Any) -> Result:
    error = -model.score(table)
    return f"Squared reconstruction error per row: {error:.6g}", {"value": error, "squared_error": error}

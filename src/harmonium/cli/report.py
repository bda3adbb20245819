"""`harmonium report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from harmonium.cli import messages, options
from harmonium.cli.inputs import DataFile, spare_column, split_labels, suit_to_model
from harmonium.cli.models import SUPERVISED, kind_of, load_model
from harmonium.cli.outputs import check_output
lazy from harmonium.diagnostics import Diagnosis
lazy from harmonium.plots import write_report

_SLOW_MODEL = 100_000  # Parameters.


@click.command()
@options.model_argument
@options.data_argument
@options.output_option("The page: an .html file.")
@options.target_option
@options.labels_option
@click.option(
    "-n", "--samples", "n_samples", type=options.COUNT, default=1000, metavar="N", help="Rows to draw (1000)."
)
@click.option(
    "--shape", callback=options.parse_shape, metavar="HxW", help="Size of one image. Square ones are recognised."
)
@click.option(
    "--quick/--thorough",
    default=None,
    help="Quick samples by a short Gibbs run and leaves out the likelihood. By default only very large models do.",
)
@options.seed_option
@options.machine_options
@options.json_option
def report(
    model_path: Path,
    data: DataFile,
    output: Path,
    target: str | None,
    labels_path: Path | None,
    n_samples: int,
    shape: tuple[int, int] | None,
    quick: bool | None,
    random_state: int | None,
    machine: dict[str, Any],
    as_json: bool,
) -> None:
    """Write a page of diagnostics and advice for MODEL.

    Give the training rows as DATA, as only those can show whether samples copy them. The page shows some of the rows.
    """
    check_output(output, [".html", ".htm"], [model_path, data.path, labels_path])
    model = load_model(model_path, machine)
    is_supervised = kind_of(model) in SUPERVISED
    if labels_path and not is_supervised:
        raise click.UsageError(f"A model of the kind {kind_of(model)} takes no labels. Leave out --labels.")
    table = data.read()
    if is_supervised and target is None and not labels_path:
        target = spare_column(table, model)
    table, labels = split_labels(table, data.path, target, labels_path)
    diagnosis = Diagnosis(
        model,
        suit_to_model(table, model, data.path),
        labels if is_supervised and labels is not None and labels.notna().any() else None,
        image_shape=shape,
        n_samples=n_samples,
        quick=quick,
        random_state=random_state or 0,
    )
    if diagnosis.subject.can_sample and not diagnosis.quick and diagnosis.subject.n_parameters > _SLOW_MODEL:
        messages.notify("Samples and the likelihood may take minutes. --quick takes seconds.")
    advice = write_report(diagnosis, output, title=f"{model_path.name} on {data.path.name}")
    lines = [f"Wrote {output}.", *([f"- {item}" for item in advice] or ["No check found a fault."])]
    fields = {"output": str(output), "advice": [asdict(item) for item in advice], "notes": diagnosis.notes}
    messages.report("\n".join(lines), fields, as_json)

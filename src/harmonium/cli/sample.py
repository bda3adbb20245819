"""`harmonium sample`."""

from pathlib import Path
from typing import Any

import click
lazy import numpy as np

from harmonium.cli import options
from harmonium.cli.inputs import find_column
from harmonium.cli.messages import report_rows
from harmonium.cli.models import kind_of, load_model
from harmonium.cli.options import COUNT
from harmonium.cli.outputs import check_output
lazy from harmonium.data.cells import BOOLEANS
lazy from harmonium.data.columns import meaning
lazy from harmonium.data.fasta import is_fasta, write_fasta
lazy from harmonium.data.writers import TABLE_EXTENSIONS, write_table
lazy from harmonium.plots.grid import image_grid, tile_shape
lazy from harmonium.storage.atomic import atomic_write

_REACH = 1.5  # Deviations. Pixels are bounded, and crowd at their ends rather than in a normal's tails.


@click.command()
@options.model_argument
@click.option("-n", "--samples", "n_samples", type=COUNT, default=100, metavar="N", help="Rows to draw (100).")
@options.output_option("A table (.csv, .tsv, .xlsx, .parquet, .npy), sequences (.fasta) or images (.png).")
@click.option(
    "--given", multiple=True, callback=options.parse_pairs, metavar="COLUMN=VALUE", help="Fix a cell. May be repeated."
)
@click.option("--label", metavar="CLASS", help="For a classifier: the class to draw.")
@click.option("--steps", "n_steps", type=COUNT, metavar="N", help="Gibbs sweeps per sample.")
@click.option("--shape", callback=options.parse_shape, metavar="HxW", help="Size of one image. Square by default.")
@options.effort_option
@options.seed_option
@options.machine_options
@options.json_option
def sample(
    model_path: Path,
    n_samples: int,
    output: Path,
    given: dict[str, str],
    label: str | None,
    n_steps: int | None,
    shape: tuple[int, int] | None,
    effort: float | str | None,
    random_state: int | None,
    machine: dict[str, Any],
    as_json: bool,
) -> None:
    """Draw new rows from MODEL.

    MODEL is an rbm, bm, dbn or dbm, or a classifier with --pretraining dbn.
    """
    check_output(output, None if is_fasta(output) else [*TABLE_EXTENSIONS, ".fasta", ".png"], [model_path])
    is_picture = output.name.lower().endswith(".png")
    if shape and not is_picture:
        raise click.UsageError("--shape is for pictures. Leave it out, or write to a .png file.")
    model = load_model(model_path, machine, "sample", effort)
    encoding = model.encoding_
    # An output that does not suit the model should fail before the sampling.
    if is_fasta(output) and not encoding.alphabet:
        raise click.ClickException(f"Cannot write {output}: the model was not trained on sequences. Write a table.")
    if is_picture and encoding.alphabet:
        raise click.ClickException(f"Cannot write {output}: sequences make no picture. Write a .fasta file.")
    if is_picture:
        if any(values is not None and values.dtype.kind not in "if" for values in encoding.categories):
            raise click.ClickException(f"Cannot write {output}: text makes no picture. Write a table.")
        tile_shape(len(encoding.modelled), shape)

    if kind_of(model) == "classifier":
        if given:
            raise click.UsageError("A classifier draws rows of a class. Give --label in place of --given.")
        condition = None if label is None else _find_class(label, model.classes_.tolist())
    elif label is not None:
        raise click.UsageError("--label is for classifiers. Give --given COLUMN=VALUE.")
    else:
        condition = _given_cells(given, encoding) or None
    rows = model.sample(n_samples, given=condition, n_steps=n_steps, random_state=random_state)
    if is_picture:
        with atomic_write(output) as file:
            image_grid(rows, shape, limits=_black_and_white(encoding)).save(file, "PNG")
    elif is_fasta(output):
        write_fasta(output, rows)
    else:
        write_table(output, rows)
    report_rows(output, rows.shape, as_json)


def _black_and_white(encoding: Any) -> tuple[float, float] | None:
    """About the range of the training pixels. That of the draws is no guide, as Gaussian ones overshoot it."""
    lows, highs = encoding.means - _REACH * encoding.deviations, encoding.means + _REACH * encoding.deviations
    if encoding.never_negative is not None:
        lows = np.where(encoding.never_negative, lows.clip(0), lows)
    ends = np.concatenate([lows, highs, *encoding.lists, [0, encoding.pixel_scale] if len(encoding.plains) else []])
    return (ends.min(), ends.max()) if np.ptp(ends) else None


def _find_class(text: str, classes: list[Any]) -> Any:
    return next((name for name in classes if meaning(name) == meaning(text) or str(name) == text), text)


def _given_cells(given: dict[str, str], encoding: Any) -> dict[Any, Any]:
    columns = encoding.names(encoding.modelled)
    cells: dict[Any, Any] = {}
    for name, text in given.items():
        column = find_column(name, columns, "--given")
        # Files give true and false to a model as 1 and 0.
        is_flag = text.lower() in BOOLEANS and columns.index(column) in encoding.plains
        cells[column] = BOOLEANS.index(text.lower()) if is_flag else text
    return cells

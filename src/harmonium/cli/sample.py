"""`harmonium sample`."""

import re
from pathlib import Path

import click

from harmonium.cli import options
from harmonium.cli.files import check_output, load_model
from harmonium.cli.messages import report_rows
from harmonium.cli.options import COUNT


def _parse_shape(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[xX×,](\d+)", text)):
        raise click.BadParameter(f"{text!r} is not a height and a width, such as 28x28.")
    return int(match[1]), int(match[2])


@click.command()
@options.model_argument
@click.option("-n", "--samples", "n_samples", type=COUNT, default=100, metavar="N", help="Rows to draw (100).")
@options.output_option("A table (.csv, .tsv, .npy) or sequences (.fasta), with or without .gz; or images (.png).")
@click.option("--steps", "n_steps", type=COUNT, metavar="N", help="Gibbs sweeps per sample.")
@click.option("--shape", callback=_parse_shape, metavar="HxW", help="Size of one image. Square by default.")
@options.seed_option
@options.threads_option
@options.json_option
def sample(
    model_path: Path,
    n_samples: int,
    output: Path,
    n_steps: int | None,
    shape: tuple[int, int] | None,
    random_state: int | None,
    n_threads: int | None,
    as_json: bool,
) -> None:
    """Draw new rows from MODEL."""
    from harmonium.data.fasta import is_fasta, write_fasta
    from harmonium.data.writers import TABLE_EXTENSIONS, write_table
    from harmonium.plots.grid import image_grid, tile_shape
    from harmonium.storage.atomic import atomic_write

    check_output(output, None if is_fasta(output) else [*TABLE_EXTENSIONS, ".fasta", ".png"], [model_path])
    is_picture = output.name.lower().endswith(".png")
    if shape and not is_picture:
        raise click.UsageError("--shape is for pictures. Leave it out, or write to a .png file.")
    model = load_model(model_path, n_threads)
    # An output that does not suit the model should fail before the sampling.
    if is_fasta(output) and not model.alphabet_:
        raise click.ClickException(f"Cannot write {output}: the model was not trained on sequences. Write a table.")
    if is_picture and model.alphabet_:
        raise click.ClickException(f"Cannot write {output}: sequences make no picture. Write a .fasta file.")
    tile_shape(model.n_features_in_, shape)

    rows = model.sample(n_samples, n_steps=n_steps, random_state=random_state)
    if is_picture:
        with atomic_write(output) as file:
            image_grid(rows, shape).save(file, "PNG")
    elif is_fasta(output):
        write_fasta(output, rows)
    else:
        write_table(output, rows)
    report_rows(output, rows.shape, as_json)

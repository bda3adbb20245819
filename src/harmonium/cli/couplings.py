"""`harmonium couplings`."""

from pathlib import Path

import click
lazy import pandas as pd

from harmonium.cli import options
from harmonium.cli.models import kind_of, load_model
from harmonium.cli.outputs import check_table_output, write_rows


@click.command()
@options.model_argument
@options.output_option()
@options.json_option
def couplings(model_path: Path, output: Path, as_json: bool) -> None:
    """Write how strongly MODEL couples each pair of sites.

    The table is symmetric, sites x sites, and has the average-product correction. In a family of sequences,
    high scores predict contacts.
    """
    check_table_output(output, model_path)
    model = load_model(model_path, {})
    if kind_of(model) != "bm":
        raise click.ClickException(f"{model_path} has no couplings between sites. Fit a model with --model bm.")
    scores, encoding = model.coupling_scores(), model.encoding_
    names = encoding.labels and encoding.names(encoding.modelled)
    write_rows(output, pd.DataFrame(scores, columns=names), as_json)

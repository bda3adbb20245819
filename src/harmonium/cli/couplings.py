"""`harmonium couplings`."""

from pathlib import Path

import click

import harmonium as hm
from harmonium.cli import options
from harmonium.cli.files import check_output, load_model
from harmonium.cli.messages import report_rows


@click.command()
@options.model_argument
@options.output_option("A table: .csv, .tsv or .npy, with or without .gz.")
@options.json_option
def couplings(model_path: Path, output: Path, as_json: bool) -> None:
    """Write how strongly MODEL couples each pair of sites.

    The table is symmetric, sites x sites, and has the average-product correction. In a family of sequences,
    high scores predict contacts.
    """
    import pandas as pd

    from harmonium.data.writers import TABLE_EXTENSIONS, write_table

    check_output(output, TABLE_EXTENSIONS, [model_path])
    model = load_model(model_path, None)
    if not isinstance(model, hm.BoltzmannMachine):
        raise click.ClickException(f"{model_path} is an RBM, which has no couplings between sites. Use --model bm.")
    scores, names = model.coupling_scores(), getattr(model, "feature_names_in_", None)
    write_table(output, scores if names is None else pd.DataFrame(scores, columns=names))
    report_rows(output, scores.shape, as_json)

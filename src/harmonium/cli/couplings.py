"""`harmonium couplings`."""

from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from harmonium.cli import options
from harmonium.cli.messages import notify, report
from harmonium.cli.models import kind_of, load_model
from harmonium.cli.outputs import check_table_output
lazy from harmonium.data.schema import SPINS
lazy from harmonium.data.writers import write_table
lazy from harmonium.model.matrices import dense


@click.command()
@options.model_argument
@options.output_option()
@click.option("--scores", "wants_scores", is_flag=True, help="Write the scores even if there are no categories.")
@options.json_option
def couplings(model_path: Path, output: Path, wants_scores: bool, as_json: bool) -> None:
    """Write how MODEL couples each pair of sites.

    The table is symmetric, sites x sites, and holds the signed couplings. With categories a pair has many, so it
    holds scores: their sizes, with the average-product correction. In sequences, high scores predict contacts.
    """
    check_table_output(output, model_path)
    model = load_model(model_path, {})
    if kind_of(model) != "bm":
        raise click.ClickException(f"{model_path} has no couplings between sites. Fit a model with --model bm.")
    encoding, size = model.encoding_, len(model.encoding_.modelled)
    if wants_scores or encoding.widths.max() > 1:
        kind, matrix = "scores", model.coupling_scores()
        text = "scores, which are sizes of couplings with the average-product correction"
    else:
        kind, matrix = "couplings", dense(model._standardised_couplings())
        text = "signed couplings" + ", with Gaussian columns in standard deviations" * bool(len(encoding.gaussians))
        if _has_spins_as_bits(encoding):
            notify("Columns of ±1 were fitted as 0/1 units, whose couplings are 4 J. For J, fit with --visible spin.")
    write_table(output, pd.DataFrame(matrix, columns=encoding.labels and encoding.names(encoding.modelled)))
    fields = {"output": str(output), "n_rows": size, "n_columns": size, "kind": kind}
    report(f"Wrote {output}: {size} x {size} {text}.", fields, as_json)


def _has_spins_as_bits(encoding: Any) -> bool:
    return any(tuple(pair) == SPINS and "binary" in encoding.families[columns] for pair, columns in encoding.groups)

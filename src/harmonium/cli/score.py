"""`harmonium score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from harmonium.cli import options
from harmonium.cli.files import load_model, read_for_model
from harmonium.cli.messages import report
from harmonium.cli.options import COUNT


@click.command()
@options.model_argument
@options.data_argument
@click.option(
    "--method",
    type=click.Choice(["auto", "exact", "ais"]),
    default="auto",
    help="By default exact if a layer is small enough, else annealed importance sampling (AIS).",
)
@click.option("--temperatures", "n_temperatures", type=COUNT, metavar="N", help="Temperatures per AIS run.")
@click.option("--runs", "n_runs", type=COUNT, metavar="N", help="AIS runs.")
@options.seed_option
@options.threads_option
@options.header_option
@options.json_option
def score(
    model_path: Path,
    data_path: Path,
    n_threads: int | None,
    header: bool | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Print the log-likelihood of DATA, in nats per row."""
    model = load_model(model_path, n_threads)
    table = read_for_model(model, data_path, header)
    estimate = model.log_likelihood(table, **settings)
    report(f"Log-likelihood per row: {estimate}", {**asdict(estimate), "n_rows": len(table)}, as_json)

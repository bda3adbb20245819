"""`harmonium transform`."""

from pathlib import Path
from typing import Any

import click

from harmonium.cli import options
from harmonium.cli.inputs import DataFile, is_on_disk, read_for_model
from harmonium.cli.models import kind_of, load_model
from harmonium.cli.outputs import check_table_output, write_results, write_rows


@click.command()
@options.model_argument
@options.data_argument
@options.output_option()
@options.machine_options
@options.json_option
def transform(model_path: Path, data: DataFile, output: Path, machine: dict[str, Any], as_json: bool) -> None:
    """Write the features of each row of DATA.

    These are the means of the top hidden layer, or an autoencoder's code.
    """
    check_table_output(output, model_path, data.path)
    model = load_model(model_path, machine, "transform")
    if kind_of(model) == "bm" and not len(model.hidden_bias_):
        raise click.ClickException(f"{model_path} has no hidden units, so no features. Fit a model with --hidden N.")
    table = read_for_model(data.row_for_row(), model)
    if is_on_disk(table) and table.is_streamed:
        write_results(output, table, model.transform, as_json)
    else:
        write_rows(output, model.transform(table), as_json)

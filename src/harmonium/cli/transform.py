"""`harmonium transform`."""

from pathlib import Path

import click

from harmonium.cli import options
from harmonium.cli.files import check_output, load_model, read_for_model
from harmonium.cli.messages import report_rows


@click.command()
@options.model_argument
@options.data_argument
@options.output_option("A table: .csv, .tsv or .npy, with or without .gz.")
@options.threads_option
@options.header_option
@options.json_option
def transform(
    model_path: Path, data_path: Path, output: Path, n_threads: int | None, header: bool | None, as_json: bool
) -> None:
    """Write the hidden units' probabilities for each row of DATA."""
    from harmonium.data.writers import TABLE_EXTENSIONS, write_table

    check_output(output, TABLE_EXTENSIONS, [model_path, data_path])
    model = load_model(model_path, n_threads)
    if not len(model.hidden_bias_):
        raise click.ClickException(f"{model_path} has no hidden units, so no features. Fit a model with --hidden N.")
    features = model.transform(read_for_model(model, data_path, header))
    write_table(output, features)
    report_rows(output, features.shape, as_json)

"""`harmonium predict`."""

from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from harmonium.cli import options
from harmonium.cli.inputs import DataFile, has_names, read_for_model
from harmonium.cli.models import load_model
from harmonium.cli.outputs import check_table_output, write_rows
lazy from harmonium.data.columns import plain_number
lazy from harmonium.data.streams import extension_of


@click.command()
@options.model_argument
@options.data_argument
@options.output_option()
@click.option("--probabilities", is_flag=True, help="Write a column of probabilities for each class.")
@options.machine_options
@options.json_option
def predict(
    model_path: Path, data: DataFile, output: Path, probabilities: bool, machine: dict[str, Any], as_json: bool
) -> None:
    """Predict the label or value of each row of DATA.

    MODEL is a classifier or a regressor. A target column in DATA is ignored.
    """
    check_table_output(output, model_path, data.path)
    model = load_model(model_path, machine, "predict")
    if probabilities and not hasattr(model, "predict_proba"):
        raise click.ClickException(f"{model_path} predicts values, not classes. Leave out --probabilities.")
    table = read_for_model(data.row_for_row(), model)
    if probabilities:
        names = [str(plain_number(label) if isinstance(label, float) else label) for label in model.classes_.tolist()]
        rows = pd.DataFrame(model.predict_proba(table), columns=names, copy=False)
    else:
        rows = model.predict(table)
        if rows.ndim == 1 and has_names(table) and extension_of(output) != ".npy":
            rows = pd.DataFrame({"prediction": rows})
    write_rows(output, rows, as_json)

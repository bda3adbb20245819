"""`harmonium mutations`."""

from pathlib import Path
from typing import Any

import click
lazy import numpy as np
lazy import pandas as pd

from harmonium.cli import options
from harmonium.cli.inputs import DataFile
from harmonium.cli.messages import notify
from harmonium.cli.models import load_model
from harmonium.cli.outputs import check_table_output, write_rows


@click.command()
@options.model_argument
@click.argument("sequence_path", metavar="SEQUENCE_FILE", type=options.INPUT_FILE)
@options.output_option()
@options.machine_options
@options.json_option
def mutations(model_path: Path, sequence_path: Path, output: Path, machine: dict[str, Any], as_json: bool) -> None:
    """Score every single substitution in a sequence.

    Writes the change in log-probability, with a row per site and a column per letter, for the first
    sequence of the FASTA file SEQUENCE_FILE.
    """
    check_table_output(output, model_path, sequence_path)
    model = load_model(model_path, machine, "score_mutations")
    if not model.alphabet_:
        raise click.ClickException(f"{model_path} was not trained on sequences. Fit a model to a FASTA file.")
    sequences = np.asarray(DataFile(sequence_path).read(), str)
    changes = model.score_mutations("".join(sequences[0]))
    if len(sequences) > 1:
        notify(f"Scored the first of the {len(sequences):,} sequences in {sequence_path}.")
    write_rows(output, pd.DataFrame(changes, columns=["gap", *model.alphabet_[1:]]), as_json)

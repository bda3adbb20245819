"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)

model_argument = click.argument("model_path", metavar="MODEL", type=INPUT_FILE)
data_argument = click.argument("data_path", metavar="DATA", type=INPUT_FILE)
header_option = click.option(
    "--header/--no-header", default=None, help="Whether a CSV file names its columns. Detected by default."
)
seed_option = click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Makes the result repeatable.",
)
threads_option = click.option(
    "--threads", "n_threads", type=COUNT, metavar="N", help="Threads to use. All cores by default."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def output_option(description: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("-o", "--output", type=OUTPUT_FILE, required=True, help=description)

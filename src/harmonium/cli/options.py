"""Arguments and options that several commands share."""

import contextlib
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from harmonium.cli.inputs import DataFile
lazy from harmonium.estimators.checks import check_effort

Command = Callable[..., None]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)
TABLE_OUTPUT = "A table: .csv, .tsv, .xlsx, .parquet or .npy."

model_argument = click.argument("model_path", metavar="MODEL", type=INPUT_FILE)
seed_option = click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Makes the result repeatable.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _only_one(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """click would keep the last, and an earlier target would become a feature."""
    if len(set(values)) > 1:
        raise click.UsageError(f"Give {option.opts[0]} once. To predict several columns, fit a model for each.")
    return values[0] if values else None


target_option = click.option(
    "--target",
    multiple=True,
    callback=_only_one,
    metavar="COLUMN",
    help="The column of DATA to predict. It is never a feature.",
)
labels_option = click.option(
    "--labels",
    "labels_path",
    type=INPUT_FILE,
    multiple=True,
    callback=_only_one,
    help="A file with one label per row of DATA, in place of --target.",
)


def _parse_effort(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    effort: float | str = text
    with contextlib.suppress(ValueError):
        effort = float(text)
    try:
        check_effort(effort)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return effort


effort_option = click.option(
    "--effort",
    callback=_parse_effort,
    metavar="LEVEL",
    help="For rbm, bm and dbm: low, medium, high or a factor. Scales the work that no other option fixes.",
)


def output_option(description: str = TABLE_OUTPUT, required: bool = True) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=OUTPUT_FILE, required=required, help=description)


def data_argument(command: Command) -> Command:
    """DATA and the options for reading it, which the command gets as one `DataFile`."""

    @click.argument("data_path", metavar="DATA", type=click.Path(exists=True, path_type=Path))
    @click.option("--header/--no-header", default=None, help="Whether DATA names its columns. Detected by default.")
    @click.option("--table", "table_name", metavar="NAME", help="The sheet or array to read, if DATA has several.")
    @functools.wraps(command)
    def with_data_file(data_path: Path, header: bool | None, table_name: str | None, **others: Any) -> None:
        command(data=DataFile(data_path, header, table_name), **others)

    return with_data_file


def machine_options(command: Command) -> Command:
    """Where the work runs. The command gets `machine`, with the estimator's settings that were given."""

    @click.option("--threads", "n_threads", type=COUNT, metavar="N", help="Threads to use. All cores by default.")
    @click.option("--device", metavar="NAME", help="cpu (the default); or with PyTorch cuda, cuda:N, mps or torch:cpu.")
    @functools.wraps(command)
    def with_machine(n_threads: int | None, device: str | None, **others: Any) -> None:
        settings = {"n_threads": n_threads, "device": device}
        command(machine={name: value for name, value in settings.items() if value is not None}, **others)

    return with_machine


def parse_pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Read a repeated COLUMN=VALUE option."""
    pairs: dict[str, str] = {}
    for text in texts:
        column, equals, value = (part.strip() for part in text.partition("="))
        if not (column and equals and value):
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        if pairs.setdefault(column, value) != value:
            raise click.BadParameter(f"the column {column!r} is named twice.")
    return pairs


def flags_of(names: list[str]) -> list[str]:
    """How the running command spells the options that set these parameters."""
    flags = {option.name: option.opts[-1] for option in click.get_current_context().command.params}
    return [flags[name] for name in names]


def parse_shape(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[xX×,](\d+)", text)):
        raise click.BadParameter(f"{text!r} is not a height and a width, such as 28x28.")
    return int(match[1]), int(match[2])

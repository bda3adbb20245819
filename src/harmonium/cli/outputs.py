"""Check a command's output before the work, and write it afterwards."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from harmonium.cli.messages import report_rows
lazy from harmonium.data.large.notices import each_warning_once
lazy from harmonium.data.large.writing import write_pieces
lazy from harmonium.data.streams import is_shard
lazy from harmonium.data.writers import TABLE_EXTENSIONS, write_table


def check_output(path: Path, extensions: Sequence[str] | None, others: Sequence[Path | None]) -> None:
    """Refuse a path that cannot be written, has none of the `extensions` or is one of the `others`."""
    folder = path.resolve().parent
    if extensions and not path.name.lower().endswith(tuple(extensions)):
        fault = f"its format is unknown. End the name in one of {', '.join(extensions)}"
    elif not folder.is_dir():
        fault = f"there is no folder {folder}. Create it, or choose another"
    elif not os.access(folder, os.W_OK):
        fault = f"the folder {folder} is read-only. Choose another"
    elif any(other and is_same_file(path, other) for other in others):
        fault = "this command also uses that file for something else. Choose another name"
    elif is_shard(path) and any(other and other.resolve() in path.resolve().parents for other in others):
        fault = "it would become a shard of the data. Choose another folder"
    else:
        return
    raise click.ClickException(f"Cannot write {path}: {fault}.")


def check_table_output(path: Path, *others: Path | None) -> None:
    check_output(path, TABLE_EXTENSIONS, others)


def write_rows(path: Path, rows: Any, as_json: bool) -> None:
    write_table(path, rows)
    report_rows(path, rows.shape, as_json)


def write_results(path: Path, table: Any, compute: Callable[[Any], Any], as_json: bool) -> None:
    """Write what `compute` makes of a table on disk, a piece at a time."""
    with each_warning_once():
        shape = write_pieces(path, table.results(compute), table.n_rows)
    report_rows(path, shape, as_json)


def is_same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()

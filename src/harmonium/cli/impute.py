"""`harmonium impute`."""

import re
import warnings
from pathlib import Path
from typing import Any

import click
lazy import numpy as np
lazy import pandas as pd

from harmonium.cli import options
from harmonium.cli.inputs import DataFile, suit_to_model
from harmonium.cli.messages import notify
from harmonium.cli.models import load_model
from harmonium.cli.options import COUNT
from harmonium.cli.outputs import check_table_output, is_same_file, write_rows
lazy from harmonium.backends import get_backend
lazy from harmonium.data.cells import GAP_WORDS, NA
lazy from harmonium.data.columns import is_whole, plain_number
lazy from harmonium.data.names import match_names
lazy from harmonium.data.readers import TableFile
lazy from harmonium.data.schema import listed
lazy from harmonium.data.streams import extension_of
lazy from harmonium.data.writers import SEPARATOR_OF

_CODE = re.compile("[A-Z]{2,5}")


@click.command()
@options.model_argument
@options.data_argument
@options.output_option(required=False)
@click.option("--probabilities", is_flag=True, help="Write the probability of each category instead.")
@click.option("--draws", "n_draws", type=COUNT, metavar="N", help="Write N randomly completed copies instead.")
@click.option("--in-place", is_flag=True, help="Replace DATA with the completed table.")
@options.seed_option
@options.machine_options
@options.json_option
def impute(
    model_path: Path,
    data: DataFile,
    output: Path | None,
    probabilities: bool,
    n_draws: int | None,
    in_place: bool,
    random_state: int | None,
    machine: dict[str, Any],
    as_json: bool,
) -> None:
    """Fill the gaps in DATA.

    Each gap gets its most probable category or its mean, given the rest of its row. Known cells, and columns that
    the model does not use, come out as they went in. MODEL is an rbm, bm, dbn or dbm.
    """
    if probabilities + bool(n_draws) + in_place > 1:
        raise click.UsageError("Give only one of --probabilities, --draws and --in-place.")
    output = _choose_output(output, data.path, in_place)
    check_table_output(output, model_path, None if in_place else data.path)

    model, file = load_model(model_path, machine, "impute"), TableFile(data.path, data.header, data.table_name)
    table = suit_to_model(file.table(keep_empty_rows=True), model, data.path, may_rescale=False)
    if probabilities:
        return write_rows(output, model.impute(table, probabilities=True), as_json)
    table = _with_trained_integers(table, model.encoding_)
    copies = model.impute(table, n_draws=n_draws, random_state=random_state) if n_draws else [model.impute(table)]
    is_parquet = data.path.is_dir() or extension_of(data.path) in (".parquet", ".pq")
    if extension_of(output) in SEPARATOR_OF and not is_parquet:  # Its marks of gaps would pass for known cells.
        with warnings.catch_warnings(action="ignore"):  # The first reading has given them.
            spelled = file.table(keep_empty_rows=True, keep_spelling=True)
        if hasattr(spelled, "columns"):
            copies = [_respelled(copy, spelled) for copy in copies]
    if names := _columns_of_doubtful_na(file, table, copies[0]):
        doubt = (
            f"NA counts as a gap in {listed(names)}, but may be a word there, as for North America. "
            "If so, spell it 'NA, or in Parquet make its column categorical, and fit again."
        )
        if in_place:
            raise click.ClickException(f"{doubt} If it is a gap, give -o FILE in place of --in-place.")
        notify(f"Warning: {doubt}")
    if not n_draws:
        rows = copies[0]
    elif extension_of(output) == ".npy":
        rows = np.stack(copies)
    else:
        rows = _stacked(copies)
    write_rows(output, _with_dates(rows, file.dates) if extension_of(output) == ".xlsx" else rows, as_json)
    _tell_of_gaps_filled(model, table)
    _tell_of_gaps_left(copies[0])


def _choose_output(output: Path | None, data_path: Path, in_place: bool) -> Path:
    if not in_place:
        if output is None:
            raise click.UsageError("Give -o FILE, or --in-place to replace DATA.")
        if is_same_file(output, data_path):
            raise click.ClickException(f"Cannot write {output}: it is the input. Pass --in-place to replace it.")
        return output
    if output and not is_same_file(output, data_path):
        raise click.UsageError("Give -o or --in-place, not both.")
    if data_path.suffix.lower() == ".xlsx":
        raise click.ClickException(f"Replacing {data_path} would lose its formats and other sheets. Give -o FILE.")
    return data_path


def _with_trained_integers(table: Any, encoding: Any) -> Any:
    """A short file has too few cells to show that a column holds whole numbers, but the model knows."""
    if not hasattr(table, "columns") or encoding.labels is None:
        return table
    is_integer = np.array(["int" in name.lower() for name in encoding.dtype_names])[encoding.dtype_of]
    gaussians = encoding.modelled[encoding.gaussians]
    names = table.columns[list(match_names(encoding.names(gaussians[is_integer[gaussians]]), table.columns).values())]
    floats = (table[name].dropna() for name in names if table[name].dtype.kind == "f")
    return table.astype({known.name: "Int64" for known in floats if is_whole(known) and (known.abs() < 1e15).all()})


def _columns_of_doubtful_na(file: TableFile, table: Any, filled: Any) -> list[Any]:
    """The text columns that lose an NA, although the file suggests that it is no gap."""
    if not hasattr(table, "columns") or not (names := _text_columns(table)):
        return []
    with warnings.catch_warnings(action="ignore"):  # The first reading has given them.
        raw = file.table(keep_empty_rows=True, keep_na=True)
    other_marks = set(GAP_WORDS) - {NA}
    has_other_gaps = raw.isna().any(axis=None) or raw[names].isin(other_marks).any(axis=None)

    def is_doubtful(name: Any) -> bool:
        if not (raw[name].isin([NA]).to_numpy() & ~filled[name].isin([NA]).to_numpy()).any():
            return False
        are_codes = all(_CODE.fullmatch(str(word)) for word in raw[name].unique())
        return has_other_gaps or are_codes or table[name].dtype == "category"

    return list(filter(is_doubtful, names))


def _text_columns(table: Any) -> list[Any]:
    return [name for name, cells in table.items() if pd.api.types.infer_dtype(cells) in ("string", "categorical")]


def _tell_of_gaps_filled(model: Any, table: Any) -> None:
    with warnings.catch_warnings(action="ignore"):  # Filling has given them.
        n_gaps = model.encoding_.count_gaps(model.encoding_.encode(get_backend("cpu", model.n_threads), table))
    notify(f"Filled {n_gaps:,} cell{'s' * (n_gaps != 1)}.")


def _tell_of_gaps_left(filled: Any) -> None:
    if hasattr(filled, "columns") and (names := filled.columns[filled.isna().any()].tolist()):
        notify(f"Left the gaps in {listed(names)}, which the model does not use.")


def _respelled(filled: Any, spelled: Any) -> Any:
    """The known cells as the file wrote them, such as 1.50 or TRUE, and the filled ones in the same way."""
    columns = {}
    for (name, texts), (_, values) in zip(spelled.items(), pd.DataFrame(filled).items(), strict=True):
        if texts.dtype.kind != "O":
            columns[name] = values.to_numpy()
            continue
        is_gap, cells = texts.isna().to_numpy(), texts.to_numpy(object, copy=True)
        spellings = dict(zip(values[~is_gap], cells[~is_gap], strict=True))
        cells[is_gap] = [
            spellings.get(value, plain_number(value) if isinstance(value, float) else value) for value in values[is_gap]
        ]
        columns[name] = cells
    return pd.DataFrame(columns, spelled.index)


def _with_dates(rows: Any, dates: dict[str, Any]) -> Any:
    """A model gets a sheet's date cells as text."""
    if not dates or not hasattr(rows, "columns"):
        return rows
    rows = rows.rename(index=dates)
    for name in _text_columns(rows):
        if rows[name].isin(dates).any():
            rows[name] = pd.Series([dates.get(cell, cell) for cell in rows[name]], rows.index, object)
    return rows


def _stacked(copies: list[Any]) -> Any:
    """One copy below another, after columns that number the draw and name the row."""
    frames = [pd.DataFrame(copy) for copy in copies]
    names = ["draw", *(name or "row" for name in frames[0].index.names)]
    while not set(names).isdisjoint(frames[0].columns) or len(set(names)) < len(names):
        names = [f"{name}{'_' * place}" for place, name in enumerate(names, 1)]
    stacked = pd.concat(frames, keys=range(1, len(frames) + 1), names=names).reset_index()
    return stacked.drop(columns=names[1]) if isinstance(frames[0].index, pd.RangeIndex) else stacked

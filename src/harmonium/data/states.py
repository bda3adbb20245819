"""Cells to unit states and back, by a schema. Columns are counted among the modelled ones."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from harmonium.data.cells import NA
from harmonium.data.columns import Cells, Words, as_index, category_meaning, meaning, plain_number
from harmonium.data.schema import SPINS, Schema, listed
from harmonium.data.table import ROUNDING, check_finite, first_place, out_of_range
from harmonium.errors import UnseenValueWarning
from harmonium.model.matrices import cached_runs

_MOST_DENSE_STATES = 2**22
_FEWEST_UNITS_PER_ENTRY = 4  # From here on, CSR takes at most half the memory.
_FLOAT32_ERROR = 1e-7


def column_states(schema: Schema, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Per cell, its category's number or else its unit's state; and whether the model cannot see it."""
    states, gaps, is_unseen = known_states(schema, cells)
    if is_unseen.any():
        _report_unseen(schema, cells, is_unseen)
    return states, gaps


def known_states(schema: Schema, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`column_states`, and which of its gaps are values that the schema does not know."""
    cells = with_known_na(schema, cells)
    numbers, gaps = cells.numbers, cells.gaps()
    states, gaussians, plains = np.empty(numbers.shape, np.float32), as_index(schema.gaussians), as_index(schema.plains)
    with np.errstate(over="ignore"):
        for rows in cached_runs(numbers):
            states[rows, gaussians] = standardised(schema, numbers[rows, gaussians])
        states[:, plains] = plain = numbers[:, plains] / np.float32(schema.pixel_scale)
        if schema.ranges is not None:
            lows, highs = schema.ranges
            states[:, plains] = (plain - lows) / (highs - lows)  # Not clipped: a network extrapolates.
    is_unseen = np.zeros(numbers.shape, bool)
    is_unseen[:, plains] = (plain < -ROUNDING) | (plain > 1 + ROUNDING)
    for column, text in cells.words.items():
        is_unseen[:, column] |= text.codes >= 0
    for categories, columns in schema.groups:
        codes = number_codes(numbers[:, columns], categories)
        ranks = {category_meaning(value): rank for rank, value in enumerate(categories.tolist())}
        for place, column in enumerate(columns.tolist() if cells.words else ()):
            if words := cells.words.get(column):
                found = np.array([ranks.get(name, -1) for name in words.names])[words.codes]
                codes[:, place] = np.where(words.codes < 0, codes[:, place], found)
        states[:, columns], is_unseen[:, columns] = codes, codes < 0
    # Most tables have none of the following, and are spared these passes.
    if is_unseen.any():
        check_finite(cells)
        is_unseen &= ~gaps
        gaps |= is_unseen
    if gaps.any():
        states[gaps] = 0
    if (is_huge := np.isinf(states)).any():
        check_finite(cells)
        row, column = first_place(is_huge)
        raise ValueError(
            f"The data hold {numbers[row, column]:g} at {cells.place(row, column)}, far beyond the range of the "
            "training data. Correct the cell."
        )
    return states, gaps, is_unseen


def with_known_na(schema: Schema, cells: Cells) -> Cells:
    """NA is a word wherever the model has that category, whatever the type of a later table's column."""

    def has_category(column: int) -> bool:
        categories = schema.categories[schema.modelled[column]]
        return categories is not None and NA in categories.tolist()

    return cells.with_na_as_word(has_category)


def standardised(schema: Schema, numbers: np.ndarray) -> np.ndarray:
    """The states of the Gaussian columns, in float64."""
    states = numbers.astype(np.float64)  # NumPy is slow to subtract across types.
    states -= schema.means
    states /= schema.deviations
    return states


def overshoots(states: np.ndarray) -> np.ndarray:
    """Positive where a stretched column's state lies well outside its range. Some new rows always pass it a little."""
    return np.asarray(np.abs(states - 0.5) - 0.75)


def check_numeric(schema: Schema, cells: Cells) -> None:
    for column in cells.words:
        categories = schema.categories[schema.modelled[column]]
        if categories is None or categories.dtype.kind in "if":
            raise ValueError(
                f"A numeric column holds the text {cells.first_word(column)}. {_allowed_numbers(schema, column)}"
                "Correct the cell, or leave it empty if the value is unknown."
            )


def _allowed_numbers(schema: Schema, column: int) -> str:
    position = schema.modelled[column]
    if (categories := schema.categories[position]) is not None:
        return f"The model knows {listed(categories.tolist())}. "
    if column not in schema.plains or schema.is_grey[position]:
        return ""
    is_flag = schema.dtype_names[schema.dtype_of[position]].startswith("bool")
    return f"The model knows {'False, True' if is_flag else '0, 1'}. "


def number_codes(numbers: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Each number's index among the categories, or -1."""
    values = np.array([m if isinstance(m, float) else np.nan for m in map(meaning, categories.tolist())])
    order = np.argsort(values)[: max(np.count_nonzero(~np.isnan(values)), 1)].astype(np.int32)
    values = values[order]
    nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, numbers)
    # 0.1 is the same category in float32 and in float64.
    slack = np.abs(values) * _FLOAT32_ERROR * (values != np.rint(values))
    is_found = (numbers >= (values - slack)[nearest]) & (numbers <= (values + slack)[nearest])
    return np.where(is_found, order[nearest], -1)


def unit_matrix(schema: Schema, states: np.ndarray, gaps: np.ndarray) -> Any:
    """Spread the categorical columns of `column_states` over their units."""
    if not schema.is_one_hot.any():
        return states
    n_rows, n_columns = states.shape
    index_type = sparse.get_index_dtype(maxval=max(states.size, schema.n_units))
    units = np.where(schema.is_one_hot, states, 0).astype(index_type)
    units += schema.starts.astype(index_type)
    entries = np.where(schema.is_one_hot, ~gaps, states)
    row_starts = np.arange(n_rows + 1, dtype=index_type) * n_columns
    matrix = sparse.csr_array((entries.reshape(-1), units.reshape(-1), row_starts), (n_rows, schema.n_units))
    if n_rows * schema.n_units <= _MOST_DENSE_STATES or schema.n_units < _FEWEST_UNITS_PER_ENTRY * n_columns:
        return matrix.toarray()
    matrix.eliminate_zeros()
    return matrix


def likeliest_codes(schema: Schema, values: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """The most probable category of columns that each have `width` categories."""
    is_one_hot, starts = schema.is_one_hot[columns], schema.starts[columns]
    codes = (values[:, starts] > 0.5).astype(np.int32)
    if is_one_hot.all() and len(columns) * width == schema.n_units:
        codes[:] = values.reshape(len(values), -1, width).argmax(axis=2)
    elif is_one_hot.any():
        codes[:, is_one_hot] = values[:, starts[is_one_hot, None] + np.arange(width)].argmax(axis=2)
    return codes


def user_cells(schema: Schema, values: np.ndarray, pixel_scale: int, *, as_means: bool) -> tuple[Cells, np.ndarray]:
    """The cells that unit values stand for, and per column whether they are amounts and not labels.

    With `as_means`, columns of 0/1 and spins give their means and not their likelier value.
    """
    is_amount = np.zeros(len(schema.modelled), bool)
    is_amount[schema.gaussians] = True
    is_amount[schema.plains] = as_means | schema.is_grey[schema.modelled[schema.plains]]
    if schema.is_plain:
        numbers = values if is_amount.all() else np.where(is_amount, values, values > 0.5)
        return Cells(numbers if pixel_scale == 1 else numbers * np.float32(pixel_scale)), is_amount
    cells = Cells(values[:, schema.starts] * schema.scale[schema.starts] + schema.shift[schema.starts])
    bits = schema.plains[~is_amount[schema.plains]]
    cells.numbers[:, bits] = cells.numbers[:, bits] > 0.5
    cells.numbers[:, schema.plains] *= pixel_scale
    if schema.ranges is not None:
        lows, highs = schema.ranges
        cells.numbers[:, schema.plains] = lows + (highs - lows) * cells.numbers[:, schema.plains]
    for categories, columns in schema.groups:
        codes, names = likeliest_codes(schema, values, columns, len(categories)), categories.tolist()
        is_word = np.array([isinstance(name, str) for name in names])
        cells.numbers[:, columns] = np.where(is_word, np.nan, categories.astype(object)).astype(np.float64)[codes]
        for column, word_codes in zip(columns.tolist(), codes.T, strict=True) if is_word.any() else ():
            cells.words[column] = Words(np.where(is_word[word_codes], word_codes, -1), names)
        if as_means and tuple(names) in (SPINS, (0, 1)):
            spins = columns[schema.families[columns] == "spin"]
            cells.numbers[:, spins] = names[0] + (names[1] - names[0]) * values[:, schema.starts[spins]]
            is_amount[spins] = True
    return cells, is_amount


def unseen_category(cells: Cells, value: Any, row: int, column: int, categories: np.ndarray | None) -> str:
    shown = value[:40] if isinstance(value, str) else plain_number(value)
    known = listed([0, 1] if categories is None else categories.tolist())
    return f"The data hold {shown!r} at {cells.place(row, column)}, an unseen category: the model knows {known}."


def _report_unseen(schema: Schema, cells: Cells, is_unseen: np.ndarray) -> None:
    is_mistake = is_unseen & ~schema.is_guess[schema.modelled]
    row, column = first_place(is_mistake if is_mistake.any() else is_unseen)
    categories = schema.categories[schema.modelled[column]]
    cause = unseen_category(cells, cells.column(column)[row], row, column, categories)
    if not is_mistake.any():
        warnings.warn(
            f"{cause} Such cells, {is_unseen.sum():,} here, count as missing. If the column is a measurement, "
            f"fit with visible={{{cells.name(column)}: 'gaussian'}}.",
            UnseenValueWarning,
            stacklevel=2,
        )
    elif categories is None:
        raise out_of_range(cells, schema.pixel_scale, schema.plains[~schema.is_guess[schema.modelled[schema.plains]]])
    else:
        raise ValueError(f"{cause} Correct the cell, leave it empty, or fit on data that include this value.")

"""Choose units for a table's columns, from the user's wishes and from the values."""

import re
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from harmonium.data.cells import DATE, NA
from harmonium.data.columns import EXACT_IN_FLOAT64, Cells, as_index, category_meaning, is_whole, meaning
from harmonium.data.containers.base import Table
from harmonium.data.names import match_names
from harmonium.data.schema import (
    BINARY,
    CATEGORICAL,
    GAUSSIAN,
    IGNORED,
    KINDS,
    SPIN,
    SPINS,
    check_some_modelled,
    listed,
)
from harmonium.data.table import ROUNDING
from harmonium.model.matrices import cached_runs

AUTO = len(KINDS)
MOST_WHOLE_CATEGORIES = 10
_FIRST_ROWS = 64  # Enough to show that most measurements have more values than that.
_ROWS_PER_CATEGORY = 5  # With fewer, a first batch has probably missed some.
_FAINT_SPAN = 1 / 3
_FEWEST_ROWS_TO_STRETCH = 10
_NUMBERS_SHARE = 0.8  # Above it, words among numbers may be mistakes.
_MOST_RARE_WORDS = 20
# Spreadsheets' errors, and other programs' marks for a gap.
_NO_ANSWER = re.compile(r"#[A-Z/0]+[!?]|[-–—._*]+|(?i:n[./]?a\.?|nan|null)")
_RANGE = re.compile(r"(?i)([<>≤≥]=?|over|under|more than|less than) ?\d+|\d+ ?(\+|(-|–|to) ?\d+|(or|and) \w+)")
_FORMATTED_NUMBER = re.compile(r"[-+−]?[$€£¥] ?-?\d[\d.,' ]*|[-+−]?\d([\d.,' ]*[$€£¥%]|\d?\d?([.,' ]\d{3})+([.,]\d+)?)")
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(uu|gu)?id$|^id[^a-z]|^identifier$)|[a-z]I[dD]$")
_ROW_NUMBER_NAME = re.compile(
    r"|#|unnamed: ?\d+|index|idx|(?-i:[Nn]o)\.?|nr\.?|row[ _.]?(names?)?"
    r"|(row|case|record|serial|subject|participant|respondent)([ _.]?(no\.?|nr\.?|number))?",
    re.IGNORECASE,
)
_CODE_NAME = re.compile(r"((?i:[^a-z](no|key)|^key|nr|number|code)|[a-z](No|Key))\.?$")
_FEWEST_CODES = 30  # Among so many rows a count, such as a number of visits, all but surely repeats.

Categories = dict[int, tuple[Any, ...]]


def wished_kinds(visible: Any, n_columns: int, labels: list[Any] | None = None) -> np.ndarray:
    """Per column, an index into KINDS, or AUTO."""
    if isinstance(visible, Mapping):
        kinds = np.full(n_columns, AUTO, np.uint8)
        kinds[positions_of(list(visible), n_columns, labels, "visible")] = [*map(_kind, visible.values())]
        return kinds
    if np.ndim(visible) == 0:
        return np.full(n_columns, _kind(visible), np.uint8)
    if len(visible) != n_columns:
        raise ValueError(f"visible has {len(visible)} entries for {n_columns} columns. Give one each, or a dict.")
    return np.array([*map(_kind, visible)], np.uint8)


def positions_of(names: list[Any], n_columns: int, labels: list[Any] | None, argument: str) -> list[int]:
    """Where the named columns are. Without labels, a column's name is its position."""
    columns = labels or range(n_columns)
    positions = match_names(names, columns)
    if unknown := [name for name in names if name not in positions]:
        raise ValueError(f"{argument} names {listed(unknown)}, but the columns are {listed(columns)}.")
    return [positions[name] for name in names]


def modelled_cells(table: Table, kinds: np.ndarray) -> tuple[np.ndarray, Cells]:
    """Mark the undecided columns that are no variables as ignored. Return the others' positions and cells."""
    _ignore_identifiers(table, kinds)
    columns = np.flatnonzero(kinds != IGNORED)
    cells = table.cells(columns) if len(columns) else Cells(np.empty((0, 0)))
    cells = cells.with_na_as_word(lambda column: NA in cells.declared.get(column, ()))
    undecided = [j for j in sorted({*cells.words, *cells.declared}) if kinds[columns[j]] == AUTO]
    for column in undecided:
        _check_words(cells, column)
    texts = [j for j in undecided if _is_free_text(cells, j) or _holds_dates(cells, j)]
    kinds[columns[texts]] = IGNORED
    check_some_modelled(kinds, table.labels)
    return np.flatnonzero(kinds != IGNORED), cells.without(texts)


def choose_units(cells: Cells, wished: np.ndarray, pixel_scale: int) -> tuple[np.ndarray, Categories]:
    """Each column's kind and categories, for a dense table that is not binary as a whole."""
    kinds, numbers = wished.copy(), cells.numbers
    has_labels = np.isin(np.arange(len(kinds)), [*cells.words, *cells.declared])
    is_open = ~has_labels & (kinds != GAUSSIAN) & (kinds != CATEGORICAL)
    shades = numbers[:, as_index(np.flatnonzero(kinds == BINARY))]
    is_open[kinds == BINARY] &= ((shades < -ROUNDING) | (shades > pixel_scale + ROUNDING)).any(axis=0)

    # A column that happens to be constant takes the two values that the rest of the table has.
    categories: Categories = {}
    is_spin = (kinds == SPIN) | (is_open.all() and numbers.shape[1] > 1)
    for pair, asked in (SPINS, is_spin), ((0, 1), kinds == SPIN):
        columns = np.flatnonzero(is_open & asked)
        parts = (numbers[rows, as_index(columns)] for rows in cached_runs(numbers))
        if len(columns) and all(((part == pair[0]) | (part == pair[1]) | np.isnan(part)).all() for part in parts):
            categories |= dict.fromkeys(columns.tolist(), pair)
            kinds[columns[kinds[columns] == AUTO]], is_open[columns] = BINARY, False

    steps = np.diff(np.sort(numbers[:_FIRST_ROWS], axis=0), axis=0)
    kinds[is_open & (kinds == AUTO) & ((steps > 0).sum(axis=0) >= MOST_WHOLE_CATEGORIES)] = GAUSSIAN
    for column in np.flatnonzero(has_labels | (kinds == CATEGORICAL) | (is_open & (kinds != GAUSSIAN))).tolist():
        kinds[column], values = _column_units(cells, column, int(kinds[column]))
        if values:
            categories[column] = values
    return kinds, categories


def hedge_first_batch(cells: Cells, wished: np.ndarray, kinds: np.ndarray, categories: Categories) -> None:
    """Make numbers Gaussian where they are too few to show all categories, as later values would count as gaps."""
    for column in np.flatnonzero(wished == AUTO).tolist():
        values = categories.get(column, ())
        if column in cells.words or column in cells.declared or values in (SPINS, (0, 1)):
            continue
        n_known = len(cells.known(column))
        is_unproven = n_known < _ROWS_PER_CATEGORY * len(values)
        if is_unproven and len(values) > 2:
            kinds[column] = GAUSSIAN
            del categories[column]
        elif is_unproven or (not n_known and len(cells.numbers) < 2 * _ROWS_PER_CATEGORY):
            raise ValueError(
                f"The first call of partial_fit chooses the units, but column {cells.name(column)} has too few "
                f"values for that ({n_known}). Start with a larger batch, such as 100 rows; later ones may be any size."
            )


def check_exact_codes(cells: Cells, categories: Categories, dtype_names: np.ndarray) -> None:
    """Cells are floats, which would merge long whole numbers, and give back ones that the column never held."""
    lists = set(categories.values())  # Wide tables share a few.
    long = {values for values in lists if any(isinstance(x, float) and abs(x) >= EXACT_IN_FLOAT64 for x in values)}
    for column, values in categories.items():
        if values in long and not dtype_names[column].lower().startswith(("float", "double")):
            raise ValueError(
                f"Column {cells.name(column)} has categories of 16 digits or more, which would lose their last ones. "
                "Convert it to text, as with astype(str), or make it 'ignored' with `visible`."
            )


def declared_orders(table: Table, columns: np.ndarray, cells: Cells, categories: Categories) -> dict[int, list[int]]:
    """`Schema.orders`, from the cells and categories of these columns. The units themselves stay sorted."""
    orders = {}
    for column in categories.keys() & set(np.flatnonzero(np.isin(columns, table.ordered_columns())).tolist()):
        declared = dict.fromkeys(cells.declared[column])
        ranks = {value: rank for rank, value in enumerate(declared)}
        found = [ranks.get(category_meaning(value), len(ranks)) for value in categories[column]]
        orders[int(columns[column])] = np.argsort(found).tolist()
    return orders


def has_grey(numbers: np.ndarray, pixel_scale: int) -> np.ndarray:
    return np.logical_or.reduce((numbers > 0) & (numbers < pixel_scale))


def faint_ranges(shades: np.ndarray, least_share: float) -> np.ndarray | None:
    """Each column's ends: 0 and 1, unless it varies too little for a network to learn from.

    None unless more than `least_share` of the columns that vary are so faint.

    The rim of an image varies little too, but it is mostly zero, and the other pixels vary much.
    """
    if len(shades) < _FEWEST_ROWS_TO_STRETCH:
        return None
    lows, highs = (
        np.fmin.reduce(shades).astype(np.float64).clip(0),
        np.fmax.reduce(shades).astype(np.float64).clip(max=1),
    )
    spans = highs - lows
    varies = spans > ROUNDING * highs
    is_faint = varies & (spans < _FAINT_SPAN)
    if np.count_nonzero(is_faint) < np.count_nonzero(varies) / 2:
        is_faint[is_faint] = np.count_nonzero(shades[:, is_faint] > 0, axis=0) > len(shades) / 2
    if np.count_nonzero(is_faint) <= least_share * np.count_nonzero(varies):
        return None
    return np.where(is_faint, [lows, highs], [[0], [1]])


def stated_units(n_units: int, visible: Any, categories: Any) -> tuple[np.ndarray, Categories]:
    """The kinds and categories of a model that is built from its parameters."""
    is_per_column = np.iterable(categories) and not all(np.isscalar(entry) for entry in categories)
    shared = None if is_per_column else _stated_categories(categories)
    if is_per_column or np.ndim(visible):
        n_columns = len(categories if is_per_column else visible)
    else:
        n_columns = max(n_units // len(shared), 1) if shared and visible in ("auto", "categorical") else n_units
    kinds = wished_kinds(visible, n_columns)
    if is_per_column:
        lists = {column: values for column, values in enumerate(map(_stated_categories, categories)) if values}
    else:
        takers = (kinds == CATEGORICAL) if (kinds == CATEGORICAL).any() else np.isin(kinds, (BINARY, SPIN, AUTO))
        lists = dict.fromkeys(np.flatnonzero(takers).tolist(), shared) if shared else {}
    kinds[[column for column in lists if kinds[column] == AUTO]] = CATEGORICAL
    kinds[kinds == AUTO] = BINARY
    lists = dict.fromkeys(np.flatnonzero(kinds == SPIN).tolist(), SPINS) | lists
    for column in {*lists, *np.flatnonzero(kinds == CATEGORICAL).tolist()}:
        kind, count = kinds[column], len(lists.get(column, ()))
        if not (count > 0 if kind == CATEGORICAL else count == 2 and kind in (BINARY, SPIN)):
            raise ValueError(
                f"Column {column} is {KINDS[kind]}, but has {count} categories. Give `categories` for the "
                "categorical columns: one list per column, or one list or count for all."
            )
    return kinds, lists


def _ignore_identifiers(table: Table, kinds: np.ndarray) -> None:
    """Among the undecided columns, mark dates, and whole numbers whose name and values both say identifier."""
    dates = np.array(table.date_columns(), int)
    kinds[dates[kinds[dates] == AUTO]] = IGNORED
    for position, label in enumerate(table.labels or ()):
        if kinds[position] != AUTO or not isinstance(label, str):
            continue
        name = label.strip()
        is_id = bool(_ID_NAME.search(name))
        is_telling = is_id or _ROW_NUMBER_NAME.fullmatch(name)
        if is_telling or _CODE_NAME.search(name):
            cells = table.cells(np.array([position]))
            known = cells.known(0)
            n_distinct = len(set(known.tolist()))
            is_code = bool(cells.words) or is_whole(known)
            is_long = bool((np.abs(cells.numbers, dtype=np.float64) > EXACT_IN_FLOAT64).any())
            all_differ = n_distinct == len(known) >= (3 if is_telling else _FEWEST_CODES)
            if is_code and (all_differ or (is_id and (is_long or n_distinct > MOST_WHOLE_CATEGORIES))):
                kinds[position] = IGNORED


def _is_free_text(cells: Cells, column: int) -> bool:
    """Whether a column of words or codes repeats itself too little to be made of categories."""
    known = cells.known(column)
    n_distinct, n_known = len(set(known.tolist())), len(known)
    return n_distinct == n_known > MOST_WHOLE_CATEGORIES or n_distinct > max(_MOST_RARE_WORDS, n_known / 2)


def _holds_dates(cells: Cells, column: int) -> bool:
    """As categories, dates would make an error of every later one."""
    if column in cells.declared or len(_numbers_in(cells, column)):
        return False
    return all(re.match(DATE, name) for name in cells.words[column].names)


def _stated_categories(stated: Any) -> tuple[Any, ...] | None:
    if stated is None:
        return None
    values = tuple(range(stated) if isinstance(stated, Integral) else stated)
    if len({*map(meaning, values)} - {None}) < len(values):
        raise ValueError(f"categories must differ from each other and from the marks of gaps, but got {stated!r}.")
    return values


def _kind(name: Any) -> int:
    if not isinstance(name, str) or name not in (*KINDS, "auto"):
        raise ValueError(f"visible must be 'auto' or one of {listed(KINDS)}, or one per column, but got {name!r}.")
    return (*KINDS, "auto").index(name)


def _column_units(cells: Cells, column: int, kind: int) -> tuple[int, tuple[Any, ...]]:
    numbers, words = np.unique(_numbers_in(cells, column)), cells.words[column].names if column in cells.words else []
    if words and kind == GAUSSIAN:
        raise _text_among_numbers(cells, column, [])
    if not words and not len(numbers):
        return IGNORED, ()
    if kind == GAUSSIAN:
        return GAUSSIAN, ()
    if kind == AUTO and not words and column not in cells.declared:
        if np.isin(numbers, (0, 1)).all():
            return BINARY, ()
        # A constant has no scale, so a Gaussian unit would add noise of an arbitrary size to it.
        if len(numbers) > MOST_WHOLE_CATEGORIES or (len(numbers) > 2 and not is_whole(numbers)):
            return GAUSSIAN, ()
    found = {category_meaning(value): value for value in (*numbers.tolist(), *words, *cells.declared.get(column, ()))}
    values = tuple(found[key] for key in sorted(set(found) - {None}, key=lambda key: (isinstance(key, str), key)))
    if kind in (AUTO, CATEGORICAL) or (words and len(values) == 1):
        return BINARY if kind == AUTO and len(values) == 2 else CATEGORICAL, values
    if len(values) == 2:
        return kind, values
    if kind == BINARY and not words:
        return BINARY, ()  # Encoding reports the value that is out of range.
    if set(values) < set(SPINS):
        return SPIN, SPINS
    raise ValueError(
        f"{KINDS[kind].capitalize()} units take two values, but column {cells.name(column)} holds {listed(values)}. "
        "Correct its cells, or make it 'categorical' or 'gaussian' with `visible`."
    )


def _numbers_in(cells: Cells, column: int) -> np.ndarray:
    values = cells.numbers[:, column]
    return values[~np.isnan(values)]


def _check_words(cells: Cells, column: int) -> None:
    """Refuse words that are mistakes among numbers, and warn of amounts that pass for words."""
    if column in cells.declared:
        return
    (codes, names), numbers = cells.words[column], _numbers_in(cells, column)
    counts, n_values = np.bincount(codes[codes >= 0]), len(np.unique(numbers))
    if len(numbers) >= _NUMBERS_SHARE * (len(numbers) + counts.sum()):
        is_measured = n_values > MOST_WHOLE_CATEGORIES or not is_whole(numbers)
        # Beside a few whole numbers, a range such as "5+" is an answer, and so is a word that recurs.
        strays = [
            code
            for code, name in enumerate(names)
            if is_measured or _NO_ANSWER.fullmatch(name) or (counts[code] == 1 and not _RANGE.fullmatch(name))
        ]
        if strays:
            raise _text_among_numbers(cells, column, strays)
    elif n_values > 1 and all(map(_NO_ANSWER.fullmatch, names)):
        raise _text_among_numbers(cells, column, [])
    elif n_values + len(names) > MOST_WHOLE_CATEGORIES and all(map(_FORMATTED_NUMBER.fullmatch, names)):
        warnings.warn(
            f"Cells such as {cells.first_word(column)} count as text. To model them as amounts, "
            "remove their symbols and thousands separators.",
            stacklevel=2,
        )


def _text_among_numbers(cells: Cells, column: int, strays: list[int]) -> ValueError:
    return ValueError(
        f"A numeric column holds the text {cells.first_word(column, strays)}. Correct the cell, leave it empty if "
        f"the value is unknown, or pass visible={{{cells.name(column)}: 'categorical'}}."
    )

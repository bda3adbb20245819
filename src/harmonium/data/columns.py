"""A table's cells as numbers, words and gaps, and the way back into a column's own type."""

import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harmonium.data.cells import GAP_WORDS, LONG_CODE, NA, PADDED_CODE, is_number, shows_decimal_mark, tidy

Meaning = float | str | None
EXACT_IN_FLOAT64 = 2**53
_EXACT_IN_FLOAT32 = 2**24
_row_name: ContextVar[Callable[[int], str]] = ContextVar("row_name", default="row {}".format)


@contextmanager
def rows_named(name: Callable[[int], str]) -> Iterator[None]:
    """For a part of a larger table, so that messages point into that."""
    token = _row_name.set(name)
    try:
        yield
    finally:
        _row_name.reset(token)


class Words(NamedTuple):
    codes: np.ndarray  # Per row, an index into `names`, or -1 where the cell is a number or a gap.
    names: list[str]


@dataclass
class Cells:
    """Some columns of a table. A cell that is NaN in `numbers` and is not among the words is a gap."""

    numbers: Any  # As a back end takes it: C-ordered float32, float64 or uint8, or canonical CSR.
    words: dict[int, Words] = field(default_factory=dict)
    names: Any = None  # Per column, its label or its position in the user's table.
    # The categories of columns that say what they are: by their type, or by codes such as "007".
    declared: dict[int, list[Meaning]] = field(default_factory=dict)
    # Per column that has any, which of the gaps are spelled NA. Only a model can tell whether they are words.
    is_na: dict[int, np.ndarray] = field(default_factory=dict)

    def name(self, column: int) -> str:
        name = column if self.names is None else self.names[column]
        return repr(name.item() if isinstance(name, np.generic) else name)

    def place(self, row: int, column: int) -> str:
        return f"{_row_name.get()(row)}, column {self.name(column)} (counting from 0)"

    def column(self, column: int) -> np.ndarray:
        """Numbers, or objects if the column has words."""
        values = self.numbers[:, column]
        if column not in self.words:
            return values
        codes, names = self.words[column]
        return np.where(codes >= 0, np.array(names, object)[codes], values)

    def known(self, column: int) -> np.ndarray:
        values = self.column(column)
        return values[values == values]  # Unlike isnan, this takes objects.

    def gaps(self) -> np.ndarray:
        gaps = np.isnan(self.numbers)
        for column, words in self.words.items():
            gaps[:, column] &= words.codes < 0
        return gaps

    def without(self, dropped: list[int]) -> Cells:
        if not dropped:
            return self
        kept = np.delete(np.arange(self.numbers.shape[1]), dropped)
        places = {old: new for new, old in enumerate(kept.tolist())}

        def moved[T](by_column: dict[int, T]) -> dict[int, T]:
            return {places[old]: value for old, value in by_column.items() if old in places}

        numbers = self.numbers.take(kept, axis=1)
        return Cells(numbers, moved(self.words), self.names[kept], moved(self.declared), moved(self.is_na))

    def with_na_as_word(self, has_category: Callable[[int], bool]) -> Cells:
        """Cells spelled NA become words in the columns that have such a category."""
        words, is_na = dict(self.words), dict(self.is_na)
        for column in filter(has_category, self.is_na):
            codes, names = words.get(column) or (-1, [])
            words[column] = Words(np.where(is_na.pop(column), len(names), codes), [*names, NA])
        return replace(self, words=words, is_na=is_na)

    def first_word(self, column: int, among: Sequence[int] = ()) -> str:
        """The column's first word and its place. `among` limits the search to some indices into its names."""
        codes, names = self.words[column]
        row = int(np.argmax(np.isin(codes, among) if among else codes >= 0))
        return f"{names[codes[row]][:40]!r} at {self.place(row, column)}"

    def read(self, column: int, objects: Sequence[Any]) -> None:
        """Set a column from Python objects, of which each distinct one is looked at once."""
        try:
            codes_of = {cell: code for code, cell in enumerate(dict.fromkeys(objects))}
        except TypeError as error:
            row = next(row for row, cell in enumerate(objects) if cell.__hash__ is None or isinstance(cell, tuple))
            raise TypeError(
                f"Each cell of the argument must be a string or a number, but {self.place(row, column)} holds a "
                f"{type(objects[row]).__name__}. Convert the column or drop it."
            ) from error
        texts = {cell: cell.strip() for cell in codes_of if isinstance(cell, str) and is_number(cell.strip())}
        commas = [cell for cell in texts if "," in cell]
        if commas and not any(shows_decimal_mark(texts[cell], ",") for cell in commas):
            raise ValueError(
                f"The comma of {commas[0]!r} at {self.place(objects.index(commas[0]), column)} may be a decimal mark "
                "or a thousands separator. Convert the column to numbers."
            )
        if any(re.match(PADDED_CODE, text) for text in texts.values()):
            self.declared[column] = list(texts.values())
        codes = np.fromiter(map(codes_of.__getitem__, objects), np.int32, len(objects))
        meanings = [meaning(cell) for cell in codes_of]
        self.numbers[:, column] = np.array([m if isinstance(m, float) else np.nan for m in meanings])[codes]
        if na_codes := [code for cell, code in codes_of.items() if isinstance(cell, str) and cell.strip() == NA]:
            self.is_na[column] = np.isin(codes, na_codes)
        if names := sorted({m for m in meanings if isinstance(m, str)}):
            ranks: dict[Meaning, int] = {name: rank for rank, name in enumerate(names)}
            self.words[column] = Words(np.array([ranks.get(m, -1) for m in meanings], np.int32)[codes], names)


def meaning(cell: Any) -> Meaning:
    """A number, a word in its tidy spelling, or None for a gap."""
    if isinstance(cell, numbers.Real | Decimal | np.bool_):
        return None if cell != cell else float(cell)
    text = tidy(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))
    if cell is None or text in GAP_WORDS:
        return None
    is_amount = is_number(text) and not re.match(LONG_CODE, text)
    return float(text.replace(",", ".").replace("−", "-")) if is_amount else text


def category_meaning(value: Any) -> Meaning:
    return NA if isinstance(value, str) and value.strip() == NA else meaning(value)


def as_matrix(values: Any) -> Any:
    """Numbers in a form that back ends read in place. Nothing is copied if they have one, and no digit is lost."""
    dtype = values.dtype
    if dtype.kind == "b" and not sparse.issparse(values):
        values, dtype = values.view(np.uint8), np.dtype(np.uint8)
    elif dtype not in (np.float32, np.float64, np.uint8):
        is_small = dtype.itemsize <= 2 or (
            dtype.kind in "iu" and values.size and max(int(values.max()), -int(values.min())) <= _EXACT_IN_FLOAT32
        )
        dtype = np.float32 if is_small else np.float64
    return values.astype(dtype, copy=False) if sparse.issparse(values) else np.ascontiguousarray(values, dtype)


def cast(values: np.ndarray, dtype: np.dtype, is_amount: bool) -> np.ndarray:
    """Numbers in a numeric type. Amounts are rounded to fit it; labels that do not fit keep their own type."""
    if is_amount and dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # The largest 64-bit integers round up to floats that overflow.
        return np.rint(values, dtype=np.float64).clip(low, np.nextafter(high + 1.0, 0) // 1).astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        typed = values.astype(dtype, copy=False)
    return typed if is_amount or np.array_equal(typed, values) else values


def spelled(values: np.ndarray, existing: Iterable[Any], as_text: bool) -> np.ndarray:
    """Values as objects, each written the way that a column already writes it."""
    cells = sorted(dict.fromkeys(existing), key=lambda cell: -len(str(cell)))  # The shortest spelling wins.
    spellings = {meaning(cell): cell for cell in cells}
    texts = [cell for cell in cells if isinstance(cell, str) and meaning(cell) is not None]
    has_comma = any(shows_decimal_mark(text.strip(), ",") for text in texts)

    def spell(value: float | str) -> Any:
        if value in spellings or isinstance(value, str):
            return spellings.get(value, value)
        number = plain_number(value)
        return str(number).replace(".", "," if has_comma else ".") if as_text or texts else number

    objects = values.tolist()
    written = {value: spell(value) for value in set(objects)}
    return np.array([written[value] for value in objects], object)


def decimals(values: np.ndarray, precision: int, scale: int) -> np.ndarray:
    """Numbers rounded to `scale` places, and held within `precision` digits."""
    limit = Decimal((0, (9,) * precision, -scale))
    rounded = (Decimal(f"{round(value, scale):z.{max(scale, 0)}f}") for value in values.tolist())
    return as_objects(max(limit.copy_negate(), min(value, limit)) for value in rounded)


def plain_number(value: float) -> int | float:
    return int(value) if value % 1 == 0 and abs(value) < EXACT_IN_FLOAT64 else float(value)


def as_objects(values: Iterable[Any]) -> np.ndarray:
    """Flat even if the values are tuples, which `np.array` would spread over a second axis."""
    return np.fromiter(values, object)


def is_whole(values: np.ndarray) -> bool:
    return bool(np.all(values == np.rint(values)))


def as_index(columns: np.ndarray) -> np.ndarray | slice:
    """Rising positions. A run of them becomes a slice, which NumPy takes without a slow copy."""
    is_run = len(columns) and columns[-1] - columns[0] == len(columns) - 1
    return slice(columns[0], columns[-1] + 1) if is_run else columns

"""Turn a column of cells into numbers, booleans or text."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from harmonium.data.cells import (
    BOOLEANS,
    GAP_WORDS,
    LONG_CODE,
    MAYBE_THOUSANDS,
    NA,
    NUMBER,
    PADDED_CODE,
    PLAIN_WHOLE_NUMBER,
    escape,
    unescape,
)

_IDENTIFIER = f"{PADDED_CODE}|{LONG_CODE}"
_WHOLE = r"^-?[0-9]+$"
_FEWEST_TO_SHOW_WHOLE = 10  # Fewer measurements may be whole by chance.


class TextColumn(NamedTuple):
    """Each distinct cell is kept once, so that it is parsed once."""

    words: Any  # An Arrow array. Naming the type here would load PyArrow.
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array) -> Self:
        encoded = cells.dictionary_encode()
        return cls(pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy())

    def is_filled(self) -> np.ndarray:
        return np.asarray(pc.not_equal(self.words, ""))[self.codes]

    def with_na_escaped(self) -> TextColumn:
        return TextColumn(pc.replace_substring_regex(self.words, f"^{NA}$", escape(NA)), self.codes)

    def take(self, rows: np.ndarray | slice) -> TextColumn:
        return TextColumn(self.words, self.codes[rows])


def parse_column(column: TextColumn, decimal: str, keep_spelling: bool, place: Callable[[int], str]) -> Any:
    """The values, with NaN for gaps. `decimal` is the file's usual mark, and `place` describes a row for errors.

    With `keep_spelling`, numbers and booleans stay the text that they were, but for decimal commas.
    """
    if not keep_spelling and _all_match(column.words, PLAIN_WHOLE_NUMBER):
        # The commonest case, in few calls: wide tables pay for each.
        return _narrowed(np.asarray(column.words.cast(pa.float64()))[column.codes])
    words = pc.if_else(pc.is_in(column.words, pa.array(GAP_WORDS)), None, column.words)
    if _all_match(words, NUMBER) and not (_all_match(words, _WHOLE) and _any_match(words, _IDENTIFIER)):
        _check_thousands(TextColumn(words, column.codes), decimal, place)
        words = pc.replace_substring(pc.replace_substring(words, ",", "."), "−", "-")
        if not keep_spelling:
            return _narrowed(np.asarray(words.cast(pa.float64()))[column.codes])
    elif _all_match(words, f"(?i)^({'|'.join(BOOLEANS)})$") and not keep_spelling:
        flags = pd.array(pc.equal(pc.utf8_lower(words), "true").to_pylist(), "boolean")[column.codes]
        return flags if flags.isna().any() else flags.to_numpy(bool)
    elif _any_match(words, "^'"):
        words = pa.array([word and unescape(word) for word in words.to_pylist()])
        if not keep_spelling and _any_match(words, f"^{NA}$"):  # In plain text, a model would take it for a gap.
            return words.take(column.codes).to_pandas().astype("category")
    return words.take(column.codes).to_pandas()


def with_whole_type(values: Any) -> Any:
    """For a frame: whole numbers beside gaps as nullable integers, so that models fill and draw whole numbers too."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return values
    known = values[~np.isnan(values)]
    # Zeros and ones may be the ends of grey values.
    is_shown = len(known) >= _FEWEST_TO_SHOW_WHOLE and np.abs(known).max() > 1
    return pd.array(values, "Int64") if is_shown and _narrowed(known).dtype.kind == "i" else values


def _all_match(words: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(words, pattern), min_count=0).as_py()


def _any_match(words: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(words, pattern)).as_py())


def _check_thousands(column: TextColumn, decimal: str, place: Callable[[int], str]) -> None:
    """Refuse 1,234 or 1.234 unless the file or the column itself shows that mark to be the decimal one."""
    suspects = column.words.filter(pc.match_substring(column.words, "." if decimal == "," else ","))
    if len(suspects) and _all_match(suspects, MAYBE_THOUSANDS):
        row = int(np.argmax(column.codes == column.words.index(suspects[0]).as_py()))
        raise ValueError(
            f"{place(row)}: {suspects[0].as_py()!r} may have a decimal mark or a thousands separator. "
            f"Write it with {decimal!r} for decimals and nothing between thousands."
        )


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Store whole numbers as such, and compactly. Not as uint8, which estimators take as a sign of pixels."""
    largest = np.abs(values).max()
    if not largest < 1e15:
        return values
    whole = values.astype(np.int16 if largest < 2**15 else np.int64)
    return whole if np.array_equal(whole, values) else values

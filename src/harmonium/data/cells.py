"""The meaning of one cell of a text table."""

import re

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_BOOLEANS = {"false": 0.0, "true": 1.0}
_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_INFINITIES = {"inf", "infinity"}
# Spreadsheets run a cell that starts with one of these, and show it as text after an apostrophe.
_FORMULA_STARTS = ("=", "+", "-", "@")


def is_text(cell: str) -> bool:
    """Whether the cell is neither a value nor a gap where one belongs."""
    word = cell.lower().lstrip("+-")
    return not (_NUMBER.fullmatch(cell) or word in _BOOLEANS or word in _GAPS or word in _INFINITIES)


def shows_decimal_mark(cell: str, mark: str) -> bool:
    """Whether the cell is a number in which `mark` cannot be a thousands separator."""
    return mark in cell and bool(_NUMBER.fullmatch(cell)) and not _MAYBE_THOUSANDS.fullmatch(cell)


def parse_number(cell: str, decimal: str) -> float:
    """The value of a cell in a file whose usual decimal mark is `decimal`."""
    if cell.lower() in _BOOLEANS:
        return _BOOLEANS[cell.lower()]
    if cell.lower() in _GAPS:
        found = f"{cell!r} marks a missing value" if cell else "the cell is empty"
        raise ValueError(f"{found}. Fill it in or remove the row.")
    if is_text(cell) or not any(map(str.isdigit, cell)):
        raise ValueError(f"{cell[:40]!r} is not a finite number. Correct it, or remove its row or column.")
    if decimal not in cell and _MAYBE_THOUSANDS.fullmatch(cell):
        raise ValueError(
            f"{cell!r} may have a decimal mark or a thousands separator. "
            f"Write it with {decimal!r} for decimals and nothing between thousands."
        )
    return float(cell.replace(",", "."))


def escape_formula(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if escape_formula(cell[1:]) == cell else cell

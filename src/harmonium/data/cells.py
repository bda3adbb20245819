"""How a cell is spelled, in files and in tables in memory alike. The patterns suit both `re` and Arrow."""

import re
import unicodedata

# Letter case counts: "Na" is sodium and "Nan" a name. "None" is a common answer, not a gap.
GAP_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
NA = "NA"  # Also a common code, as for North America. So a column's type may declare it a category.
NUMBER = r"^[+−-]?(([0-9]+(\.[0-9]*|,[0-9]+)?|[.,][0-9]+)([eE][+-]?[0-9]+)?|[iI]nf|INF|[iI]nfinity)$"
PLAIN_WHOLE_NUMBER = r"^(0|-?[1-9][0-9]{0,14})$"
PADDED_CODE = r"^0[0-9]+$"
LONG_CODE = r"^-?[0-9]{16,}$"  # A float would lose its last digits.
MAYBE_THOUSANDS = r"^[+−-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# An ISO month or day, perhaps with a time. Dates are written so by str(), and pandas' periods too.
DATE = r"^[12][0-9]{3}(Q[1-4]|-(0[1-9]|1[0-2])(-[0-3][0-9]([T ][0-9]{2}:[0-9]{2}[0-9:.Z+ -]*(UTC)?)?)?)$"
BOOLEANS = ("false", "true")
# Spreadsheets run a cell that starts like this, and show it as text after an apostrophe.
_FORMULA = re.compile(r"\s*([=@]|[+-]+[^+-])")


def tidy(text: str) -> str:
    """One spelling for texts that look alike: single plain spaces between words, and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_number(cell: str) -> bool:
    return bool(re.match(NUMBER, cell))


def is_text(cell: str) -> bool:
    """Whether the cell is neither a value nor a gap where one belongs."""
    return not (cell in GAP_WORDS or is_number(cell) or cell.lower() in BOOLEANS)


def shows_decimal_mark(cell: str, mark: str) -> bool:
    """Whether the cell is a number in which `mark` cannot be a thousands separator."""
    return mark in cell and is_number(cell) and not re.match(MAYBE_THOUSANDS, cell)


def escape(text: str) -> str:
    """Put an apostrophe before text that would be taken for a formula or a gap."""
    bare = text.lstrip("'")
    is_misread = (bare and bare in GAP_WORDS) or (_FORMULA.match(bare) and not is_number(bare))
    return f"'{text}" if is_misread else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape(cell[1:]) == cell else cell

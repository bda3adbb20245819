"""What a piece of text in a table stands for."""

import re

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
GAP_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")


def text_meaning(text: str) -> float | str | None:
    text = text.strip()
    if text in GAP_WORDS:
        return None
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def is_ambiguous(text: str) -> bool:
    return bool(_MAYBE_THOUSANDS.fullmatch(text.strip()))


def shows_decimal_comma(text: str) -> bool:
    return "," in text and bool(_NUMBER.fullmatch(text.strip())) and not is_ambiguous(text)

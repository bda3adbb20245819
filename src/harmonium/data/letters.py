"""Tables of single letters that are, or may be, alignments."""

import os
from typing import Any

import numpy as np

from harmonium.data.alphabets import alphabet_of, guess_alphabet
from harmonium.data.cells import GAP_WORDS
from harmonium.data.containers.base import Table


def alignment_alphabet(X: Any, table: Table, is_categorical: Any) -> str | None:
    """A FASTA file is always an alignment. An array is one if it is said to be categorical and looks like one."""
    if isinstance(X, str | os.PathLike):
        return guess_alphabet(table.source)
    if not is_categorical or table.container != "array" or _is_numeric(table):
        return None
    letters, gaps = letters_of(table, np.arange(table.n_columns))
    return alphabet_of(np.where(gaps, "-", letters))


def letters_of(table: Table, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells as text, and where they are missing. An alignment's "-" is a state, and not missing."""
    if _is_numeric(table):
        raise ValueError("The model was fitted on sequences, but the table holds numbers. Give letters or FASTA.")
    letters = np.asarray(table.source).take(positions, axis=1).astype(str, copy=False)
    if letters.dtype == "U1":
        return letters, (letters == "?") | (letters == "")
    gaps = np.isin(letters, (*GAP_WORDS, "None"))
    return np.array(np.where(gaps, "?", letters).tolist()), gaps


def _is_numeric(table: Table) -> bool:
    return table.container == "array" and table.source.dtype.kind in "biuf"

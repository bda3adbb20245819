"""The alphabets of sequence families: telling which one letters are in, and numbering them."""

import string
from typing import Any

import numpy as np

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"
RNA = "-ACGU"
DNA = "-ACGT"
ALPHABET_NAMES = {PROTEIN: "protein", RNA: "RNA", DNA: "DNA"}

_GAPS = "-."
_BASES = "ACGTU"
# "Any residue" may fill long stretches. The other ambiguity letters, and the amino acids U and O, are rare.
_ANY_BASE, _RARE_BASES = "NX", "RYSWKMBDHV"
_ANY_AMINO_ACID, _RARE_AMINO_ACIDS = "X", "BZJUO"

_FOREIGN_BYTE, _FOREIGN_CODE = 127, 255
_CELLS_AT_ONCE = 2**20


def alphabet_of(letters: Any) -> str | None:
    """The alphabet of an array of single letters, or None if they look more like votes, grades or other codes."""
    letters = np.asarray(letters)
    if letters.dtype.kind not in "USOT" or letters.ndim != 2:
        return None
    counts = _Counts(letters)
    if counts.n_letters == 0 or counts.n_foreign:
        return None
    alphabet = _likeliest_alphabet(counts)
    # Codes use few letters, or run A, B, C… and so hold far more B, J and O than proteins do.
    if alphabet == PROTEIN:
        is_plausible = counts.n_distinct(PROTEIN[1:]) >= 8 and counts.share(_RARE_AMINO_ACIDS) <= 0.05
    else:
        is_plausible = counts.n_distinct(alphabet[1:]) >= 3
    return alphabet if is_plausible else None


def guess_alphabet(letters: Any) -> str:
    """The alphabet of letters that are known to be an alignment."""
    return _likeliest_alphabet(_Counts(np.asarray(letters)))


def letter_codes(letters: Any, alphabet: str) -> np.ndarray:
    """Each letter's index in the alphabet. Case is folded, T equals U in nucleotides, and ambiguity is a gap."""
    letters = np.asarray(letters)
    ambiguous = _ANY_AMINO_ACID + _RARE_AMINO_ACIDS if alphabet == PROTEIN else _ANY_BASE + _RARE_BASES
    meanings = dict.fromkeys(_GAPS + ambiguous, 0) | {letter: code for code, letter in enumerate(alphabet)}
    if alphabet in (RNA, DNA):
        meanings["T"] = meanings["U"] = len(alphabet) - 1
    table = np.full(_FOREIGN_BYTE + 1, _FOREIGN_CODE, np.uint8)
    for letter, code in meanings.items():
        table[ord(letter)] = table[ord(letter.lower())] = code
    codes = table[_ascii(letters)]
    if codes.max(initial=0) == _FOREIGN_CODE:
        row, site = divmod(int(codes.argmax()), codes.shape[-1])
        raise ValueError(
            f"The sequences hold {str(letters.flat[codes.argmax()])!r} at row {row}, site {site} (counting from 0), "
            f"which is not in the {ALPHABET_NAMES.get(alphabet, 'given')} alphabet {alphabet}."
        )
    return codes


class _Counts:
    """How often each letter occurs, in either case."""

    def __init__(self, letters: np.ndarray) -> None:
        cells = _ascii(letters).reshape(-1)
        totals = np.zeros(_FOREIGN_BYTE + 1, np.int64)
        for start in range(0, len(cells), _CELLS_AT_ONCE):  # bincount widens its input eightfold.
            totals += np.bincount(cells[start : start + _CELLS_AT_ONCE], minlength=len(totals))
        self._counts = {key: int(totals[ord(key)] + totals[ord(key.lower())]) for key in string.ascii_uppercase}
        self.n_letters = sum(self._counts.values())
        self.n_foreign = len(cells) - self.n_letters - sum(int(totals[ord(gap)]) for gap in _GAPS)

    def share(self, letters: str) -> float:
        return sum(self._counts[letter] for letter in letters) / max(self.n_letters, 1)

    def n_distinct(self, letters: str) -> int:
        return sum(self._counts[letter] > 0 for letter in letters)


def _likeliest_alphabet(counts: _Counts) -> str:
    # These letters make up about a third of a protein. One that no nucleotide uses calls for stronger evidence.
    needed = 0.7 if counts.share(_BASES + _ANY_BASE + _RARE_BASES) == 1 else 0.9
    if counts.share(_BASES + "N") < needed * (1 - counts.share("X")):
        return PROTEIN
    return RNA if counts.share("U") > counts.share("T") else DNA


def _ascii(letters: np.ndarray) -> np.ndarray:
    """One byte per cell, which is `_FOREIGN_BYTE` unless the cell is a single ASCII character."""
    if letters.dtype == "U1":
        points = letters.view(np.uint32)
    else:
        pairs = letters.astype("U2", order="C").view(np.uint32).reshape(*letters.shape, 2)
        points = np.where(pairs[..., 1] == 0, pairs[..., 0], _FOREIGN_BYTE)
    return np.minimum(points, _FOREIGN_BYTE, out=np.empty(points.shape, np.uint8), casting="unsafe")

"""Read and write aligned sequences in FASTA, A2M and A3M files."""

import gzip
import os
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harmonium.data.streams import file_errors, open_output

_WITH_INSERTIONS = (".a2m", ".a3m")
FASTA_EXTENSIONS = (
    *(".fasta", ".fa", ".faa", ".fas", ".fna", ".ffn", ".frn", ".fsa", ".fst", ".afa", ".afasta", ".mfa", ".aln"),
    *_WITH_INSERTIONS,
)

# MMseqs2 ends each alignment with a zero byte.
_SPACES = string.whitespace + "\0"
_FOREIGN = re.compile(f"[^A-Za-z.{_SPACES}-]")
_FOLD_CASE = str.maketrans(string.ascii_lowercase + ".", string.ascii_uppercase + "-", _SPACES)
_DROP_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + "." + _SPACES)
# HH-suite stores predicted structure as if it were a sequence.
_ANNOTATIONS = ("ss_pred", "ss_conf", "ss_dssp", "sa_dssp")


class _Record(NamedTuple):
    name: str
    header_line: int
    lines: list[str]
    """Every line below the header, with comments left empty so that lines can be counted."""


def is_fasta(path: str | os.PathLike[str]) -> bool:
    """Whether the file's name says FASTA, A2M or A3M, gzipped or not."""
    return _has_extension(path, FASTA_EXTENSIONS)


def read_fasta(path: str | os.PathLike[str]) -> tuple[list[str], np.ndarray]:
    """The names of an alignment's sequences, and its letters as an array of sequences × sites.

    Letters come back in upper case and gaps as "-". In .a2m and .a3m files, lower case and "." are
    insertions and are dropped.
    """
    has_insertions = _has_extension(path, _WITH_INSERTIONS)
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    with file_errors(path), opener(path, "rt", encoding="utf-8-sig", errors="replace") as text:
        records = [record for record in _records(text) if not (has_insertions and record.name.startswith(_ANNOTATIONS))]
        translation = _DROP_INSERTIONS if has_insertions else _FOLD_CASE
        sequences = [_checked_text(record, index).translate(translation) for index, record in enumerate(records)]
        _check_lengths(records, sequences, has_insertions)
    return [record.name for record in records], np.array(sequences).view("U1").reshape(len(sequences), -1)


def write_fasta(path: str | os.PathLike[str], letters: Any, names: Sequence[str] | None = None) -> None:
    """Write an array of sequences × sites, or a list of strings, whole or not at all.

    A name that ends in .gz is compressed. `names` defaults to sequence_1, sequence_2 and so on.
    """
    sequences = _as_strings(letters)
    if names is None:
        names = [f"sequence_{number}" for number in range(1, len(sequences) + 1)]
    if len(names) != len(sequences):
        raise ValueError(f"There are {len(names)} names for {len(sequences)} sequences. Give one name each.")
    with open_output(path) as stream:
        for row, (name, sequence) in enumerate(zip(names, sequences, strict=True)):
            if foreign := _FOREIGN.search(sequence):
                raise ValueError(f"FASTA holds letters and gaps, but row {row} (counting from 0) has {foreign[0]!r}.")
            stream.write(f">{' '.join(str(name).splitlines())}\n{sequence.translate(_FOLD_CASE)}\n".encode())


def _has_extension(path: str | os.PathLike[str], extensions: tuple[str, ...]) -> bool:
    return Path(path).name.lower().removesuffix(".gz").endswith(extensions)


def _records(lines: Iterable[str]) -> Iterator[_Record]:
    record = None
    for number, line in enumerate(lines, 1):
        line = line.strip(_SPACES)
        if line.startswith(">"):
            if record:
                yield record
            record = _Record(line[1:].strip(), number, [])
            continue
        if line.startswith((";", "#")):
            line = ""
        if record:
            record.lines.append(line)
        elif line:
            raise ValueError(
                f"line {number} holds {line[:30]!r}, but FASTA starts with a '>' line. Convert the file to "
                "aligned FASTA in UTF-8, or end its name in .gz if it is gzipped."
            )
    if record:
        yield record


def _checked_text(record: _Record, index: int) -> str:
    text = "".join(record.lines).removesuffix("*")
    if foreign := _FOREIGN.search(text):
        line = record.header_line + next(n for n, line in enumerate(record.lines, 1) if foreign[0] in line)
        raise ValueError(
            f"line {line}: {_describe(record, index)} holds {foreign[0]!r}. Only letters, '-' and '.' may appear."
        )
    return text


def _check_lengths(records: list[_Record], sequences: list[str], has_insertions: bool) -> None:
    lengths = [len(sequence) for sequence in sequences]
    if not any(lengths):
        dropped = " Lower case is dropped from A2M and A3M; to keep it, end the name in .fasta."
        raise ValueError("there are no aligned sequences in this file." + dropped * (has_insertions and bool(records)))
    ((usual, _),) = Counter(filter(None, lengths)).most_common(1)
    for index, length in enumerate(lengths):
        if length != usual:
            model = lengths.index(usual)
            hint = "" if has_insertions else ", or end the name in .a3m if lower case marks insertions"
            raise ValueError(
                f"line {records[index].header_line}: {_describe(records[index], index)} has length {length}, but "
                f"{_describe(records[model], model)} has length {usual}. Align the sequences first{hint}."
            )


def _describe(record: _Record, index: int) -> str:
    return f"sequence {index + 1}" + (f" ({record.name[:60]!r})" if record.name else "")


def _as_strings(letters: Any) -> list[str]:
    array = np.ascontiguousarray(letters, dtype=str)
    if array.ndim == 2 and array.size and (np.strings.str_len(array) == 1).all():
        array = array.astype("U1", copy=False).view(f"U{array.shape[1]}")[:, 0]
    if array.ndim != 1:
        raise ValueError("Give an array of sequences × sites with one letter in each cell, or a list of strings.")
    return array.tolist()

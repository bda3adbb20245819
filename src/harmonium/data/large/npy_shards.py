"""`.npy` files as one array. They are read, not mapped, so that their pages never count as the process's."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harmonium.data.array_files import read_npy_header
from harmonium.data.large.agreement import check_agreement
from harmonium.data.large.tables import LargeArray, runs
from harmonium.data.streams import file_errors

_LONGEST_STEP = 16  # Between rows that are read in one go, with those between them.


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    offset: int


class NpyShards(LargeArray):
    def __init__(self, name: str, paths: Sequence[Path]) -> None:
        headers = {path: header for path in paths if (header := _header(path)).shape[0]}
        if not headers:
            raise ValueError(f"{name}: the table is empty. Give at least one row and one column.")
        paths, self._headers = list(headers), list(headers.values())
        shapes = [header.shape[1:] for header in self._headers]
        widths = [math.prod(shape) for shape in shapes]
        check_agreement(paths, widths, lambda own, usual: f"it has {own:,} columns, not {usual:,}")
        super().__init__(name, [*map(str, paths)], [header.shape[0] for header in self._headers], widths[0])
        self.dtype = np.result_type(*{header.dtype for header in self._headers}).newbyteorder("=")

    def read(self, numbers: np.ndarray, out: np.ndarray) -> None:
        for shard, rows, places in self._by_shard(numbers):
            header, part = self._headers[shard], out[places]
            with self._opened(shard) as file:
                if header.is_fortran:
                    cells = np.memmap(file, header.dtype, "r", header.offset, header.shape, "F")
                    part[:] = cells[rows].reshape(part.shape)
                    continue
                has_repeats = not np.diff(rows).all()
                for begin, end in runs(rows, _LONGEST_STEP):
                    first, n_rows = int(rows[begin]), int(rows[end - 1] - rows[begin]) + 1
                    is_direct = n_rows == end - begin and out.dtype == header.dtype and not has_repeats
                    target = part[begin:end] if is_direct else np.empty((n_rows, self.n_columns), header.dtype)
                    file.seek(header.offset + first * target.strides[0])
                    if file.readinto(target) < target.nbytes:
                        raise ValueError("the file has been cut short since it was opened. Fetch it again.")
                    if not is_direct:
                        part[begin:end] = target[rows[begin:end] - first]

    def expect(self, numbers: np.ndarray) -> None:
        for shard, rows, _ in self._by_shard(numbers) if hasattr(os, "posix_fadvise") else ():
            header = self._headers[shard]
            row_bytes = self.n_columns * header.dtype.itemsize
            with self._opened(shard) as file:
                for begin, end in () if header.is_fortran else runs(rows, _LONGEST_STEP):
                    start, stop = (header.offset + row_bytes * int(row) for row in (rows[begin], rows[end - 1] + 1))
                    os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_WILLNEED)

    def _by_shard(self, numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray, slice]]:
        """Each shard that has some of these rows, their numbers in it, and their places in `numbers`."""
        shards = self.shards_of(numbers)
        for begin, end in runs(shards, 0):
            yield shards[begin], numbers[begin:end] - self.starts[shards[begin]], slice(begin, end)

    @contextmanager
    def _opened(self, shard: int) -> Iterator[Any]:
        """Anew each time, as a process may not keep so many open. A buffer would fetch unwanted rows."""
        with file_errors(self.names[shard]), open(self.names[shard], "rb", buffering=0) as file:
            yield file


def _header(path: Path) -> _Header:
    with file_errors(path), open(path, "rb") as file:
        header = _Header(*read_npy_header(file), file.tell())
        if header.shape[:1] == (0,):  # Without rows, the columns and their type are arbitrary.
            return header
        if len(header.shape) < 2:
            raise ValueError("this is a flat list, such as labels. Keep only shards of rows and columns in the folder.")
        if header.dtype.kind == "U":
            raise ValueError("this array holds text. Save shards with text as Parquet.")
        claimed, found = math.prod(header.shape) * header.dtype.itemsize, path.stat().st_size - header.offset
        if claimed != found or min(header.shape) < 0:
            raise ValueError(
                f"the header claims {' x '.join(map(str, header.shape))} values ({claimed:,} bytes), but the file "
                f"holds {found:,} bytes. It is cut short or damaged: fetch it again."
            )
        return header

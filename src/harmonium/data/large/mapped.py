"""Memory-mapped arrays: the user's, and our own in temporary files."""

import errno
import mmap
import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from harmonium.data.large.tables import LargeArray, runs

_MOST_BYTES_OF_RESULTS = 2**26
_CAN_ADVISE = hasattr(mmap, "MADV_WILLNEED")


class MappedArray(LargeArray):
    def __init__(self, array: np.ndarray, owner: Any) -> None:
        """`owner` is what `owner_of_map` gives."""
        name = f"the memory-mapped array {getattr(owner, 'filename', None) or ''}".strip()
        super().__init__(name, [name], [len(array)], array.shape[1])
        self._array, self._map, self.dtype = np.asarray(array), owner.base, array.dtype.newbyteorder("=")
        # Pages of a copy-on-write map may hold the user's only copy of their changes.
        self._may_release = getattr(owner, "mode", "c") != "c"
        self._offset = array.ctypes.data - np.frombuffer(self._map, np.uint8).ctypes.data

    def read(self, numbers: np.ndarray, out: np.ndarray) -> None:
        if self._array.flags.c_contiguous and out.dtype == self._array.dtype:
            self._array.take(numbers, axis=0, out=out, mode="clip")  # The default mode makes a second copy.
        else:
            out[:] = self._array[numbers]

    def expect(self, numbers: np.ndarray) -> None:
        row_bytes = self._array.strides[0]
        for begin, end in runs(numbers, 1) if _CAN_ADVISE and self._array.flags.c_contiguous else ():
            start, stop = (self._offset + row_bytes * int(row) for row in (numbers[begin], numbers[end - 1] + 1))
            start -= start % mmap.PAGESIZE
            self._map.madvise(mmap.MADV_WILLNEED, start, stop - start)

    def release(self) -> None:
        if _CAN_ADVISE and self._may_release:
            self._map.madvise(mmap.MADV_DONTNEED)


def owner_of_map(X: Any) -> np.ndarray | None:
    """The array that was made on a memory map, if `X` is that array or a view of it."""
    while isinstance(X, np.ndarray):
        if isinstance(X.base, mmap.mmap):
            return X
        X = X.base
    return None


def collected(pieces: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """The pieces one below another: in memory if they are few, else as `on_disk`."""
    first = next(rest := iter(pieces))
    if len(first) == n_rows:
        return first
    if n_rows * first[0].nbytes <= _MOST_BYTES_OF_RESULTS:
        return np.concatenate([first, *rest])
    return on_disk(chain([first], rest), (n_rows, *first.shape[1:]), first.dtype)


def on_disk(pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array on a temporary file without a name, which goes when the array or the process does."""
    n_bytes, folder = int(np.prod(shape)) * np.dtype(dtype).itemsize, tempfile.gettempdir()
    no_room = (
        f"{n_bytes / 1e9:,.1f} GB of rows do not fit in {folder}. Set TMPDIR to a folder on a disk with more room."
    )
    if n_bytes > shutil.disk_usage(folder).free:
        raise OSError(no_room)
    with tempfile.TemporaryFile() as file:
        try:
            for piece in pieces:
                file.write(np.ascontiguousarray(piece, dtype).data)
            file.flush()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(no_room) from error
            raise
        return np.memmap(file, dtype, "r+", shape=shape)

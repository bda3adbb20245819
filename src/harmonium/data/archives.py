"""Files that hold several named arrays: MATLAB's .mat and NumPy's .npz."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np
from scipy import sparse

from harmonium.model.matrices import check_structure
from harmonium.storage.mat_variables import read_variables

ARCHIVE_EXTENSIONS = (".mat", ".npz")
_LONGEST_EMPTY_SIDE = 2**26  # Empty rows and columns cost memory, but no bytes of a file.


def read_archive(stream: IO[bytes], extension: str, name: str | None, suits: Callable[[tuple[int, ...]], bool]) -> Any:
    """The array of that name, or else the only one whose shape suits."""
    arrays = read_variables(stream) if extension == ".mat" else _read_npz(stream)
    arrays = {key: array for key, array in arrays.items() if array.dtype.kind in "buifU"}
    chosen = [key for key, array in arrays.items() if key == name or (name is None and suits(array.shape))]
    if name is None and len(arrays) == 1:
        chosen = list(arrays)
    if len(chosen) != 1:
        found = ", ".join(f"{key!r} ({' x '.join(map(str, array.shape))})" for key, array in arrays.items())
        fault = f"there is no array {name!r}" if name else "it is not clear which array to read"
        remedy = f"It holds {found}. Name one with --table" if arrays else "It holds no plain numbers. Save a matrix"
        raise ValueError(f"{fault}. {remedy}, or save the array in a file of its own.")
    array = arrays[chosen[0]]
    if extension == ".mat" and array.ndim > 2:
        # MATLAB users stack along the last axis as often as along the first.
        raise ValueError(f"{chosen[0]!r} has {array.ndim} dimensions. Reshape it to rows x columns and save it again.")
    if sparse.issparse(array):
        check_structure(array, "its sparse matrix")
        if max(array.shape) > max(_LONGEST_EMPTY_SIDE, array.nnz):
            raise ValueError(f"it claims {max(array.shape):,} rows or columns for {array.nnz:,} entries. Drop some.")
        return sparse.csr_array(array)
    return array


def _read_npz(stream: IO[bytes]) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(stream) as archive:
            if not {"format", "shape", "data"} <= set(archive):
                return {name: np.asarray(array) for name, array in archive.items()}
        stream.seek(0)
        return {"matrix": sparse.load_npz(stream)}
    except Exception as error:  # A damaged archive can raise nearly anything, and an absurd one MemoryError.
        raise ValueError(f"this is not a readable .npz file ({error}). Save it again, with numeric arrays.") from error

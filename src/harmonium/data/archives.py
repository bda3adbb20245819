"""Files that hold several named arrays: MATLAB's .mat and NumPy's .npz."""

import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import scipy.io
from scipy import sparse

ARCHIVE_EXTENSIONS = (".mat", ".npz")


def read_archive(stream: IO[bytes], extension: str, name: str | None, suits: Callable[[tuple[int, ...]], bool]) -> Any:
    """The array of that name, or else the only one whose shape suits."""
    arrays = _read_mat(stream) if extension == ".mat" else _read_npz(stream)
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
        if hasattr(array, "check_format"):
            array.check_format(full_check=True)
        return sparse.csr_array(array)
    return array


def _read_mat(stream: IO[bytes]) -> dict[str, Any]:
    try:
        variables = scipy.io.loadmat(stream)
    except Exception as error:  # SciPy has no one class for a bad file.
        raise ValueError(
            f"this is damaged or not a MATLAB file of version 7 or below ({error}). Save it again with `save -v7`."
        ) from error
    return {name: array for name, array in variables.items() if not name.startswith("__")}


def _read_npz(stream: IO[bytes]) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(stream) as archive:
            if not {"format", "shape", "data"} <= set(archive):
                return {name: np.asarray(array) for name, array in archive.items()}
        stream.seek(0)
        return {"matrix": sparse.load_npz(stream)}
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"this is not a readable .npz file ({error}). Save it again, with numeric arrays.") from error

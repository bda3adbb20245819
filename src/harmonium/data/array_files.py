"""IDX and .npy: a short header that gives a type and a shape, then the raw values."""

import math
import struct
import sys
import tokenize
from io import BufferedIOBase

import numpy as np
from numpy.lib import format as npy

NPY_SIGNATURE = npy.MAGIC_PREFIX
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK_BYTES = 1 << 20
_SURROGATES = 0xD800 >> 11


def is_idx(signature: bytes) -> bool:
    return len(signature) >= 4 and signature[:2] == b"\0\0" and signature[2] in _IDX_TYPES


def read_idx(stream: BufferedIOBase, max_bytes: int) -> np.ndarray:
    """Read an array in MNIST's format from a stream that holds at most `max_bytes`."""
    try:
        type_code, n_dimensions = struct.unpack("2xBB", stream.read(4))
        shape = struct.unpack(f">{n_dimensions}I", stream.read(4 * n_dimensions))
    except struct.error as error:
        raise ValueError("the file ends inside its IDX header. Fetch it again.") from error
    return _read_values(stream, shape, np.dtype(_IDX_TYPES[type_code]), max_bytes).reshape(shape)


def read_npy(stream: BufferedIOBase, max_bytes: int) -> np.ndarray:
    """Read an array of numbers or text. Unlike `np.load`, check the size in the header before allocating it."""
    shape, fortran_order, dtype = read_npy_header(stream)
    return _read_values(stream, shape, dtype, max_bytes).reshape(shape, order="F" if fortran_order else "C")


def read_npy_header(stream: BufferedIOBase) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type."""
    try:
        major_version, _ = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, MemoryError, tokenize.TokenError) as error:
        raise ValueError("the .npy header is cut short or damaged. Save the array again.") from error
    if dtype.kind not in "buifU" or not dtype.itemsize:
        raise ValueError(f"the array holds {dtype}, not real numbers or text. Save it with such a dtype.")
    return shape, fortran_order, dtype


def _read_values(stream: BufferedIOBase, shape: tuple[int, ...], dtype: np.dtype, max_bytes: int) -> np.ndarray:
    claim = " x ".join(map(str, shape))
    if any(length <= 0 for length in shape):
        raise ValueError(f"the table is empty ({claim}). Give at least one row and one column.")
    n_bytes = math.prod(shape) * dtype.itemsize
    if n_bytes > max_bytes:
        raise ValueError(
            f"the header claims {claim} values ({n_bytes:,} bytes), more than the file can hold. "
            "It is cut short or damaged: fetch it again."
        )
    raw = np.empty(n_bytes, np.uint8)
    # In chunks, because gzip makes a copy of all that one call asks for.
    for start in range(0, n_bytes, _CHUNK_BYTES):
        chunk = raw[start : start + _CHUNK_BYTES]
        n_read = stream.readinto(chunk.data)
        if n_read < len(chunk):
            raise ValueError(
                f"the file is cut short after {start + n_read:,} of the {n_bytes:,} bytes "
                f"of its {claim} values. Fetch it again."
            )
    # Reaching the end also makes gzip verify its checksum.
    if stream.read(1):
        raise ValueError(f"the file goes on after the {claim} values in its header. Save one array per file.")
    values = raw.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "U":
        codes = values.view(np.uint32)
        if ((codes > sys.maxunicode) | (codes >> 11 == _SURROGATES)).any():
            raise ValueError("the array's text is not valid Unicode. Save the array again.")
    return values

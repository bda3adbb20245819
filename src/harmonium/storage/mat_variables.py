"""The plain arrays of a MATLAB file. SciPy crashes on wrong tags, so they are checked first."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any

lazy import scipy.io

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS_AND_TEXT = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # Types of element.
_PLAIN_CLASSES, _SPARSE = range(4, 16), 5  # The other classes hold further arrays.
_COMPLEX = 0x800


def read_variables(stream: IO[bytes]) -> dict[str, Any]:
    """Cells, structures and objects are left out."""
    try:
        if scipy.io.matlab.matfile_version(stream)[0] == 1:
            stream = io.BytesIO(b"".join(_checked_pieces(memoryview(stream.read()))))
        variables = scipy.io.loadmat(stream, spmatrix=False)
    except Exception as error:  # SciPy has no one class for a bad file.
        raise ValueError(
            f"this is truncated, damaged or not a MATLAB file of version 7 or below ({error!r}). "
            "Save it again with `save -v7`."
        ) from error
    return {name: array for name, array in variables.items() if not name.startswith("__")}


def _checked_pieces(content: memoryview) -> Iterator[bytes | memoryview]:
    yield content[:_HEADER_BYTES]
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    for kind, body in _elements(content[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, body = next(_elements(memoryview(zlib.decompress(body)), order))
        if kind != _MATRIX:
            raise ValueError("a variable is no array")
        (flags,) = struct.unpack_from(f"{order}8xI", body)
        if flags & 0xFF in _PLAIN_CLASSES:
            _check_array(list(_elements(body, order)), flags, order)
            yield from (struct.pack(f"{order}II", kind, len(body)), body)


def _check_array(parts: list[tuple[int, memoryview]], flags: int, order: str) -> None:
    """Its parts are the flags, the shape, the name, any indices, and the values."""
    is_sparse = flags & 0xFF == _SPARSE
    n_parts = 4 + 2 * is_sparse + bool(flags & _COMPLEX)
    if len(parts) != n_parts or len(parts[0][1]) != 8 or not {kind for kind, _ in parts} <= _NUMBERS_AND_TEXT:
        raise ValueError("an array has the wrong parts")
    shape = [length for (length,) in struct.iter_unpack(f"{order}I", parts[1][1])]
    if len(shape) < 2 or (not is_sparse and math.prod(shape) > max(1, len(parts[3][1]))):
        raise ValueError("an array claims more values than it holds")


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each one's type and bytes."""
    while content:
        kind, length = struct.unpack_from(f"{order}II", content)
        if kind >> 16:  # Up to four bytes lie within the tag.
            kind, length, start, stop = kind & 0xFFFF, kind >> 16, 4, 8
        else:
            start, stop = 8, 8 + length + (0 if kind == _COMPRESSED else -length % 8)
        if start + length > min(stop, len(content)):
            raise ValueError("an element is cut short")
        yield kind, content[start : start + length]
        content = content[stop:]

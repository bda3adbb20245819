"""What all data files share: gzip by name, and errors that name the file."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from harmonium.storage.atomic import atomic_write


def is_gzipped(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def extension_of(path: str | os.PathLike[str]) -> str:
    """The extension that names the format: in lower case, and without .gz."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def is_shard(path: str | os.PathLike[str]) -> bool:
    """Whether such a file counts as part of the table in its folder."""
    return extension_of(path) in (".npy", ".parquet", ".pq")


@contextmanager
def file_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn faults in the content of a file into a ValueError that names it."""
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path}: the gzip data is cut short or damaged ({error}). "
            "Fetch the file again, or drop the .gz from its name if it is not compressed."
        ) from error
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path}: this is not UTF-8 text. Save it as UTF-8 CSV, "
            "or end its name in .gz if it is gzipped, or in the usual extension of its format."
        ) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def open_output(path: str | os.PathLike[str]) -> Iterator[Any]:
    """A stream that replaces the file whole or not at all, compressed if its name ends in .gz."""
    with (
        atomic_write(path) as file,
        # With no name or time inside, the same rows give the same bytes.
        gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzipped(path) else nullcontext(file) as stream,
    ):
        yield stream

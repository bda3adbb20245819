"""Recognise what is read a part at a time: a folder of shards, one such file, or a large memory-mapped array."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from harmonium.data.large.mapped import MappedArray, owner_of_map
from harmonium.data.large.npy_shards import NpyShards
from harmonium.data.large.stream import Stream
from harmonium.data.large.tables import LargeTable
from harmonium.data.streams import extension_of, is_gzipped, is_shard
lazy from harmonium.data.large.parquet_shards import ParquetShards

_NPY = ".npy"
_PARQUET_START = b"PAR1\x15"  # The signature, and the first byte of a page or of the footer. No text starts so.
_COPIES = ("~", ".bak", ".old", ".orig", ".tmp")


def open_table(X: Any) -> LargeTable | None:
    """None for anything that is in memory, or small enough to be read where it lies."""
    if isinstance(X, LargeTable):
        return X
    if isinstance(X, Stream):
        return X.table
    if isinstance(X, str | os.PathLike):
        return open_shards(Path(X)) if (is_shard(X) and not is_gzipped(X)) or os.path.isdir(X) else None
    if (owner := owner_of_map(X)) is None or X.ndim != 2 or X.dtype.kind not in "biuf" or np.ma.isMA(X) or not X.size:
        return None
    table = MappedArray(X, owner)
    return table if table.is_streamed else None


def open_large(X: Any) -> LargeTable | None:
    """Only a table that must be streamed."""
    table = open_table(X)
    return table if table and table.is_streamed else None


@contextmanager
def all_rows(X: Any, job: str = "this") -> Iterator[Any]:
    """`X` for a job that cannot be streamed: shards are loaded if they are few, and a memory map is read in place."""
    table = None if isinstance(X, np.ndarray) else open_table(X)
    if table is None:
        yield X
    else:
        rows = table.whole(job)
        with table.naming(np.arange(table.n_rows)):
            yield rows


def shards_in(folder: Path) -> list[Path]:
    """Also those in subfolders, ordered by name, with numbers by their value. Hidden files are a writer's drafts."""
    paths = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = filter(_is_shown, folders)
        paths += [Path(parent, name) for name in files if _is_shown(name) and not name.lower().endswith(_COPIES)]
    paths = [path for path in paths if is_shard(path) or _holds_parquet(path)]
    return sorted(paths, key=lambda path: ([*map(_by_value, path.parts)], path))


def open_shards(path: Path) -> LargeTable:
    paths = shards_in(path) if path.is_dir() else [path]
    if not paths:
        raise ValueError(f"{path}: this folder has no .npy or .parquet files. Name a folder of shards, or a data file.")
    if zipped := next((x for x in paths if is_gzipped(x) and not _holds_parquet(x)), None):
        raise ValueError(f"{zipped}: a gzipped shard cannot be read in parts. Decompress it.")
    fewer, more = sorted(([x for x in paths if (extension_of(x) == _NPY) == is_npy] for is_npy in (0, 1)), key=len)
    if fewer:
        raise ValueError(f"{fewer[0]}: this shard has another format than {more[0].name}. Keep one format in a folder.")
    if extension_of(paths[0]) == _NPY:
        return NpyShards(str(path), paths)
    return ParquetShards(str(path), paths)


def _holds_parquet(path: Path) -> bool:
    """Writers name such files in many ways, and Hive gives them no extension."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_PARQUET_START)) == _PARQUET_START


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "_"))


def _by_value(name: str) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _raise(error: OSError) -> None:
    raise error

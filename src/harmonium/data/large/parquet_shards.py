"""Parquet files as one table. A row group may be larger than memory, so they can only be read in order."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from harmonium.data.large.parquet_types import common_schema, conformed, empty_columns
from harmonium.data.large.partitions import partition_columns
from harmonium.data.large.tables import LargeTable
from harmonium.data.parquet_files import as_frame, check_names, parquet_errors
from harmonium.data.streams import file_errors

_BUFFER_BYTES = 2**14  # For each column. Without a buffer, whole row groups are read at once.
_PAGE_BYTES, _MOST_BYTES_OF_PAGES = 2**20, 2**26  # Writers' usual limit; and a third of what reading then takes.


class ParquetShards(LargeTable):
    def __init__(self, name: str, paths: Sequence[Path]) -> None:
        schemas, lengths = {}, []
        distinct: dict[pa.Schema, pa.Schema] = {}  # Shards mostly share one, which is large for a wide table.
        for path in paths:
            with _opened(path) as file:
                if file.metadata.num_rows:  # Without rows, the columns and their types are arbitrary.
                    schema = _without_row_labels(file.schema_arrow)
                    schemas[path] = distinct.setdefault(schema, schema)
                    lengths.append(file.metadata.num_rows)
        paths = list(schemas)
        self._stored = common_schema(paths, list(schemas.values()), _empty_columns) if paths else pa.schema([])
        self._partitions = partition_columns(Path(name), paths)
        for stored in self._stored.names:
            self._partitions.pop(stored, None)
        super().__init__(name, [*map(str, paths)], lengths, len(self._stored) + len(self._partitions))

    def pieces(self) -> Iterator[pd.DataFrame]:
        waiting: list[pa.Table] = []
        for part in self._parts():
            if sum(map(len, waiting)) + len(part) > self.rows_per_piece:
                yield as_frame(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(part)
        yield as_frame(pa.concat_tables(waiting))

    def take(self, numbers: np.ndarray) -> pd.DataFrame:
        found, first = [], 0
        for part in self._parts():
            begin, end = np.searchsorted(numbers, [first, first + len(part)])
            if begin < end:
                found.append(part.take(numbers[begin:end] - first))
            if len(found) > 16:  # Each column of each part has buffers of its own.
                found = [pa.concat_tables(found).combine_chunks()]
            first += len(part)
        return as_frame(pa.concat_tables(found))

    def _all(self) -> pd.DataFrame:
        frame, (first, *rest) = as_frame(pa.concat_tables(self._parts())), [*map(_row_labels, self.names)]
        if all(isinstance(x, pd.RangeIndex) and (x.name, x.start, x.step) == (None, 0, 1) for x in (first, *rest)):
            return frame
        labels = first.append(rest)
        # No file could hold the keys of some shards beside the row numbers of others.
        return frame.set_axis(labels.astype(str) if labels.inferred_type == "mixed-integer" else labels)

    def _parts(self) -> Iterator[pa.Table]:
        for shard, (path, length) in enumerate(zip(self.names, np.diff(self.starts).tolist(), strict=True)):
            with _opened(path) as file:
                n_read = 0
                for batch in chain.from_iterable(self._batches(file, group) for group in range(file.num_row_groups)):
                    part, n_read = pa.Table.from_batches([batch]).replace_schema_metadata(), n_read + len(batch)
                    if n_read > length:
                        break
                    part = conformed(part, self._stored)
                    for name, values in self._partitions.items():
                        part = part.append_column(name, pa.repeat(values[shard], len(batch)))
                    yield part
                if n_read != length:
                    raise ValueError(f"the file does not hold the {length:,} rows that it claimed. Fetch it again.")

    def _batches(self, file: pq.ParquetFile, group: int) -> Iterator[pa.RecordBatch]:
        """The reader holds pages of every column, so a wide row group is decoded in strips, to temporary files."""
        read, names = partial(file.iter_batches, self.rows_per_piece, [group]), self._stored.names
        n_bytes = min(file.metadata.row_group(group).total_byte_size, len(names) * _PAGE_BYTES)
        if n_bytes <= _MOST_BYTES_OF_PAGES:
            yield from read(names)
            return
        with ExitStack() as stack:
            strips = []
            for strip in np.array_split(names, min(-(-n_bytes // _MOST_BYTES_OF_PAGES), len(names))):
                copy, own = stack.enter_context(tempfile.TemporaryFile()), strip.tolist()
                with pa.ipc.new_stream(copy, pa.schema(map(file.schema_arrow.field, own))) as writer:
                    for batch in read(own):
                        writer.write_batch(batch)
                copy.seek(0)
                strips.append(pa.ipc.open_stream(copy))
            for batches in zip(*strips, strict=True):
                yield pa.record_batch([column for batch in batches for column in batch.columns], names)


@contextmanager
def _opened(path: str | Path) -> Iterator[pq.ParquetFile]:
    options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
    with file_errors(path), parquet_errors(), pq.ParquetFile(path, **options) as file:
        yield file


def _without_row_labels(schema: pa.Schema) -> pa.Schema:
    check_names(schema.names)
    labels = (schema.pandas_metadata or {}).get("index_columns", [])
    return pa.schema([field for field in schema if field.name not in labels])


def _row_labels(path: str) -> pd.Index:
    with _opened(path) as file:
        n_rows, description = file.metadata.num_rows, file.schema_arrow.pandas_metadata
        if not description:
            return pd.RangeIndex(n_rows)
        # Arrow cannot restore every type of column names, such as the categories of a pivot table.
        metadata = {"pandas": json.dumps(description | {"column_indexes": []})}
        first = file.read(file.schema_arrow.names[:1], use_pandas_metadata=True)  # Without columns it has no length.
        return as_frame(first.replace_schema_metadata(metadata)).index


def _empty_columns(path: Path) -> set[str]:
    with _opened(path) as file:
        return empty_columns(file)

"""Read Parquet files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet


def read_parquet(stream: IO[bytes]) -> pd.DataFrame:
    with parquet_errors():
        content = pyarrow.parquet.ParquetFile(stream).read()
    check_names(content.column_names)
    return as_frame(content)


@contextmanager
def parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise ValueError(f"this is not a readable Parquet file ({error}). Fetch or save it again.") from error


def check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}. Give each column its own name.")


def as_frame(content: pa.Table) -> pd.DataFrame:
    try:
        table = content.to_pandas()
    except (pa.ArrowException, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"its description of the columns is damaged ({error!r}). Fetch or save it again.") from error
    for name, column in zip(content.column_names, content.columns, strict=True):
        # pandas makes floats of whole numbers with gaps, which would round long identifiers.
        if pa.types.is_integer(column.type) and column.null_count and name in table and table[name].abs().max() >= 1e15:
            table[name] = column.cast(pa.string()).to_pandas().array
    return table

"""Hive partitions: columns whose values are in the names of folders, such as `year=2024/`.

Arrow's datasets find them too, but refuse shards that also hold these columns, as those of Polars do.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

lazy import pyarrow as pa

_GAP = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(folder: Path, paths: Sequence[Path]) -> dict[str, pa.Array]:
    """Each with a value per shard. As in pandas, they are text unless all are whole numbers."""
    shards = [dict(_pairs(path.relative_to(folder))) for path in paths]
    columns = {}
    for name in dict.fromkeys(name for shard in shards for name in shard):
        columns[name] = pa.array([shard.get(name) for shard in shards], pa.string())
        with suppress(pa.ArrowInvalid):
            columns[name] = columns[name].cast(pa.int32())
    return columns


def _pairs(path: Path) -> list[tuple[str, str | None]]:
    parts = [part.split("=", 1) for part in path.parent.parts if "=" in part]
    return [(unquote(name), None if value == _GAP else unquote(value)) for name, value in parts]

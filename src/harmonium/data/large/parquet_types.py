"""One type for each column, where Parquet shards differ."""

from collections.abc import Callable, Sequence
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from harmonium.data.large.agreement import check_agreement
from harmonium.data.schema import listed


def common_schema(paths: Sequence[Path], schemas: Sequence[pa.Schema], empty: Callable[[Path], set[str]]) -> pa.Schema:
    """Columns go by their names. `empty` names those that a shard has no values in, whose types are arbitrary."""
    if len(set(schemas)) == 1:
        return schemas[0]
    check_agreement(paths, [frozenset(schema.names) for schema in schemas], _describe_names)
    shards, fields = list(zip(paths, schemas, map(empty, paths), strict=True)), []
    for name in schemas[0].names:
        types = {path: schema.field(name).type for path, schema, unused in shards if name not in unused}
        fields.append((name, _common_type(name, types) if types else schemas[0].field(name).type))
    return pa.schema(fields)


def empty_columns(file: pq.ParquetFile) -> set[str]:
    """As far as the file's statistics and types tell."""
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    return {field.name for field in file.schema_arrow if pa.types.is_null(field.type)} | {
        file.schema.column(place).path
        for place in range(file.metadata.num_columns)
        if all(getattr(group.column(place).statistics, "null_count", 0) == group.num_rows for group in groups)
    }


def conformed(part: pa.Table, schema: pa.Schema) -> pa.Table:
    if part.schema == schema:
        return part
    return pa.table([_cast(part[field.name], field) for field in schema], schema=schema)


def _cast(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray | pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise ValueError(
            f"the column {field.name!r} holds {column.type}, which does not fit the {field.type} of other shards "
            f"({error}). Save it with one type in all, such as pandas' Int64 for whole numbers with gaps."
        ) from error


def _common_type(name: str, types: dict[Path, pa.DataType]) -> pa.DataType:
    """Whole numbers in one shard may be floats in another, as pandas writes gaps, and categories may be plain."""
    decoded = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types.values()]
    common = _unified(list(types.values())) or _unified(decoded)
    if common is None:
        check_agreement(list(types), decoded, f"the column {name!r} holds {{}}, not {{}}".format)
    return common


def _unified(types: list[pa.DataType]) -> pa.DataType | None:
    try:
        schemas = [pa.schema([("", kind)]) for kind in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _describe_names(own: frozenset[str], usual: frozenset[str]) -> str:
    faults = [("lacks", usual - own), ("has", own - usual)]
    return "it " + " and ".join(f"{verb} the column{'s' * (len(x) > 1)} {listed(sorted(x))}" for verb, x in faults if x)

"""Arrow's types as those that Spark has."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from lakehead._native import engine
from lakehead.errors import InvalidError

SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def spark_schema(
    table: engine.Schema, metadata: engine.Schema | None, wanted: list[str]
) -> StructType:
    """The `wanted` columns, or else all but the `metadata`."""
    fields = list(pa.schema(table))
    if wanted:
        offered = fields + list(pa.schema(metadata) if metadata else ())
        fields = [find(name, offered) for name in wanted]
    plain = pa.schema([(field.name, spark_type(field.type)) for field in fields])
    return from_arrow_schema(plain, prefer_timestamp_ntz=True)


def arrow_schema(schema: StructType) -> pa.Schema:
    """What Spark sends and expects."""
    return to_arrow_schema(schema, timezone="UTC")


def find(name: str, fields: list[pa.Field]) -> pa.Field:
    for field in sorted(fields, key=lambda other: other.name != name):
        if field.name.lower() == name.lower():
            return field
    known = ", ".join(field.name for field in fields)
    raise InvalidError(f"the option 'columns' names {name}, which is not among {known}")


def spark_type(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_struct(kind):
        return pa.struct([(field.name, spark_type(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if types.is_list(kind):
        return pa.list_(spark_type(kind.value_type))
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_binary_view(kind):
        return pa.binary()
    as_text = (types.is_string_view, types.is_time, types.is_interval, types.is_decimal256)
    if any(test(kind) for test in as_text):
        return pa.string()
    return SIGNED.get(kind, kind)

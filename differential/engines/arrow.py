"""Reads an answer out of Arrow data."""

import pyarrow as pa

from differential.answers import MICROSECONDS_PER_DAY, Rows, Time, comparable, interval

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def rows(table: pa.Table) -> Rows:
    return list(zip(*map(_values, table.columns), strict=True))


def _values(column: pa.ChunkedArray) -> list[object]:
    type = column.type
    if pa.types.is_date32(type):
        days = column.cast(pa.int32()).to_pylist()
        return [None if day is None else Time("DATE", day * MICROSECONDS_PER_DAY) for day in days]
    if pa.types.is_timestamp(type):
        return _ticks(column, "TIMESTAMPTZ" if type.tz else "TIMESTAMP")
    if pa.types.is_duration(type):
        return _ticks(column, "INTERVAL")
    if pa.types.is_interval(type):
        return [
            None if span is None else interval(span.months, span.days, span.nanoseconds // 1000)
            for span in column.to_pylist()
        ]
    values = column.to_pylist()
    if pa.types.is_struct(type):
        values = [None if fields is None else tuple(fields.values()) for fields in values]
    return list(map(comparable, values))


def _ticks(column: pa.ChunkedArray, type: str) -> list[object]:
    scale = _NANOSECONDS[column.type.unit]
    ticks = column.cast(pa.int64()).to_pylist()
    return [None if tick is None else Time(type, tick * scale // 1000) for tick in ticks]

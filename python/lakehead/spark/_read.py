"""`spark.read`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import datasource as spark
from pyspark.sql.types import StructType

from lakehead._filters import UNKNOWN, Filter
from lakehead._native import engine
from lakehead.spark import _tasks
from lakehead.spark._request import Request
from lakehead.spark._types import arrow_schema

COMPARISONS = {
    spark.EqualTo: "=",
    spark.LessThan: "<",
    spark.LessThanOrEqual: "<=",
    spark.GreaterThan: ">",
    spark.GreaterThanOrEqual: ">=",
}


class Reader(spark.DataSourceReader):
    def __init__(self, request: Request, fixed: bytes | None, schema: StructType) -> None:
        self._request, self._fixed, self._output = request, fixed, arrow_schema(schema)
        self._filters: list[spark.Filter] = []

    def partitions(self) -> Sequence[spark.InputPartition]:
        if self._fixed is None:
            table = self._request.table(self._output)
            fixed = table.schema(False)
        else:
            table, fixed = self._request.table(), engine.Schema.from_bytes(self._fixed)
        # Spark sees these cut to microseconds, so what it says of them is not true of the table.
        cut = {name for name, kind in fixed.columns if kind.startswith("TIMESTAMP(9)")}
        pushed = ("and", *(translate(it, cut) for it in self._filters))
        selection = _tasks.Selection(self._output, self._request.condition)
        return _tasks.share(table.plan(fixed, selection, pushed), selection, self._request.tasks)

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        return _tasks.read(self._request.session(), partition)


class PruningReader(Reader):
    def pushFilters(self, filters: list[spark.Filter]) -> Iterable[spark.Filter]:
        self._filters = filters
        # They prune, and Spark applies them again.
        return filters


def translate(test: spark.Filter, cut: set[str]) -> Filter:
    if isinstance(test, spark.Not):
        return ("not", translate(test.child, cut))
    column, *within = getattr(test, "attribute", ("", ""))
    if within or column in cut:
        return UNKNOWN
    match test:
        case spark.IsNull() | spark.EqualNullSafe(value=None):
            return ("null", column)
        case spark.IsNotNull():
            return ("not", ("null", column))
        case spark.EqualNullSafe(value=value):
            return ("and", ("not", ("null", column)), ("=", column, pa.table({"": [value]})))
        case spark.In(value=values):
            return ("in", column, pa.table({"": list(values)}))
        case spark.StringStartsWith(value=prefix):
            return ("prefix", column, prefix)
    if operator := COMPARISONS.get(type(test)):
        return (operator, column, pa.table({"": [vars(test)["value"]]}))
    return UNKNOWN

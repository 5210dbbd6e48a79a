"""`spark.read`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import datasource as spark
from pyspark.sql.types import StructType

from lakehead._native import engine
from lakehead.spark import _tasks
from lakehead.spark._overwrite import Seen, mark
from lakehead.spark._request import Request
from lakehead.spark._types import arrow_schema


class Reader(spark.DataSourceReader):
    def __init__(self, request: Request, fixed: bytes | None, schema: StructType) -> None:
        self._request, self._fixed, self._output = request, fixed, arrow_schema(schema)

    def partitions(self) -> Sequence[spark.InputPartition]:
        if self._fixed is None:
            table = self._request.table(self._output)
            fixed = table.schema(False)
        else:
            table, fixed = self._request.table(), engine.Schema.from_bytes(self._fixed)
        selection = _tasks.Selection(self._output, self._request.condition)
        planned, snapshot = table.plan(fixed, selection)
        tasks: list[spark.InputPartition] = [*_tasks.share(planned, selection, self._request.tasks)]
        if snapshot is not None and self._request.version is None:
            # A read with no splits has seen a snapshot too, and an overwrite must learn which.
            tasks = tasks or [spark.InputPartition(None)]
            mark(tasks[0], Seen(selection.now, table.identity, snapshot))
        return tasks

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        return _tasks.read(self._request, partition)

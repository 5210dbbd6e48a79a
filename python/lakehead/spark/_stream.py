"""`spark.readStream`. Spark keeps the offsets in its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceStreamReader, InputPartition
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow
from pyspark.sql.types import StructType

from lakehead._native import PerProcess, engine
from lakehead.errors import InvalidError, UnsupportedError
from lakehead.spark import _tasks
from lakehead.spark._request import Request
from lakehead.spark._types import arrow_schema

VERSION = 1

Offset = dict[str, Any]


class StreamReader(DataSourceStreamReader, SupportsTriggerAvailableNow):
    def __init__(self, request: Request, fixed: bytes | None, schema: StructType) -> None:
        self._request, self._fixed, self._output = request, fixed, arrow_schema(schema)
        self._at_latest = request.choice("start", "earliest", "latest") == "latest"
        self._opened: PerProcess[tuple[engine.Stream, engine.Schema]] = PerProcess()
        self._has_resumed = False
        self._ends = False
        self._end: Offset | None = None

    def initialOffset(self) -> Offset:
        return self._offset(self._stream().start(None, self._at_latest))

    def prepareForTriggerAvailableNow(self) -> None:
        self._ends = True

    def latestOffset(self, start: Offset, limit: ReadLimit) -> Offset:
        if self._end is not None:
            return self._end
        latest, has_more = self._stream().latest(self._position(start))
        if self._ends and not has_more:
            self._end = self._offset(latest)
        return self._offset(latest)

    def partitions(self, start: Offset, end: Offset) -> Sequence[InputPartition]:
        if start == end:
            return []
        stream, schema = self._opened.get(self._open)
        selection = _tasks.Selection(self._output, self._request.condition)
        planned = stream.plan(schema, selection, self._position(start), self._position(end))
        return _tasks.share(planned, selection, self._request.tasks, len(stream.metadata.columns))

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        return _tasks.read(self._request, partition)

    def commit(self, end: Offset) -> None:
        self._stream().committed(end["position"])

    def _open(self) -> tuple[engine.Stream, engine.Schema]:
        # Columns that were inferred are declared from here on, so every epoch has the same.
        declared = self._output if self._fixed is None else engine.Schema.from_bytes(self._fixed)
        stream = self._request.table(declared).stream()
        return stream, stream.schema()

    def _stream(self) -> engine.Stream:
        return self._opened.get(self._open)[0]

    def _offset(self, position: str) -> Offset:
        return {"version": VERSION, "source": self._stream().connector, "position": position}

    def _position(self, offset: Offset) -> str:
        if offset["version"] > VERSION:
            raise UnsupportedError("a newer Lakehead wrote this checkpoint. Upgrade Lakehead.")
        if offset["source"] != self._stream().connector:
            raise InvalidError("this checkpoint is another source's. Use a new checkpointLocation.")
        position: str = offset["position"]
        if not self._has_resumed:
            # It refuses a position whose rows are gone, or whose source has been made anew.
            self._stream().start(position, False)
            self._has_resumed = True
        return position

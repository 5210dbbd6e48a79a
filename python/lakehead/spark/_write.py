"""`DataFrame.write` and `writeStream`. Tasks write files, and the driver commits them once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import (
    DataSourceArrowWriter,
    DataSourceStreamArrowWriter,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType

from lakehead._native import engine
from lakehead.errors import UnsupportedError
from lakehead.spark._request import Request
from lakehead.spark._types import arrow_schema

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"

Messages = Sequence[WriterCommitMessage | None]


@dataclass
class Message(WriterCommitMessage):
    content: bytes
    # A stream's id, which lasts as long as its checkpoint does.
    query: str | None
    # The session's `partitionOverwriteMode`, which Spark tells only to tasks.
    overwrite_mode: str | None


class Job:
    def __init__(
        self, request: Request, schema: StructType, overwrite: bool, new_format: str
    ) -> None:
        self._request, self._overwrite, self._new_format = request, overwrite, new_format
        self._columns = arrow_schema(schema)
        self._overwrite_mode = request.choice("partitionoverwritemode", "static", "dynamic")
        job = self._begin()
        self._writers, self._schema = job.writers(), job.schema.to_bytes()

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Message:
        if (context := TaskContext.get()) is None:
            raise UnsupportedError("rows can be written only in a Spark task")
        epoch = context.getLocalProperty("streaming.sql.batchId")
        task = (context.partitionId(), None if epoch is None else int(epoch))
        schema = engine.Schema.from_bytes(self._schema)
        content = self._request.session().write(
            self._request.path, self._writers, schema, task, iterator
        )
        query = context.getLocalProperty("sql.streaming.queryId")
        return Message(content, query, context.getLocalProperty(OVERWRITE_MODE))

    def _begin(self, messages: Messages = ()) -> engine.Job:
        told = (message.overwrite_mode for message in messages if isinstance(message, Message))
        is_dynamic = (self._overwrite_mode or next(told, None) or "").lower() == "dynamic"
        mode = ("replace_partitions" if is_dynamic else "replace") if self._overwrite else "append"
        keys = self._request.names("partition_by")
        table = self._request.table()
        read = self._request.snapshot_read(table)
        return table.write(self._columns, keys, mode, self._new_format, read)

    def _abort(self, messages: Messages) -> None:
        # With every message at hand, this follows a commit, whose outcome may be unknown. The table
        # clears such files by itself once it is sure that they are not its own.
        if None in messages:
            self._begin().abort(contents(messages))


class Writer(Job, DataSourceArrowWriter):
    def commit(self, messages: Messages) -> None:
        self._begin(messages).commit(contents(messages), None)

    def abort(self, messages: Messages) -> None:
        self._abort(messages)


class StreamWriter(Job, DataSourceStreamArrowWriter):
    def commit(self, messages: Messages, batchId: int) -> None:
        if not messages:
            return
        if not isinstance(first := messages[0], Message) or first.query is None:
            raise UnsupportedError("Spark did not name the stream, so a repeat could not be told")
        self._begin().commit(contents(messages), (f"spark:{first.query}", batchId))

    def abort(self, messages: Messages, batchId: int) -> None:
        self._abort(messages)


def contents(messages: Messages) -> list[bytes]:
    return [message.content for message in messages if isinstance(message, Message)]

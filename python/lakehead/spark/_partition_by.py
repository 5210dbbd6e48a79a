"""Spark tells a Python source nothing of `writeStream.partitionBy`, so it becomes an option."""

from __future__ import annotations

import sys
from functools import wraps
from typing import Any

WRITERS = ("pyspark.sql.streaming.readwriter", "pyspark.sql.connect.streaming.readwriter")


def pass_on_partition_by() -> None:
    for module in filter(None, map(sys.modules.get, WRITERS)):
        writer = module.DataStreamWriter
        if not hasattr(writer, "_lakehead_calls"):
            writer._lakehead_calls = {}
            for method in ("format", "partitionBy"):
                watch(writer, method)


def watch(writer: type, method: str) -> None:
    original = getattr(writer, method)

    @wraps(original)
    def watched(self: Any, *positional: Any, **named: Any) -> Any:
        result = original(self, *positional, **named)
        given = [*positional, *named.values()]
        words = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
        calls = self._lakehead_calls = self._lakehead_calls | {method: ",".join(words)}
        if calls.get("format", "").lower() == "lakehead" and "partitionBy" in calls:
            self.option("partition_by", calls["partitionBy"])
        return result

    setattr(writer, method, watched)

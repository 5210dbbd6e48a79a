"""Splits are shared among tasks on the driver, and read on the executors."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

import pyarrow as pa
from pyspark.sql.datasource import InputPartition

from lakehead._native import engine
from lakehead.spark._request import Request

MEGABYTE = 1 << 20
# What opening a split costs, and what one of unknown size is taken for, in bytes to read.
OPENING, UNKNOWN = MEGABYTE // 4, 16 * MEGABYTE
# The driver cannot ask how many cores there are. It aims for this many tasks, within these sizes.
TASKS, SMALLEST, LARGEST = 32, 8 * MEGABYTE, 128 * MEGABYTE


@dataclass(frozen=True)
class Selection:
    """What a read must give."""

    output: pa.Schema
    condition: str | None
    now: datetime = field(default_factory=lambda: datetime.now(timezone.utc))


class Task(InputPartition):
    """Some splits. They hold no credentials, and repeat themselves, so they are compressed."""

    def __init__(
        self, schema: engine.Schema, selection: Selection, splits: list[bytes], metadata: int | None
    ) -> None:
        parts = (schema.to_bytes(), selection, splits, metadata)
        super().__init__(zlib.compress(pickle.dumps(parts), 1))


def share(
    planned: tuple[engine.Schema, list[tuple[bytes, int | None]]],
    selection: Selection,
    tasks: int | None,
    metadata: int | None = None,
) -> list[Task]:
    """Runs of splits, of about one size."""
    schema, splits = planned
    costs = [UNKNOWN if size is None else size + OPENING for _, size in splits]
    size = sum(costs) / tasks if tasks else min(max(sum(costs) / TASKS, SMALLEST), LARGEST)
    runs: dict[float, list[bytes]] = {}
    before = 0
    for (split, _), cost in zip(splits, costs, strict=True):
        runs.setdefault((before + cost / 2) // size, []).append(split)
        before += cost
    return [Task(schema, selection, run, metadata) for run in runs.values()]


def read(request: Request, task: InputPartition) -> Iterator[pa.RecordBatch]:
    # Where there are no tasks, Spark makes one of `None`.
    if task.value is not None:
        schema, selection, splits, metadata = pickle.loads(zlib.decompress(task.value))
        rows = request.session().read(
            request.path, engine.Schema.from_bytes(schema), selection, splits, metadata
        )
        yield from map(pa.record_batch, rows)

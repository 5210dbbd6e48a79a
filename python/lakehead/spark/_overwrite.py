"""An overwrite removes only the rows that its frame has read from the table.

Spark plans a frame's splits once, and tells a Python writer nothing of them. So the first task of a
read names its snapshot, and `save` looks for that in the frame's plan and passes it on as an option.
"""

from __future__ import annotations

import json
import pickle
from collections.abc import Iterator
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple

from pyspark.sql.datasource import InputPartition
from pyspark.sql.readwriter import DataFrameWriter

from lakehead.spark._request import SNAPSHOTS

MARK = "_lakehead_seen"


class Seen(NamedTuple):
    when: datetime
    table: str
    snapshot: str


def mark(task: InputPartition, seen: Seen) -> None:
    setattr(task, MARK, seen)


def pass_on_snapshots() -> None:
    set_format, save = DataFrameWriter.format, DataFrameWriter.save
    if hasattr(save, MARK):
        return

    @wraps(set_format)
    def noting_format(self: Any, source: str) -> Any:
        self._lakehead_format = source
        return set_format(self, source)

    @wraps(save)
    def noting_reads(
        self: Any, path: str | None = None, format: str | None = None, *rest: Any, **named: Any
    ) -> None:
        if (format or getattr(self, "_lakehead_format", "")).lower() == "lakehead":
            # The oldest read of a table counts, so that no row goes which any of them has missed.
            seen = sorted(reads(self._df._jdf.queryExecution().analyzed()), reverse=True)
            self.option(SNAPSHOTS, json.dumps({read.table: read.snapshot for read in seen}))
        save(self, path, format, *rest, **named)

    setattr(noting_reads, MARK, True)
    for method, wrapper in (("format", noting_format), ("save", noting_reads)):
        setattr(DataFrameWriter, method, wrapper)


def reads(plan: Any) -> Iterator[Seen]:
    for subquery in items(plan.subqueriesAll()):
        yield from reads_of_leaves(subquery)
    yield from reads_of_leaves(plan)


def reads_of_leaves(plan: Any) -> Iterator[Seen]:
    for leaf in items(plan.collectLeaves()):
        if leaf.nodeName() == "DataSourceV2Relation" and leaf.table().name().lower() == "lakehead":
            scan = leaf.table().newScanBuilder(leaf.options()).build()
            for task in scan.toBatch().planInputPartitions()[:1]:
                if seen := getattr(pickle.loads(task.pickedPartition()), MARK, None):
                    yield seen


def items(sequence: Any) -> Iterator[Any]:
    iterator = sequence.iterator()
    while iterator.hasNext():
        yield iterator.next()

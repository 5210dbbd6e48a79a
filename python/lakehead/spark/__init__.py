"""Lakehead as the Spark data source `lakehead`. The driver and every executor need this package."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakehead._native import require
from lakehead.errors import UnsupportedError, _warn

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]


def register(spark: SparkSession, *, pushdown: bool | None = None) -> None:
    """Offers `format("lakehead")` to `read`, `write`, `readStream` and `writeStream`.

    The option `where` prunes. Spark's own filters do not, even with `pushdown`: it keeps one plan
    for each `load()`, so a frame that was pruned for one filter would lack rows for the next.
    """
    require("pyspark", "lakehead.spark")
    require("pyarrow", "lakehead.spark")
    if tuple(map(int, spark.version.split(".")[:2])) < (4, 2):
        raise UnsupportedError(f"this is Spark {spark.version}. Lakehead needs 4.2 or later.")
    from lakehead.spark._overwrite import pass_on_snapshots
    from lakehead.spark._partition_by import pass_on_partition_by
    from lakehead.spark._source import Source

    if pushdown:
        _warn("Spark's filters cannot prune safely. Give the condition as the option where.")
    pass_on_partition_by()
    pass_on_snapshots()
    spark.dataSource.register(Source)

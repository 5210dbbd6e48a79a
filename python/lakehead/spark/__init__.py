"""Lakehead as the Spark data source `lakehead`. The driver and every executor need this package."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakehead._native import require
from lakehead.errors import UnsupportedError, _warn

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]

_PUSHDOWN = "spark.sql.python.filterPushdown.enabled"


def register(spark: SparkSession, *, pushdown: bool | None = None) -> None:
    """Offers `format("lakehead")` to `read`, `write`, `readStream` and `writeStream`.

    The option `where` always prunes. With `pushdown`, so do the filters that Spark pushes, but each
    `load()` must then serve one filter: Spark keeps one plan for it, whatever is asked next. By
    default it follows `spark.sql.python.filterPushdown.enabled`.
    """
    require("pyspark", "lakehead.spark")
    require("pyarrow", "lakehead.spark")
    if tuple(map(int, spark.version.split(".")[:2])) < (4, 2):
        raise UnsupportedError(f"this is Spark {spark.version}. Lakehead needs 4.2 or later.")
    from lakehead.spark._source import PruningSource, Source

    if pushdown:
        spark.conf.set(_PUSHDOWN, "true")
    elif pushdown is None and (pushdown := str(spark.conf.get(_PUSHDOWN)).lower() == "true"):
        _warn(
            f"{_PUSHDOWN} is on. Spark keeps one plan for each load(), so a frame that was read "
            "with a filter lacks rows when it is read with another. Call load() for each filter, "
            "and register with pushdown=True. Or register with pushdown=False, and prune with "
            "the option where."
        )
    spark.dataSource.register(PruningSource if pushdown else Source)

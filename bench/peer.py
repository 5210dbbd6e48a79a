"""peer.py polars PATH SQL | duckdb SQL: runs SQL in a peer, and prints its time and answer."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path


def polars(path: str, sql: str) -> Callable[[], object]:
    import polars as pl

    def query() -> object:
        table = pl.scan_parquet(path, hive_partitioning=Path(path).is_dir())
        return pl.SQLContext(t=table).execute(sql).collect().row(0)

    return query


def duckdb(sql: str) -> Callable[[], object]:
    import duckdb

    connection = duckdb.connect(
        config={"temp_directory": "", "autoinstall_known_extensions": False}
    )
    connection.execute("SET enable_progress_bar = false")
    return lambda: connection.execute(sql).fetchone()


def main(peer: str, *arguments: str) -> None:
    query = polars(*arguments) if peer == "polars" else duckdb(*arguments)
    started = time.perf_counter()
    answer = query()
    print(json.dumps([time.perf_counter() - started, answer]))


if __name__ == "__main__":
    main(*sys.argv[1:])

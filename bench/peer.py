"""peer.py polars PATH SQL | duckdb SQL | deltalake PATH: prints a peer's time and answer."""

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


def deltalake(path: str) -> Callable[[], object]:
    import pyarrow as pa
    import pyarrow.dataset
    from deltalake import DeltaTable, QueryBuilder

    def count() -> object:
        query = QueryBuilder().register("t", DeltaTable(path))
        return pa.table(query.execute("SELECT count(*) FROM t").read_all())[0][0].as_py()

    return count


def main(peer: str, *arguments: str) -> None:
    peers: dict[str, Callable[..., Callable[[], object]]]
    peers = {"polars": polars, "duckdb": duckdb, "deltalake": deltalake}
    query = peers[peer](*arguments)
    started = time.perf_counter()
    answer = query()
    print(json.dumps([time.perf_counter() - started, answer]))


if __name__ == "__main__":
    main(*sys.argv[1:])

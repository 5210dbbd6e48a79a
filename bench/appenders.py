"""Durable appends of ten rows each, from Python, each engine taking the rows in its own form."""

import sqlite3
import time
from collections.abc import Callable
from functools import partial
from typing import Any

COLUMNS = {
    "id": "BIGINT",
    "ts": "VARCHAR",
    "day": "VARCHAR",
    "region": "VARCHAR",
    "user_id": "BIGINT",
    "kind": "VARCHAR",
    "amount": "DOUBLE",
    "url": "VARCHAR",
}
SCHEMA = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
REGIONS = ("africa", "america", "asia", "europe")
KEYS = ["day", "region"]

Rows = list[tuple[object, ...]]
# What puts rows in the engine's form, which is not timed, and what appends them.
Appender = tuple[Callable[[Rows], Any], Callable[[Any], object]]


def events(append: int) -> Rows:
    at, day, region = "2024-01-01T00:00:00.000Z", "2024-01-01", REGIONS[append % len(REGIONS)]
    url = "https://shop.example.com/p/{:013}".format
    ids = range(append * 10, append * 10 + 10)
    return [(n, at, day, region, n * 7919 % 100_000, "view", n / 100, url(n)) for n in ids]


def dicts(rows: Rows) -> list[dict[str, object]]:
    return [dict(zip(COLUMNS, it, strict=True)) for it in rows]


def lakehead(path: str, history: str = "delta") -> Appender:
    import lakehead

    return dicts, lakehead.create(path, SCHEMA, KEYS, options={"history": history}).append


def sqlite(path: str) -> Appender:
    connection = sqlite3.connect(path)
    connection.executescript(
        f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t ({SCHEMA})"
    )

    def commit(rows: Rows) -> None:
        with connection:
            connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    return list, commit


def deltalake(path: str) -> Appender:
    import pyarrow as pa
    from deltalake import DeltaTable, write_deltalake

    def arrow(rows: Rows) -> pa.Table:
        return pa.Table.from_pylist(dicts(rows))

    table = DeltaTable.create(path, arrow(events(0)).schema, partition_by=KEYS)
    return arrow, lambda rows: write_deltalake(table, rows, mode="append")


def timed(engine: str, path: str, count: int) -> list[float]:
    """The seconds that each append takes."""
    engines: dict[str, Callable[[str], Appender]] = {
        "Lakehead": lakehead,
        "on Iceberg": partial(lakehead, history="iceberg"),
        "SQLite": sqlite,
        "deltalake": deltalake,
    }
    prepare, append = engines[engine](path)
    times = []
    for rows in map(prepare, map(events, range(count))):
        started = time.perf_counter()
        append(rows)
        times.append(time.perf_counter() - started)
    return times

"""Changes to a table of users, and lookups in it, from Python. Each function returns its times."""

import random
import sqlite3
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
Rows = list[dict[str, Any]]

REGIONS = ("africa", "america", "asia", "europe")


def users(ids: Iterable[int]) -> Rows:
    """New values for these users, most of whom move to another partition."""
    return [
        {
            "id": n,
            "name": f"user {n * 31 % 1_000_003}",
            "visits": n % 1000,
            "amount": 1.0,
            "url": f"https://shop.example.com/u/{n:013}",
            "region": REGIONS[n // 7 % len(REGIONS)],
        }
        for n in ids
    ]


def timed(work: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    times = []
    for given in inputs:
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return times


def upserts(engine: str, path: str, rows: int, count: int) -> list[float]:
    """Durable upserts of ten random keys each."""
    batches = [users(random.sample(range(rows), 10)) for _ in range(count)]
    if engine == "SQLite":
        connection = sqlite3.connect(path)
        connection.execute("PRAGMA synchronous = FULL")

        def commit(values: list[tuple[object, ...]]) -> None:
            with connection:
                connection.executemany("INSERT OR REPLACE INTO t VALUES (?, ?, ?, ?, ?, ?)", values)

        return timed(commit, ([tuple(row.values()) for row in it] for it in batches))
    if engine == "deltalake":
        import pyarrow as pa

        return timed(merger(path), map(pa.Table.from_pylist, batches))
    import lakehead

    return timed(lakehead.table(path).upsert, batches)


def merger(path: str) -> Callable[[Any], Any]:
    from deltalake import DeltaTable

    table = DeltaTable(path)

    def merge(rows: Any) -> Any:
        statement = table.merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
        return statement.when_matched_update_all().when_not_matched_insert_all().execute()

    return merge


def lookups(path: str, rows: int, count: int) -> list[float]:
    """Queries for one row each by its key, in one session."""
    import lakehead

    session = lakehead.Session()
    query = "SELECT * FROM '" + path.replace("'", "''") + "' WHERE id = ?"

    def find(key: int) -> None:
        assert [row[0] for row in session.sql(query, [key]).to_rows()] == [key]

    return timed(find, random.sample(range(rows), count))


def tierings(path: str, history: str, count: int) -> list[float]:
    """Each moves one new row from the log to history, and does whatever maintenance is due."""
    import lakehead

    table = lakehead.create(path, "id BIGINT", options={"history": history})

    def tier(number: int) -> None:
        table.append([{"id": number}])
        table.tier()

    return timed(tier, range(count))


def fill_sqlite(path: str, rows: int) -> list[float]:
    connection = sqlite3.connect(path)
    connection.executescript(
        f"""PRAGMA journal_mode = WAL;
        CREATE TABLE t (id INTEGER PRIMARY KEY, name, visits, amount, url, region);
        WITH RECURSIVE ids(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ids WHERE n + 1 < {rows})
        INSERT INTO t SELECT n, 'user ' || n, n % 1000, 0.5, printf('https://shop.example.com/u/%013d', n), 'asia'
        FROM ids"""
    )
    connection.close()
    return []

"""Upserts, deletes and merges in a table of users, who are partitioned by their region."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from measure import OURS, Bench, Figure, Run, quoted, race

ROWS = 10_000_000
UPSERTS = 5_000_000
LOGGED = 100_000
KEYED = "LIVE PRIMARY KEY (id)"


def users(ids: str, amount: str) -> str:
    """A query for the users whose ids a query gives as `id`."""
    return f"""SELECT id, 'user ' || id * 7919 % 1000003 AS name, id * 31 % 1000 AS visits,
        CAST({amount} AS DOUBLE) AS amount, 'https://shop.example.com/u/' || id * 104729 % 1000000007 AS url,
        (['africa', 'america', 'asia', 'europe'])[CAST((id + {amount}) % 4 + 1 AS INT)] AS region FROM ({ids})"""


def scattered(count: int, rows: int) -> str:
    """So many different ids, in no order, from all over the table."""
    return f"SELECT value * 6180339887 % {rows} AS id FROM range(1, {count + 1})"


class Tables:
    """Tables of so many users, each made once, and copied for whatever changes it."""

    def __init__(self, bench: Bench, rows: int) -> None:
        self.bench, self.rows, self.folder = bench, rows, bench.folder / "changes"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def original(self, kind: str) -> Path:
        path = self.folder / kind.replace(" ", "-")
        if not path.exists():
            rows = users(f"SELECT value AS id FROM range({self.rows})", "0")
            self.bench.sql(
                f"COPY ({rows}) TO {quoted(path)} STORED AS {kind} PARTITIONED BY (region)"
            )
            self.bench.sql(f"OPTIMIZE {quoted(path)}; VACUUM {quoted(path)} RETAIN 0 HOURS")
        return path

    def fresh(self, kind: str, name: str = "copy") -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        copy = shutil.copytree(self.original(kind), self.folder / name)
        os.sync()
        return copy

    def changed(self, kind: str, change: Callable[[Path], Run]) -> Run:
        """Times a change to a fresh copy. The answer is how many users there are, and how many have an amount."""
        table = self.fresh(kind)
        done = change(table)
        totals = f"SELECT count(*), sum(amount) FROM {quoted(table)}"
        return Run(done.seconds, done.megabytes, self.bench.sql(totals).answer[0][0])

    def export(self, name: str, count: int, stored_as: str) -> Path:
        rows = users(scattered(count, self.rows), "1")
        self.bench.sql(f"COPY ({rows}) TO {quoted(self.folder / name)} STORED AS {stored_as}")
        return self.folder / name


def jobs(bench: Bench) -> Iterator[Figure]:
    tables = Tables(bench, ROWS)
    yield small_upserts(tables)
    yield ingest(tables, "5 million random upserts into 10 million rows by `ingest`")
    yield from reads(tables)
    yield from statements(tables)
    shutil.rmtree(tables.folder)


def at_ten_times(bench: Bench) -> Iterator[Figure]:
    tables = Tables(bench, ROWS * 10)
    yield ingest(tables, "5 million random upserts into 100 million rows by `ingest`")
    shutil.rmtree(tables.folder)


def small_upserts(tables: Tables) -> Figure:
    def times(engine: str, path: Path, count: int) -> list[float]:
        answer: list[float] = tables.bench.peer(
            "changer", "upserts", engine, path, ROWS, count
        ).answer
        return answer

    paths = {OURS: tables.fresh(KEYED), "SQLite": tables.folder / "users.db"}
    tables.bench.peer("changer", "fill_sqlite", paths["SQLite"], ROWS)
    os.sync()
    seconds: dict[str, list[float]] = {name: [] for name in paths}
    for _ in range(5):
        for name, path in paths.items():
            seconds[name] += times(name, path, 1000)
    seconds["deltalake"] = times("deltalake", tables.fresh("DELTA"), 3)
    work = "a durable upsert of 10 random keys into 10 million rows"
    return Figure(work, {name: median(it) for name, it in seconds.items()})


def ingest(tables: Tables, work: str) -> Figure:
    bench, source = tables.bench, tables.export("upserts", UPSERTS, "JSON")

    def landed(kind: str, added: int) -> Run:
        done = tables.changed(
            kind, lambda table: bench.run(*bench.command("ingest", source, table))
        )
        return Run(done.seconds, done.megabytes, [done.answer[0] - added, done.answer[1]])

    runners = {
        OURS: partial(landed, KEYED, 0),
        "itself appending": partial(landed, "LIVE", UPSERTS),
    }
    return race(work, runners, [tables.rows, UPSERTS])


def reads(tables: Tables) -> Iterator[Figure]:
    bench, logged = tables.bench, tables.fresh(KEYED, "logged")
    bench.sql(f"ALTER TABLE {quoted(logged)} SET TBLPROPERTIES ('tier_age' = '1d')")
    rows = users(scattered(LOGGED, ROWS), "1")
    shares = (
        f"INSERT INTO {quoted(logged)} SELECT * FROM ({rows}) WHERE id % 100 = {n};"
        for n in range(100)
    )
    bench.sql("".join(shares))
    if f"{LOGGED}" not in bench.run(*bench.command("describe", logged, "--format", "json")).answer:
        sys.exit("the changes are not all in the log")
    compacted = shutil.copytree(logged, tables.folder / "compacted")
    bench.run(*bench.command("tier", compacted))
    bench.run(*bench.command("compact", compacted))

    def aggregate(table: Path) -> Run:
        totals = "count(*), sum(amount), avg(visits), max(name)"
        return bench.sql(f"SELECT region, {totals} FROM {quoted(table)} GROUP BY 1 ORDER BY 1")

    runners = {OURS: partial(aggregate, logged), "itself compacted": partial(aggregate, compacted)}
    yield race(
        "an aggregate of those rows, with 100,000 changes in the log",
        runners,
        aggregate(compacted).answer,
        21,
    )

    def lookup(table: Path) -> float:
        times: list[float] = bench.peer("changer", "lookups", table, ROWS, 1000).answer
        return median(times)

    yield Figure("one of those rows by its key, in an open session", {OURS: lookup(compacted)})
    yield Figure("the same, with 100,000 changes in the log", {OURS: lookup(logged)})


def statements(tables: Tables) -> Iterator[Figure]:
    bench, source = tables.bench, tables.export("merged", ROWS // 100, "PARQUET")
    condition = f"id IN ({', '.join(str(n * 6180339887 % ROWS) for n in range(1, 101))})"
    delete = f"DELETE FROM $table WHERE {condition}"
    merge = f"""MERGE INTO $table t USING {quoted(source)} s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""

    def ours(kind: str, statement: str) -> Run:
        return tables.changed(
            kind, lambda table: bench.sql(statement.replace("$table", quoted(table)))
        )

    def theirs(function: str, argument: object) -> Run:
        return tables.changed("DELTA", lambda table: bench.peer(function, table, argument))

    for work, statement, peer, expected in [
        (
            "`DELETE` of 100 scattered rows",
            delete,
            partial(theirs, "deltalake_delete", condition),
            [ROWS - 100, 0],
        ),
        (
            "`MERGE` of 1% of the rows",
            merge,
            partial(theirs, "deltalake_merge", source),
            [ROWS, ROWS // 100],
        ),
    ]:
        yield race(work, {OURS: partial(ours, KEYED, statement), "deltalake": peer}, expected)
        rewriting = {OURS: partial(ours, "DELTA", statement), "deltalake": peer}
        yield race("the same without deletion vectors", rewriting, expected)

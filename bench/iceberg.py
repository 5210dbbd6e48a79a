"""Iceberg tables beside their peers, and beside Lakehead's own plain Parquet and Delta."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from changes import KEYED, ROWS, UPSERTS, Tables
from measure import OURS, Bench, Figure, Run, quoted, race
from partitions import ONE, ONE_ANSWER, ours
from suite import Suite
from tpch import texts

ON_ICEBERG = " OPTIONS (history 'iceberg')"
ON_DELTA = "itself on Delta"
ROUNDS = 5
TIERINGS = 10_000


def jobs(bench: Bench) -> Iterator[Figure]:
    yield one_partition(bench)
    yield tpch(bench)
    yield from histories(bench)
    yield tierings(bench)


def copied(bench: Bench, source: Path, table: Path, clauses: str) -> Path:
    """A copy of a table, which is made if it is missing. A statement leaves the whole or nothing."""
    if not table.exists():
        bench.sql(f"COPY (FROM {quoted(source)}) TO {quoted(f'{table}/')} STORED AS {clauses}")
    return table


def one_partition(bench: Bench) -> Figure:
    table = bench.folder / "1095-days.iceberg"
    copied(bench, bench.data("1095-days"), table, "ICEBERG PARTITIONED BY (day, hour, region)")
    peers = {"Polars": "polars_on_iceberg", "pyiceberg": "pyiceberg_query"}
    theirs = {name: partial(bench.peer, function, table, ONE) for name, function in peers.items()}
    return race(
        "1 of 105,120 partitions in Iceberg",
        {OURS: ours(bench, table, ONE), **theirs},
        ONE_ANSWER,
        ROUNDS,
    )


def tpch(bench: Bench) -> Figure:
    """Lakehead writes both sets of files, so that they differ only in what lists them."""
    queries, answers = texts(bench)
    suites: dict[str, Callable[[], Run]] = {}
    for name, kind in [(OURS, "ICEBERG"), ("itself on Parquet", "PARQUET")]:
        folder = bench.folder / f"tpch-{kind.lower()}"
        for file in bench.data("tpch").glob("*.parquet"):
            copied(bench, file, folder / file.stem, kind)
        suites[name] = Suite(bench, folder, queries, "*").ours
    return race("TPC-H at scale 1 on Iceberg", suites, answers, 9)


def histories(bench: Bench) -> Iterator[Figure]:
    tables, kinds = Tables(bench, ROWS), {OURS: ON_ICEBERG, ON_DELTA: ""}
    seconds: dict[str, list[list[float]]] = {name: [[], []] for name in kinds}
    keyed = {name: tables.fresh(KEYED + kind, name) for name, kind in kinds.items()}
    for _ in range(ROUNDS):
        for name, engine in [(OURS, "on Iceberg"), (ON_DELTA, OURS)]:
            seconds[name][0] += bench.peer(
                "appends", engine, tables.folder / engine / "t", 1000
            ).answer
            seconds[name][1] += bench.peer(
                "changer", "upserts", OURS, keyed[name], ROWS, 1000
            ).answer
    for index, work in enumerate(["append of 10 rows", "upsert of 10 keys"]):
        medians = {name: median(it[index]) for name, it in seconds.items()}
        yield Figure(f"a durable {work}, with history in Iceberg", medians)

    source = tables.export("upserts", UPSERTS, "JSON")

    def landed(kind: str) -> Run:
        return tables.changed(
            kind, lambda table: bench.run(*bench.command("ingest", source, table))
        )

    for work, kind, rows in [("appends", "LIVE", ROWS + UPSERTS), ("upserts", KEYED, ROWS)]:
        runners = {name: partial(landed, kind + history) for name, history in kinds.items()}
        yield race(
            f"5 million {work} by `ingest`, with history in Iceberg",
            runners,
            [rows, UPSERTS],
            ROUNDS,
        )
    shutil.rmtree(tables.folder)


def tierings(bench: Bench) -> Figure:
    """With the usual retention, which keeps every version."""
    folder, seconds = bench.folder / "tierings", {}
    shutil.rmtree(folder, ignore_errors=True)
    for name, history in [(OURS, "iceberg"), (ON_DELTA, "delta")]:
        times = bench.peer("changer", "tierings", folder / history, history, TIERINGS).answer
        seconds[name] = median(times[-1000:])
    sizes = [it.stat().st_size for it in (folder / "iceberg/metadata").glob("*.metadata.json")]
    shutil.rmtree(folder)
    note = f"{len(sizes)} metadata files, of at most {max(sizes) / 1000:.0f} KB"
    return Figure("a tiering, after 10,000", seconds, note)

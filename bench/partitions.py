"""Queries on tables of very many partitions, each named by its path alone."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measure import OURS, Bench, Figure, Run, quoted, race
from s3 import distant_store

TOTALS = "SELECT count(*) AS n, sum(amount) AS s FROM t"
ONE = f"{TOTALS} WHERE day = '2023-01-07' AND hour = 12 AND region = 'asia'"
ONE_ANSWER = [[[100, 4950 * 12]]]
PEERS = ("Polars", "DataFusion", "chdb", "DuckDB")
# A query that takes milliseconds needs more runs for a steady median.
QUICK_ROUNDS = 21


def ours(bench: Bench, table: Path | str, sql: str) -> Callable[[], Run]:
    return partial(bench.sql, sql.replace("FROM t", f"FROM {quoted(table)}"))


def runners(
    bench: Bench, table: Path | str, sql: str, peers: tuple[str, ...] = PEERS
) -> dict[str, Callable[[], Run]]:
    theirs = {name: partial(bench.peer, name.lower(), table, sql) for name in peers}
    return {OURS: ours(bench, table, sql), **theirs}


def one(bench: Bench) -> Iterator[Figure]:
    large, small = bench.data("1095-days"), bench.data("11-days")
    yield race("1 of 105,120 partitions", runners(bench, large, ONE), ONE_ANSWER)
    sizes = {OURS: ours(bench, large, ONE), "itself on 1,056": ours(bench, small, ONE)}
    yield race("the same, beside a smaller table", sizes, ONE_ANSWER, QUICK_ROUNDS)

    def first_rows() -> Run:
        done = ours(bench, large, "SELECT * FROM t LIMIT 10")()
        return Run(done.seconds, done.megabytes, ONE_ANSWER if len(done.answer[0]) == 10 else None)

    limited = {OURS: first_rows, "itself on 1 partition": ours(bench, large, ONE)}
    yield race("`LIMIT 10` on 105,120 partitions", limited, ONE_ANSWER, QUICK_ROUNDS)


def in_delta(bench: Bench) -> Iterator[Figure]:
    large, small = bench.data("1095-days.delta"), bench.data("11-days.delta")
    for table in (large, small):
        # An earlier run has left Lakehead's checkpoint, as the next version.
        for file in (table / "_delta_log").iterdir():
            if not file.name.startswith(f"{0:020}"):
                file.unlink()
    peers = {"Polars": "polars_on_delta", "deltalake": "deltalake_query"}
    theirs = {name: partial(bench.peer, function, large, ONE) for name, function in peers.items()}
    work = "1 of 105,120 partitions in Delta"
    yield race(work, {OURS: ours(bench, large, ONE), **theirs}, ONE_ANSWER, 5)
    for table in (large, small):
        bench.sql(f"OPTIMIZE {quoted(table)}")
    sizes = {OURS: ours(bench, large, ONE), "itself on 1,056": ours(bench, small, ONE)}
    yield race("the same, after Lakehead's checkpoint", sizes, ONE_ANSWER, QUICK_ROUNDS)


def every(bench: Bench) -> Iterator[Figure]:
    answer = [[[105_120 * 100, 4950 * sum(range(24)) * 4 * 1095]]]
    yield race("all 105,120 partitions", runners(bench, bench.data("1095-days"), TOTALS), answer)


def on_s3(bench: Bench) -> Iterator[Figure]:
    """DuckDB is left out, since it would fetch its extension for S3 from the internet."""
    with distant_store(bench, bench.data("90-days")) as (distant, table):
        work = "1 of 8,640 partitions on S3, 20 ms away"
        yield race(work, runners(distant, table, ONE, PEERS[:3]), ONE_ANSWER)


def in_spark(bench: Bench) -> Iterator[Figure]:
    query = partial(bench.peer, "spark", bench.data("1095-days"), ONE)
    sources = {OURS: partial(query, "lakehead"), "Spark's Parquet": partial(query, "parquet")}
    yield Figure("1 of 105,120 partitions in Spark", race("Spark", sources, ONE_ANSWER, 1).seconds)

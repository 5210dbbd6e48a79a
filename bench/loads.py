"""Rows go into a partitioned table. pyarrow then reads what each engine wrote."""

import os
import resource
import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from measure import OURS, Bench, Figure, Run, quoted, race

OPEN_FILES = 256


def ingest(bench: Bench) -> Iterator[Figure]:
    source, out, keys = bench.data("events.jsonl"), bench.folder / "out", "day,region"
    runners = {
        OURS: partial(bench.run, *bench.command("ingest", source, out, "--partition-by", keys)),
        "DuckDB": partial(bench.peer, "duckdb_copy", source, out, keys),
        "deltalake": partial(bench.peer, "deltalake_load", source, out, keys),
    }
    yield load(bench, "5 million JSON events into a partitioned table", runners, out, 5_000_000)


def repartition(bench: Bench) -> Iterator[Figure]:
    source, out = bench.data("shuffled.parquet"), bench.folder / "out"
    runners = {
        OURS: partial(bench.sql, f"COPY {quoted(source)} TO {quoted(out)} PARTITIONED BY (k)"),
        "DuckDB": partial(bench.peer, "duckdb_copy", source, out, "k"),
    }
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, limits[1]))
    figure = load(bench, "10 million shuffled rows into 5,000 partitions", runners, out, 10_000_000)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    yield figure


def load(
    bench: Bench, work: str, runners: Mapping[str, Callable[[], Run]], out: Path, rows: int
) -> Figure:
    amounts: list[int] = []

    def checked(runner: Callable[[], Run]) -> Run:
        shutil.rmtree(out, ignore_errors=True)
        # What the last engine left unwritten would otherwise slow this one's syncs.
        os.sync()
        done = runner()
        count, ids, amount = bench.peer("written", out).answer
        amounts.append(amount)
        return Run(done.seconds, done.megabytes, [count, ids, amount - amounts[0]])

    figure = race(
        work, {name: partial(checked, it) for name, it in runners.items()}, [rows, rows, 0]
    )
    shutil.rmtree(out)
    return figure

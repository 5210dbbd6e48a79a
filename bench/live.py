"""live.py BINARY APPEND FOLDER: small durable appends, and a new reader after many of them."""

import json
import shutil
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from measure import quoted, run

HERE = Path(__file__).parent
ROUNDS = 5
APPENDS = 1000
MANY_APPENDS = 100_000
NAMES = ("id", "ts", "day", "region", "user_id", "kind", "amount", "url")
REGIONS = ("africa", "america", "asia", "europe")

Event = tuple[int, str, str, str, int, str, float, str]


def events(append: int) -> list[Event]:
    """The rows that the example `append` writes."""
    at, day, region = "2024-01-01T00:00:00.000Z", "2024-01-01", REGIONS[append % len(REGIONS)]
    url = "https://shop.example.com/p/{:013}".format
    ids = range(append * 10, append * 10 + 10)
    return [(n, at, day, region, n * 7919 % 100_000, "view", n / 100, url(n)) for n in ids]


def timed(commit: Callable[[list[Event]], None]) -> list[float]:
    """The milliseconds that each append takes."""
    times = []
    for rows in map(events, range(APPENDS)):
        started = time.perf_counter()
        commit(rows)
        times.append((time.perf_counter() - started) * 1000)
    return times


def lakehead(example: str, table: Path, count: int) -> list[float]:
    return [it / 1000 for it in json.loads(run([example, str(table), str(count)]).output)]


def sqlite(path: Path) -> list[float]:
    connection = sqlite3.connect(path)
    connection.executescript(
        f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t {NAMES}"
    )

    def commit(rows: list[Event]) -> None:
        with connection:
            connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    return timed(commit)


def deltalake(path: Path) -> list[float]:
    def arrow(rows: list[Event]) -> pa.Table:
        return pa.table(dict(zip(NAMES, zip(*rows, strict=True), strict=True)))

    table = DeltaTable.create(path, arrow(events(0)).schema, partition_by=["day", "region"])
    return timed(lambda rows: write_deltalake(table, arrow(rows), mode="append"))


def counts(binary: str, ours: Path, theirs: Path) -> tuple[float, float]:
    """The milliseconds in which a new process opens each table and counts its rows."""
    count = [binary, "sql", "--format", "jsonl", f"SELECT count(*) AS n FROM {quoted(ours)}"]
    peer = [sys.executable, str(HERE / "peer.py"), "deltalake", str(theirs)]
    runs = [(run(count), json.loads(run(peer).output)) for _ in range(ROUNDS)]
    for done, (_, rows) in runs:
        if (json.loads(done.output)["n"], rows) != (MANY_APPENDS * 10, APPENDS * 10):
            sys.exit(f"Lakehead counts {done.output}, and deltalake {rows}")
    return median(it.seconds for it, _ in runs) * 1000, median(it[0] for _, it in runs) * 1000


def files(table: Path) -> int:
    return sum(it.is_file() for it in table.rglob("*"))


def main(binary: str, example: str, data: str) -> None:
    folder = Path(data, "live")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    ours: list[float] = []
    theirs: list[float] = []
    for number in range(ROUNDS):
        ours += lakehead(example, folder / f"small-{number}", APPENDS)
        theirs += sqlite(folder / f"{number}.db")
    large, delta = folder / "large", folder / "delta"
    late = lakehead(example, large, MANY_APPENDS)[-ROUNDS * APPENDS :]
    theirs_late = [it for number in range(ROUNDS) for it in sqlite(folder / f"late-{number}.db")]
    commits = deltalake(delta)
    our_count, their_count = counts(binary, large, delta)

    print("| work | Lakehead | peer | its figure |\n|---|--:|---|--:|")
    for work, figure, peer, other in [
        ("a durable append of 10 rows", median(ours), "SQLite", median(theirs)),
        ("the same", median(ours), "deltalake", median(commits)),
        ("the same, after 100,000", median(late), "SQLite, new", median(theirs_late)),
        ("a new reader's count, after those", our_count, "deltalake, after 1,000", their_count),
    ]:
        print(f"| {work} | {figure:.2f} ms | {peer} | {other:.2f} ms |")
    print(f"| files by then | {files(large)} | deltalake, after 1,000 | {files(delta):,} |")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

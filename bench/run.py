"""run.py BINARY FOLDER: times Lakehead beside its peers, and checks every answer."""

import json
import resource
import shutil
import sys
from pathlib import Path

from measure import Run, quoted, run

HERE = Path(__file__).parent
REPEATS = 5
WRITE_REPEATS = 3
OPEN_FILES = 256
TOTALS = "SELECT count(*) AS n, sum(amount) AS s FROM t"
ONE_PARTITION = "day = DATE '2024-06-15' AND hour = 12 AND region = 'asia'"
EVERY_COLUMN = "SELECT max(id), sum(amount), max(score), max(token) FROM t"
WORK = [
    ("1 of 105,120 partitions", "wide", f"{TOTALS} WHERE {ONE_PARTITION}"),
    ("all 105,120 partitions", "wide", TOTALS),
    ("every column of one large file", "large.parquet", EVERY_COLUMN),
]


def median(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda it: it.seconds)[len(runs) // 2]


def peer(*arguments: str) -> tuple[Run, list[object]]:
    """A peer's run, timed without its start-up, and its answer."""
    done = run([sys.executable, str(HERE / "peer.py"), *arguments])
    done.seconds, answer = json.loads(done.output)
    return done, answer


def scan(binary: str, table: Path, sql: str) -> tuple[Run, Run]:
    """The median run of each. They take turns, so that both see the same machine."""
    by_path = sql.replace("FROM t", f"FROM {quoted(table)}")
    ours, theirs = [], []
    for _ in range(REPEATS):
        ours.append(run([binary, "sql", "--format", "jsonl", by_path]))
        done, expected = peer("polars", str(table), sql)
        theirs.append(done)
        if list(json.loads(ours[-1].output).values()) != expected:
            sys.exit(f"{sql}: Lakehead says {ours[-1].output} and Polars {expected}")
    return median(ours), median(theirs)


def write(binary: str, folder: Path) -> tuple[Run, Run]:
    """Each partitions the shuffled file. Polars then reads what Lakehead wrote."""
    source, out = folder / "shuffled.parquet", folder / "written"
    copy = f"COPY (FROM {quoted(source)}) TO {quoted(out)}"
    totals = "SELECT count(*), sum(amount), sum(id * k) FROM t"
    ours, theirs = [], []
    for _ in range(WRITE_REPEATS):
        shutil.rmtree(out, ignore_errors=True)
        theirs.append(peer("duckdb", f"{copy} (FORMAT parquet, PARTITION_BY (k))")[0])
        their_files = len(list(out.glob("*/*.parquet")))
        shutil.rmtree(out)
        ours.append(run([binary, "sql", f"{copy} PARTITIONED BY (k)"]))
    if peer("polars", str(out), totals)[1] != peer("polars", str(source), totals)[1]:
        sys.exit("the rows that Lakehead wrote are not those that it read")
    our_files = len(list(out.glob("*/*.parquet")))
    print(f"Lakehead wrote {our_files} files, and DuckDB {their_files}.", file=sys.stderr)
    shutil.rmtree(out)
    return median(ours), median(theirs)


def report(work: str, peer_name: str, ours: Run, theirs: Run) -> None:
    print(
        f"| {work} | {ours.seconds:.3f} s | {ours.cores:.1f} | {ours.megabytes:.0f} MB "
        f"| {peer_name} | {theirs.seconds:.2f} s | {theirs.megabytes:.0f} MB "
        f"| {theirs.seconds / ours.seconds:.1f}× |",
        flush=True,
    )


def main(binary: str, folder: str) -> None:
    run([sys.executable, str(HERE / "data.py"), folder])
    print("| work | Lakehead | cores | memory | peer | time | memory | ratio |")
    print("|---|--:|--:|--:|---|--:|--:|--:|")
    for work, table, sql in WORK:
        report(work, "Polars", *scan(binary, Path(folder, table), sql))
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    report("10 million rows into 5,000 partitions", "DuckDB", *write(binary, Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])

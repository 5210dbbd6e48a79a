"""run.py BINARY FOLDER: times Lakehead beside Polars, and checks that their answers agree."""

import json
import sys
from pathlib import Path

from measure import Run, run

HERE = Path(__file__).parent
REPEATS = 5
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


def compare(binary: str, table: Path, sql: str) -> tuple[Run, Run]:
    """The median run of each. They take turns, so that both see the same machine."""
    location = str(table).replace("'", "''")
    by_path = sql.replace("FROM t", f"FROM '{location}'")
    ours, theirs = [], []
    for _ in range(REPEATS):
        ours.append(run([binary, "sql", "--format", "jsonl", by_path]))
        theirs.append(run([sys.executable, str(HERE / "peer.py"), str(table), sql]))
        theirs[-1].seconds, expected = json.loads(theirs[-1].output)
        if list(json.loads(ours[-1].output).values()) != expected:
            sys.exit(f"{sql}: Lakehead says {ours[-1].output} and Polars {expected}")
    return median(ours), median(theirs)


def main(binary: str, folder: str) -> None:
    run([sys.executable, str(HERE / "data.py"), folder])
    print("| work | Lakehead | cores | memory | Polars | memory | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, table, sql in WORK:
        ours, theirs = compare(binary, Path(folder, table), sql)
        print(
            f"| {name} | {ours.seconds:.3f} s | {ours.cores:.1f} | {ours.megabytes:.0f} MB "
            f"| {theirs.seconds:.2f} s | {theirs.megabytes:.0f} MB "
            f"| {theirs.seconds / ours.seconds:.1f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Small durable appends, and a new reader after many of them."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import OURS, Bench, Figure, quoted

ROUNDS = 5
APPENDS = 1000
MANY_APPENDS = 100_000


def appends(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder / "live"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def times(engine: str, name: str, count: int = APPENDS) -> list[float]:
        answer: list[float] = bench.peer("appends", engine, folder / name, count).answer
        return answer

    def in_turns(table: str) -> dict[str, float]:
        seconds: dict[str, list[float]] = {OURS: [], "SQLite": []}
        for number in range(ROUNDS):
            seconds[OURS] += times(OURS, table)
            seconds["SQLite"] += times("SQLite", f"{table}-{number}.db")
        return {name: median(it) for name, it in seconds.items()}

    early = in_turns("small") | {"deltalake": median(times("deltalake", "delta"))}
    yield Figure("a durable append of 10 rows", early)

    times(OURS, "large", MANY_APPENDS)
    yield Figure("the same, after 100,000", in_turns("large"))

    ours = [bench.sql(f"SELECT count(*) FROM {quoted(folder / 'large')}") for _ in range(ROUNDS)]
    theirs = [bench.peer("deltalake_count", folder / "delta") for _ in range(ROUNDS)]
    rows = (MANY_APPENDS + ROUNDS * APPENDS) * 10
    if (ours[0].answer, theirs[0].answer) != ([[[rows]]], [[[APPENDS * 10]]]):
        sys.exit(f"Lakehead counts {ours[0].answer}, and deltalake {theirs[0].answer}")
    yield Figure(
        "a new reader's count after those, and deltalake's after 1,000",
        {OURS: median(it.seconds for it in ours), "deltalake": median(it.seconds for it in theirs)},
        f"{files(folder / 'large')} files, to its {files(folder / 'delta'):,}",
    )
    shutil.rmtree(folder)


def files(table: Path) -> int:
    return sum(it.is_file() for it in table.rglob("*"))

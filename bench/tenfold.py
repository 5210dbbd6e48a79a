"""The main jobs at ten times their size, each beside itself at the usual size."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial

from measure import OURS, Bench, Figure, Run, quoted, race
from partitions import ONE, ONE_ANSWER, QUICK_ROUNDS, TOTALS, ours

USUAL = "itself at a tenth"
EVENTS = 5_000_000


def jobs(bench: Bench) -> Iterator[Figure]:
    tables = {10: bench.data("10950-days"), 1: bench.data("1095-days")}
    sources = {1: bench.data("events.jsonl"), 10: bench.data("tenfold.jsonl")}
    out = bench.folder / "out"

    def one(scale: int) -> Run:
        return ours(bench, tables[scale], ONE)()

    def every(scale: int) -> Run:
        done = ours(bench, tables[scale], TOTALS)()
        return Run(done.seconds, done.megabytes, done.answer[0][0][0] / scale)

    def load(write: Callable[[int], Run], scale: int) -> Run:
        shutil.rmtree(out, ignore_errors=True)
        done = write(scale)
        [[[rows]]] = bench.sql(f"SELECT count(*) FROM {quoted(out)}").answer
        shutil.rmtree(out)
        return Run(done.seconds, done.megabytes, rows / scale)

    def ingest(scale: int) -> Run:
        command = bench.command("ingest", sources[scale], out, "--partition-by", "day,region")
        return bench.run(*command)

    def copy(scale: int) -> Run:
        return bench.sql(
            f"COPY {quoted(sources[scale])} TO {quoted(out)} PARTITIONED BY (day, region)"
        )

    def both(job: Callable[[int], Run]) -> dict[str, Callable[[], Run]]:
        return {OURS: partial(job, 10), USUAL: partial(job, 1)}

    yield race("1 of 1,051,200 partitions", both(one), ONE_ANSWER, QUICK_ROUNDS)
    yield race("all 1,051,200 partitions", both(every), 105_120 * 100)
    yield race("50 million JSON events by `ingest`", both(partial(load, ingest)), EVENTS)
    yield race("the same by `COPY`", both(partial(load, copy)), EVENTS)

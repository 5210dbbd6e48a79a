"""An aggregate over one large text file, whose columns each engine infers."""

from collections.abc import Iterator
from functools import partial

from measure import OURS, Bench, Figure, race
from partitions import ours

QUERY = (
    "SELECT kind, count(*) AS n, sum(amount) AS total, max(user_id) AS last FROM t "
    "WHERE region <> 'asia' GROUP BY kind ORDER BY kind"
)


def aggregates(bench: Bench) -> Iterator[Figure]:
    for format, name in (("JSON", "events.jsonl"), ("CSV", "events.csv")):
        file = bench.data(name)
        theirs = {
            peer: partial(bench.peer, f"{peer.lower()}_text", file, QUERY)
            for peer in ("DuckDB", "Polars")
        }
        work = f"an aggregate over one {format} file of {file.stat().st_size / 1e9:.1f} GB"
        yield race(work, {OURS: ours(bench, file, QUERY), **theirs}, theirs["DuckDB"]().answer, 5)

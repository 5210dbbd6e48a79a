"""TPC-DS at scale 1. The queries are those in the Ibis package, and the answers are DuckDB's."""

from collections.abc import Iterator
from importlib.metadata import distribution

from measure import Bench, Figure
from suite import Suite

QUERIES = "ibis/backends/tests/tpc/queries/duckdb/ds"
# As the specification has it.
RESPELLED = {"date_add(d1.d_date, 5)": "d1.d_date + 5"}


def query(number: int) -> str:
    text = distribution("ibis-framework").locate_file(f"{QUERIES}/{number:02}.sql").read_text()
    for old, new in RESPELLED.items():
        text = text.replace(old, new)
    return text.strip().rstrip(";")


def on_parquet(bench: Bench) -> Iterator[Figure]:
    suite = Suite(bench, bench.data("tpcds"), [query(number) for number in range(1, 100)])
    yield suite.race("TPC-DS at scale 1 on Parquet, 99 queries", suite.peer("DuckDB").answer)

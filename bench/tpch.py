"""TPC-H. The templates, and the answers at scale 1, are the `tpchgen` crate's."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from measure import OURS, Bench, Figure, Run, quoted, race
from suite import Suite

# The values that the answers are for, by the number of the query.
VALUES = {
    1: "90",
    2: "15|BRASS|EUROPE",
    3: "BUILDING|1995-03-15",
    4: "1993-07-01",
    5: "ASIA|1994-01-01",
    6: "1994-01-01|0.06|24",
    7: "FRANCE|GERMANY",
    8: "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    9: "green",
    10: "1993-10-01",
    11: "GERMANY|0.0001",
    12: "MAIL|SHIP|1994-01-01",
    13: "special|requests",
    14: "1995-09-01",
    15: "1996-01-01",
    16: "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    17: "Brand#23|MED BOX",
    18: "300",
    19: "Brand#12|Brand#23|Brand#34|1|10|20",
    20: "forest|1994-01-01|CANADA",
    21: "SAUDI ARABIA",
    22: "13|31|23|29|30|18|17",
}
LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}
# The same text must mean the same to every engine. DataFusion would work Q6's bounds out as floats.
RESPELLED = {
    " day (3)": " day",
    "0.06 - 0.01": "0.05",
    "0.06 + 0.01": "0.07",
    "revenue:s": "revenue0",
}
Q6 = (
    "SELECT sum(l_extendedprice * l_discount) FROM t WHERE l_shipdate >= '1994-01-01' AND "
    "l_shipdate < '1995-01-01' AND l_discount BETWEEN CAST('0.05' AS DECIMAL(15, 2)) AND "
    "CAST('0.07' AS DECIMAL(15, 2)) AND l_quantity < 24"
)

Answer = list[list[Any]]


def texts(bench: Bench) -> tuple[list[str], list[Answer]]:
    pairs = json.loads(bench.run(bench.binaries / "tpch-texts").answer)
    queries = [query(number, template) for number, (template, _) in enumerate(pairs, start=1)]
    return queries, [answer(number, rows) for number, (_, rows) in enumerate(pairs, start=1)]


def answer(number: int, text: str) -> Answer:
    rows = [it.split("|") for it in text.strip("\n").splitlines()[1:]]
    if number == 11:
        # The crate has cut the last two digits from each key.
        keys = (int(key.strip() or 0) * 100 for key, _ in rows)
        return [[(key, key + 99), row[1]] for key, row in zip(keys, rows, strict=True)]
    if number == 17:
        # The published average was worked out with fewer digits.
        return [[(float(rows[0][0]) - 0.05, float(rows[0][0]) + 0.05)]]
    return rows


def query(number: int, template: str) -> str:
    values = VALUES[number].split("|")
    text = re.sub(r":(\d+)", lambda it: values[int(it[1]) - 1], template)
    for old, new in RESPELLED.items():
        text = text.replace(old, new)
    first, *rest = (it.strip() for it in text.split(";"))
    if view := re.fullmatch(r"create view (.*?\)) as(.*)", first, re.DOTALL):
        first = f"with {view[1]} as ({view[2]}) {rest[0]}"
    return first + (f" limit {LIMITS[number]}" if number in LIMITS else "")


def shuffled(query: str, dice: Random) -> str:
    """The tables of each FROM in another order."""

    def shuffle(found: re.Match[str]) -> str:
        tables = found[1].split(",")
        dice.shuffle(tables)
        return f"from {', '.join(tables)} where"

    return re.sub(r"\bfrom\s([\w\s]+(?:,[\w\s]+?)+)\swhere\b", shuffle, query)


def on_parquet(bench: Bench) -> Iterator[Figure]:
    folder, (queries, answers) = bench.data("tpch"), texts(bench)
    suite = Suite(bench, folder, queries)
    yield suite.race("TPC-H at scale 1 on Parquet, 22 queries", answers, ("DuckDB", "DataFusion"))
    dice = Random(0)
    mixed = Suite(bench, folder, [shuffled(it, dice) for it in queries])
    runners: dict[str, Callable[[], Run]] = {
        OURS: mixed.ours,
        "DuckDB": partial(mixed.peer, "DuckDB"),
        "itself as written": suite.ours,
    }
    yield race("the same, with each `FROM` shuffled", runners, answers)


def at_scale_ten(bench: Bench) -> Iterator[Figure]:
    """The answers are DuckDB's. The share in query 11 shrinks with the scale."""
    queries = [it.replace("0.0001", "0.00001") for it in texts(bench)[0]]
    suite = Suite(bench, bench.data("tpch10"), queries)
    # Rows of query 11 that have one value may come in any order.
    queries[10] += ", ps_partkey"
    answers = suite.peer("DuckDB").answer
    whole = suite.race("TPC-H at scale 10", answers)
    yield whole
    limited = race(
        "the same, with `--memory-limit 1GB`",
        {OURS: partial(suite.ours, "--memory-limit", "1GB")},
        answers,
        1,
    )
    limited.seconds["itself without"] = whole.seconds[OURS]
    yield limited


def on_orc(bench: Bench) -> Iterator[Figure]:
    bench.data("tpch")
    file = bench.data("lineitem.orc")
    runners = {
        OURS: partial(bench.sql, Q6.replace("FROM t", f"FROM {quoted(file)}")),
        "chdb": partial(bench.peer, "chdb", file, Q6),
    }
    yield race("TPC-H Q6 on ORC", runners, [texts(bench)[1][5]], 7)

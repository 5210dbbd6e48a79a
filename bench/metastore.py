"""One partition of a table that a Hive metastore lists, beside Spark."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from measure import HERE, OURS, Bench, Figure, quoted, race

DAYS, SHOPS = 200, 100
ROWS = f"""SELECT value AS amount, CAST(DATE '2026-01-01' + CAST(value % {DAYS} AS INT) AS VARCHAR) AS day,
    CAST(value / {DAYS} % {SHOPS} AS INT) AS shop FROM range({DAYS * SHOPS})"""
ONE = "SELECT count(*) AS n, sum(amount) AS s FROM default.t WHERE day = '2026-01-08' AND shop = 3"


def one(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder / "metastore"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    serve = [
        sys.executable,
        os.fspath(HERE.parent / "python/tests/servers.py"),
        "hive",
        str(folder),
    ]
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        url = json.loads(server.stdout.readline() if server.stdout else "")["url"]
        ours = partial(bench.sql, ONE, "--catalog", url)
        for table, rows in [("t", ROWS), ("small", f"{ROWS} LIMIT 1")]:
            clauses = f"PARTITIONED BY (day, shop) LOCATION {quoted(folder / table)}"
            bench.sql(f"CREATE TABLE {table} {clauses} AS {rows}", "--catalog", url)
        theirs = partial(bench.peer, "spark_on_metastore", url, ONE)
        work = f"1 of {DAYS * SHOPS:,} partitions through a Hive metastore"
        yield race(work, {OURS: ours, "Spark": theirs}, [[[1, 3 * DAYS + 7]]])
    shutil.rmtree(folder)

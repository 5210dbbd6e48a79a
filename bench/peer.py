"""peer.py PATH SQL: runs SQL over the table `t` in Polars, and prints its time and answer."""

import json
import sys
import time
from pathlib import Path

import polars as pl


def main(path: str, sql: str) -> None:
    started = time.perf_counter()
    table = pl.scan_parquet(path, hive_partitioning=Path(path).is_dir())
    answer = pl.SQLContext(t=table).execute(sql).collect().row(0)
    print(json.dumps([time.perf_counter() - started, answer]))


if __name__ == "__main__":
    main(*sys.argv[1:])

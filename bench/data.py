"""data.py FOLDER: makes the benchmark's tables, each only if it is not there yet."""

import sys
from collections.abc import Callable
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

DAYS = 1095
REGIONS = ("africa", "america", "asia", "europe")
ROW_GROUPS = 100
SHUFFLED_ROWS = 10_000_000
SHUFFLED_KEYS = 5000
ROW_GROUP_ROWS = 1 << 20


def made(path: Path, make: Callable[[Path], None]) -> Path:
    """`path`, made under another name first so that an interrupted run leaves no half."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{path.name}")
        make(unfinished)
        unfinished.rename(path)
    return path


def wide_table(root: Path) -> None:
    """A partition of 100 rows for each day, hour and region: 105,120 in all."""
    ids = np.arange(100)
    days = (date(2023, 1, 1) + timedelta(offset) for offset in range(DAYS))
    for day, hour, region in product(days, range(24), REGIONS):
        folder = root / f"day={day}" / f"hour={hour}" / f"region={region}"
        folder.mkdir(parents=True, exist_ok=True)
        rows = pa.table({"id": ids, "amount": ids * (hour + day.day)})
        parquet.write_table(rows, folder / "part-0.parquet")


def large_file(path: Path) -> None:
    """About 105 million rows that compress badly, in row groups of the usual size."""
    random = np.random.default_rng(0)

    def row_group(index: int) -> pa.Table:
        noise = random.integers(0, 1 << 62, ROW_GROUP_ROWS)
        columns = {
            "id": np.arange(ROW_GROUP_ROWS) + index * ROW_GROUP_ROWS,
            "amount": noise % 10_000,
            "score": random.random(ROW_GROUP_ROWS),
            "token": pa.array(noise).cast(pa.string()),
        }
        return pa.table(columns)

    with parquet.ParquetWriter(path, row_group(0).schema) as writer:
        for index in range(ROW_GROUPS):
            writer.write_table(row_group(index))


def shuffled_file(path: Path) -> None:
    """Rows of about 90 bytes, in which each of 5,000 keys follows the last."""
    random = np.random.default_rng(0)
    ids = np.arange(SHUFFLED_ROWS)
    texts = {
        name: pa.array(random.integers(0, 1 << 62, SHUFFLED_ROWS)).cast(pa.string())
        for name in ("user", "session", "token")
    }
    rows = pa.table({"id": ids, "amount": ids % 997, **texts, "k": ids % SHUFFLED_KEYS})
    parquet.write_table(rows, path)


if __name__ == "__main__":
    made(Path(sys.argv[1], "wide"), wide_table)
    made(Path(sys.argv[1], "large.parquet"), large_file)
    made(Path(sys.argv[1], "shuffled.parquet"), shuffled_file)

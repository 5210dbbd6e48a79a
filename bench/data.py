"""data.py FOLDER NAME: makes one of the benchmark's tables."""

import io
import json
import subprocess
import sys
import uuid
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from deltalake import DeltaTable
from pyarrow import orc, parquet

REGIONS = ("africa", "america", "asia", "europe")
KINDS = ("view", "click", "search", "cart", "purchase", "refund")
EVENTS = 5_000_000
SHUFFLED_ROWS = 10_000_000
SHUFFLED_KEYS = 5000


def partitions(days: int, root: Path) -> None:
    """A file of 100 rows for each day, hour and region. Its amounts add up to 4,950 × the hour."""
    bodies = [io.BytesIO() for _ in range(24)]
    for hour, body in enumerate(bodies):
        parquet.write_table(pa.table({"id": np.arange(100), "amount": np.arange(100) * hour}), body)
    for offset, hour, region in product(range(days), range(24), REGIONS):
        day = date(2023, 1, 1) + timedelta(offset)
        folder = root / f"day={day}" / f"hour={hour}" / f"region={region}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "part-0.parquet").write_bytes(bodies[hour].getvalue())


def as_delta(days: int, root: Path) -> None:
    """The same files, with one commit and deltalake's checkpoint."""
    partitions(days, root)
    columns = {"id": "long", "amount": "long", "day": "date", "hour": "integer", "region": "string"}
    fields = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}}
        for name, kind in columns.items()
    ]
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["day", "hour", "region"],
        "configuration": {},
    }
    actions: list[object] = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
        {"metaData": metadata},
    ]
    statistics = {
        "numRecords": 100,
        "minValues": {"id": 0},
        "maxValues": {"id": 99},
        "nullCount": {"id": 0},
    }
    for file in sorted(root.rglob("*.parquet")):
        path = file.relative_to(root)
        values = dict(folder.split("=") for folder in path.parent.parts)
        added = {"path": str(path), "partitionValues": values, "size": file.stat().st_size}
        actions.append(
            {
                "add": added
                | {"dataChange": True, "modificationTime": 0, "stats": json.dumps(statistics)}
            }
        )
    (root / "_delta_log").mkdir()
    (root / "_delta_log" / f"{0:020}.json").write_text(
        "".join(json.dumps(action) + "\n" for action in actions)
    )
    DeltaTable(root).create_checkpoint()


def tpc(suite: str, scale: int, folder: Path) -> None:
    generate = ["tpcgen-cli", suite, "parquet", "--quiet", "--scale-factor", str(scale)]
    subprocess.run([*generate, "--output-dir", str(folder)], check=True)


def lineitem_as_orc(path: Path) -> None:
    table = parquet.read_table(path.with_name("tpch") / "lineitem.parquet")
    plain = (
        it.with_type(pa.string()) if it.type == pa.string_view() else it for it in table.schema
    )
    orc.write_table(table.cast(pa.schema(plain)), path, compression="zstd")


def events(path: Path) -> None:
    """JSON lines of about 180 bytes, in the order of their times, over 7 days and 4 regions."""
    random, ids = np.random.default_rng(0), np.arange(EVENTS)
    millis = ((ids + random.random(EVENTS)) * 7 * 86_400_000 / EVENTS).astype("timedelta64[ms]")
    times = pl.Series(np.datetime64("2024-01-01") + millis)

    def numbers(limit: int) -> pl.Series:
        return pl.Series(random.integers(0, limit, EVENTS))

    page, token = numbers(1000).cast(str).str.zfill(3), numbers(10**9).cast(str).str.zfill(9)
    columns = {
        "id": ids,
        "ts": times.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        "day": times.dt.date(),
        "region": pl.Series(REGIONS).gather(numbers(len(REGIONS))),
        "user_id": numbers(100_000),
        "kind": pl.Series(KINDS).gather(numbers(len(KINDS))),
        "amount": random.integers(0, 50_000, EVENTS) / 100,
        "url": "https://shop.example.com/p/" + page + "/" + token,
    }
    pl.DataFrame(columns).write_ndjson(path)


def events_as_csv(path: Path) -> None:
    """Twice over, which takes about as many bytes."""
    pl.concat([pl.read_ndjson(path.with_name("events.jsonl"))] * 2).write_csv(path)


def events_ten_times(path: Path) -> None:
    text = path.with_name("events.jsonl").read_bytes()
    with path.open("wb") as file:
        file.writelines([text] * 10)


def shuffled(path: Path) -> None:
    """Rows of about 90 bytes, in which each of 5,000 keys follows the last."""
    random, ids = np.random.default_rng(0), np.arange(SHUFFLED_ROWS)
    texts = {
        name: pa.array(random.integers(0, 1 << 62, SHUFFLED_ROWS)).cast(pa.string())
        for name in ("user", "session", "token")
    }
    rows = pa.table({"id": ids, "amount": ids % 997, **texts, "k": ids % SHUFFLED_KEYS})
    parquet.write_table(rows, path)


TABLES: dict[str, Callable[[Path], None]] = {
    "10950-days": partial(partitions, 10_950),
    "1095-days": partial(partitions, 1095),
    "90-days": partial(partitions, 90),
    "11-days": partial(partitions, 11),
    "1095-days.delta": partial(as_delta, 1095),
    "11-days.delta": partial(as_delta, 11),
    "tpch": partial(tpc, "tpch", 1),
    "tpch10": partial(tpc, "tpch", 10),
    "tpcds": partial(tpc, "tpcds", 1),
    "lineitem.orc": lineitem_as_orc,
    "events.jsonl": events,
    "events.csv": events_as_csv,
    "tenfold.jsonl": events_ten_times,
    "shuffled.parquet": shuffled,
}


def main(folder: str, name: str) -> None:
    """It is made under another name first, so that an interrupted run leaves no half."""
    unfinished = Path(folder, f"unfinished-{name}")
    unfinished.parent.mkdir(parents=True, exist_ok=True)
    TABLES[name](unfinished)
    unfinished.rename(Path(folder, name))


if __name__ == "__main__":
    main(*sys.argv[1:])

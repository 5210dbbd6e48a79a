"""Iceberg tables that pyiceberg writes, and what it cannot write: delete files and version 3."""

import datetime as dt
import json
import struct
import uuid
import zlib
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog

FILE_PATH, POSITION = 2147483546, 2147483545
STEPS = [-100_000, -1000, -25, -1, 0, 1, 23, 24, 800, 100_000]
EPOCH = dt.datetime(1970, 1, 1)
COLUMNS = {
    "int": pa.array(STEPS, pa.int32()),
    "long": pa.array([it << 33 | 5 for it in STEPS]),
    "decimal": pa.array([Decimal(it * 128) / 100 for it in STEPS], pa.decimal128(12, 2)),
    "date": pa.array([EPOCH.date() + dt.timedelta(it) for it in STEPS]),
    "time": pa.array([dt.time(it % 24, it % 59) for it in STEPS]),
    "timestamp": pa.array([EPOCH + dt.timedelta(hours=it, microseconds=-1) for it in STEPS]),
    "instant": pa.array([it * 3_600_000_000 for it in STEPS], pa.timestamp("us", "UTC")),
    "text": pa.array(
        ["", "a", "ab", "abc", "b/c", "null", "é", "écru", "\U0010ffff" * 3, "z" * 40]
    ),
    "bytes": pa.array([bytes([it % 256]) * (it % 4) for it in STEPS]),
    "double": pa.array([*map(float, STEPS[2:]), float("inf"), float("-inf")]),
    "nan": pa.array([1.0, float("nan"), 2.0, 3.0, 0.0, 5.0]),
    "flag": pa.array([it > 0 for it in STEPS]),
}
TIMES = ["date", "timestamp", "instant"]
SPECS = {
    "identity": [it for it in COLUMNS if it != "nan"],
    "void": ["nan", "text"],
    "bucket[64]": ["int", "long", "decimal", "text", "bytes", *TIMES],
    "truncate[2]": ["int", "long", "decimal", "text", "bytes"],
    "year": TIMES,
    "month": TIMES,
    "day": TIMES,
    "hour": TIMES[1:],
}


def catalog(folder):
    own = SqlCatalog("test", uri=f"sqlite:///{folder}/iceberg.db", warehouse=f"file://{folder}")
    own.create_namespace_if_not_exists("db")
    return own


def create(folder, name, schema, **properties):
    location = f"file://{folder}/{name}"
    return catalog(folder).create_table(
        ("db", name), schema, location=location, properties=properties
    )


def at_path(table):
    """Takes a table out of its catalog."""
    latest = local(table.metadata_location)
    latest.rename(latest.with_name("v1.metadata.json"))
    latest.with_name("version-hint.text").write_text("1")


def local(url):
    return Path(url.removeprefix("file://"))


def with_ids(**columns):
    """Columns that are each given as an id and an array."""
    fields = [
        pa.field(name, values.type, metadata={"PARQUET:field_id": str(number)})
        for name, (number, values) in columns.items()
    ]
    return pa.table([values for _, values in columns.values()], pa.schema(fields))


def read_avro(path):
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        return json.loads(reader.metadata["avro.schema"]), list(reader)


def write_avro(path, schema, records, codec="null"):
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, codec=codec, sync_interval=200)


class Edited:
    """The latest snapshot of a table, changed in place."""

    def __init__(self, table):
        self.root, self.path = local(table.location()), local(table.metadata_location)
        self.list = local(table.current_snapshot().manifest_list)
        # Each data file's entry and its manifest, the oldest first.
        self.files = [
            (entry, manifest)
            for manifest in sorted(read_avro(self.list)[1], key=lambda it: it["sequence_number"])
            for entry in read_avro(local(manifest["manifest_path"]))[1]
        ]

    def metadata(self, change):
        content = json.loads(self.path.read_text())
        change(content)
        self.path.write_text(json.dumps(content))

    def delete_equal(self, like, sequence, **columns):
        ids = [number for number, _ in columns.values()]
        self._parquet(like, sequence, with_ids(**columns), content=2, equality_ids=ids)

    def delete_at(self, like, sequence, positions):
        paths = pa.array([self._data(like)["file_path"]] * len(positions))
        rows = with_ids(file_path=(FILE_PATH, paths), pos=(POSITION, pa.array(positions)))
        self._parquet(like, sequence, rows, content=1)

    def delete_by_vector(self, like, sequence, positions):
        """The bitmap has one container, which is an array."""
        count, path = len(positions), self.root / f"{uuid.uuid4()}.puffin"
        head = (1681511377, 1, 0, 12346, 1, 0, count - 1, 16)
        bitmap = struct.pack(f"<IQIIIHHI{count}H", *head, *positions)
        blob = struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        path.write_bytes(b"PFA1" + blob)
        place = {"content_offset": 4, "content_size_in_bytes": len(blob)}
        place["referenced_data_file"] = self._data(like)["file_path"]
        self._add(like, sequence, path, count, content=1, file_format="PUFFIN", **place)

    def _data(self, like):
        return self.files[like][0]["data_file"]

    def _parquet(self, like, sequence, rows, **fields):
        path = self.root / f"{uuid.uuid4()}-deletes.parquet"
        parquet.write_table(rows, path)
        self._add(like, sequence, path, len(rows), file_format="PARQUET", **fields)

    def _add(self, like, sequence, path, count, **fields):
        """Adds a delete file to the partition of the data file with the number `like`."""
        (entry, manifest), name = self.files[like], self.root / f"metadata/{uuid.uuid4()}.avro"
        schema = read_avro(local(manifest["manifest_path"]))[0]
        known = next(it for it in schema["fields"] if it["name"] == "data_file")["type"]["fields"]
        for number, field, kind in [
            (143, "referenced_data_file", "string"),
            (144, "content_offset", "long"),
            (145, "content_size_in_bytes", "long"),
        ]:
            known.append({"name": field, "type": ["null", kind], "field-id": number})
        fields |= {"file_path": f"file://{path}", "file_size_in_bytes": path.stat().st_size}
        fields |= {"record_count": count, "partition": entry["data_file"]["partition"]}
        write_avro(name, schema, [{"status": 1, "data_file": fields}])
        schema, manifests = read_avro(self.list)
        own = {"manifest_path": f"file://{name}", "content": 1, "sequence_number": sequence}
        write_avro(self.list, schema, [*manifests, manifest | own | {"added_files_count": 1}])

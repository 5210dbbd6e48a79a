"""Avro files as tables and as sources, against fastavro."""

import io
import random
import uuid
from datetime import date, datetime, time, timezone
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest
from jobs import following, ingest, refused, rejects, rows, types
from topics import record

import lakehead


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


POINT = record(
    "geo.Point", x="double", tag=["null", {"type": "enum", "name": "Tag", "symbols": ["A", "B"]}]
)
SCHEMA = record(
    "Everything",
    id="long",
    small="int",
    yes="boolean",
    ratio="float",
    name=["string", "null"],
    raw="bytes",
    four={"type": "fixed", "name": "Four", "size": 4},
    day=logical("int", "date"),
    clock=logical("long", "time-micros"),
    at=logical("long", "timestamp-millis"),
    local=logical("long", "local-timestamp-micros"),
    price=logical("bytes", "decimal", precision=38, scale=3),
    cost=logical("fixed", "decimal", name="Cost", size=3, precision=6, scale=2),
    strange=logical("int", "unheard-of"),
    point=["null", POINT],
    path={"type": "array", "items": "geo.Point"},
    counts={"type": "map", "values": {"type": "array", "items": ["null", "int"]}},
)


def everything(number):
    point = {"x": number / 3, "tag": [None, "A", "B"][number % 3]}
    return {
        "id": number * -(2**40),
        "small": 2**31 - 1 - number,
        "yes": number % 2 == 0,
        "ratio": number / 4,
        "name": "é😀" * (number % 9) if number % 5 else None,
        "raw": bytes(range(number % 7)),
        "four": b"\xff\0ab",
        "day": date(1 + number % 9000, 2, 28),
        "clock": time(23, 59, 59, number),
        "at": datetime(1969, 1, 1, 0, 0, 0, number % 1000 * 1000, timezone.utc),
        "local": datetime(2026, 3, 9, 15, 47, 5, number),
        "price": Decimal(f"-{'9' * 30}.{number % 1000:03}"),
        "cost": Decimal(number - 500) / 100,
        "strange": number,
        "point": point if number % 4 else None,
        "path": [point] * (number % 3),
        "counts": {"a": [number, None], "": []} if number % 2 else {},
    }


def encoded(schema, records, **how):
    fastavro.writer(file := io.BytesIO(), schema, records, **how)
    return file.getvalue()


def write(name, *arguments, **how):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(encoded(*arguments, **how))


def query(text):
    return lakehead.sql(text).to_arrow().to_pylist(maps_as_pydicts="strict")


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_values_are_those_that_fastavro_reads(codec):
    write("a.avro", SCHEMA, map(everything, range(1000)), codec=codec, sync_interval=3000)
    expected = list(fastavro.reader(io.BytesIO(Path("a.avro").read_bytes())))
    assert query("FROM 'a.avro' ORDER BY strange") == expected
    assert query("SELECT path, id FROM 'a.avro' WHERE strange = 5") == [
        {"path": expected[5]["path"], "id": expected[5]["id"]}
    ]
    ingest("a.avro")
    assert (
        query("SELECT * REPLACE (CAST(clock AS TIME) AS clock) FROM 't/' ORDER BY strange")
        == expected
    )


def test_types_that_no_column_has():
    huge, some = Decimal("-" + "7" * 50 + ".05"), uuid.uuid4()
    schema = record(
        "R",
        either=["null", "int", "string"],
        huge=logical("bytes", "decimal", precision=60, scale=2),
        id=logical("string", "uuid"),
    )
    write("a.avro", schema, [{"either": it, "huge": huge, "id": some} for it in (1, "a", None)])
    assert rows("FROM 'a.avro'") == [
        (it, f"{huge:f}", str(some))
        for it in ({"int": 1, "string": None}, {"int": None, "string": "a"}, None)
    ]
    write("b.avro", "long", [1, 2])
    assert query("FROM 'b.avro'") == [{"value": 1}, {"value": 2}]
    write("c.avro", record("Node", next=["null", "Node"]), [{"next": None}])
    with pytest.raises(lakehead.Error, match="Node holds itself"):
        query("FROM 'c.avro'")


def test_folder_is_pruned_and_its_schemas_are_merged():
    write("t/day=1/a.avro", record("R", id="int"), [{"id": 1}])
    write("t/day=2/part-0", record("R", id="long", name="string"), [{"id": 2**40, "name": "b"}])
    write("t/day=2/empty.avro", record("R", id="int"), [])
    assert query("SELECT id, name, day FROM 't/' ORDER BY id") == [
        {"id": 1, "name": None, "day": 1},
        {"id": 2**40, "name": "b", "day": 2},
    ]
    with pytest.raises(lakehead.Error, match="Avro is read, and is not written"):
        lakehead.sql("COPY (SELECT 1 AS a) TO 'out/' STORED AS AVRO")


def test_large_file_is_read_in_splits():
    write(
        "a.avro",
        record("R", id="long", pad="bytes"),
        ({"id": it, "pad": bytes(997)} for it in range(30_000)),
    )
    assert rows("SELECT count(*), count(DISTINCT id) FROM 'a.avro'") == [(30_000, 30_000)]


def test_file_that_grows_lands_a_block_at_a_time():
    whole = encoded(record("R", id="long"), [{"id": it} for it in range(300)], sync_interval=100)
    ends = [it.offset + it.size for it in fastavro.block_reader(io.BytesIO(whole))]
    file = Path("in/day=1/a.avro")
    file.parent.mkdir(parents=True)
    file.write_bytes(whole[: ends[0] + 20])
    assert "cut short" in ingest("in/")
    assert 0 < len(rows()) < 300
    with following("in/") as job, file.open("ab", buffering=0) as growing:
        growing.write(whole[ends[0] + 20 :])
        job.until(rows, [(it, 1) for it in range(300)])


def test_record_that_does_not_fit_is_set_aside_and_replayed():
    write("a.avro", record("R", id="long"), [{"id": 1}, {"id": 2**40}])
    assert "a.avro, record 2" in refused("a.avro", "--schema", "id INT")
    ingest("a.avro", "--schema", "id INT", "--rejects", "bad.jsonl")
    assert rows() == [(1,)] and len(rejects()) == 1
    ingest("bad.jsonl", "--from", "rejects")
    assert rows() == [(1,), (2**40,)]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_damaged_file_gives_rows_or_an_error_that_names_it(codec, rounds):
    whole, chance = (
        encoded(SCHEMA, map(everything, range(30)), codec=codec, sync_interval=500),
        random.Random(1),
    )
    ends = {it.offset + it.size for it in fastavro.block_reader(io.BytesIO(whole))} | {
        next(fastavro.block_reader(io.BytesIO(whole))).offset
    }
    for number in range(rounds):
        damaged, at = bytearray(whole), chance.randrange(1, len(whole))
        damaged[at] ^= 1 << chance.randrange(8)
        Path("a.avro").write_bytes(damaged if number % 3 else whole[:at])
        try:
            lakehead.sql("FROM 'a.avro'").to_arrow()
            assert number % 3 or at in ends
        except lakehead.Error as error:
            assert "a.avro" in str(error) and "gave up" not in str(error)


def test_file_of_one_large_block_lands_with_its_own_columns():
    pad = random.Random(1).randbytes(3_000_000)
    write("a.avro", record("R", id="long", pad="bytes"), [{"id": 1, "pad": pad}])
    ingest("a.avro")
    assert list(types()) == ["id", "pad"]


def test_later_schema_widens_a_float_and_the_values_of_a_map():
    def schema(number, **fields):
        return record("R", x=number, m={"type": "map", "values": record("V", **fields)})

    write("in/1.avro", schema("float", a="long"), [{"x": 0.5, "m": {"k": {"a": 1}}}])
    ingest("in/")
    later = {"x": 0.1234567890123, "m": {"k": {"a": 2, "b": 3}}}
    write("in/2.avro", schema("double", a="long", b="long"), [later])
    ingest("in/")
    assert rows() == [tuple(later.values()), (0.5, {"k": {"a": 1, "b": None}})]


def test_text_that_a_stored_integer_would_change_is_set_aside():
    write("in/1.avro", record("R", id="long"), [{"id": 1}])
    ingest("in/")
    write("in/2.avro", record("R", id="string"), [{"id": "2"}, {"id": "007"}])
    ingest("in/", "--rejects", "bad.jsonl")
    assert rows() == [(1,), (2,)] and len(rejects()) == 1


def test_branches_of_one_short_name_and_items_of_no_bytes_are_read():
    branches = [record("v1.Event", a="long"), record("v2.Event", b="long")]
    schema = record("R", e=branches, n={"type": "array", "items": "null"})
    write("a.avro", schema, [{"e": ("v2.Event", {"b": 2}), "n": [None] * 3}])
    assert rows("SELECT e['Event_2']['b'], cardinality(n) FROM 'a.avro'") == [(2, 3)]


def test_text_with_leading_zeros_is_set_aside_within_a_list_too():
    def schema(kind):
        return record("R", xs={"type": "array", "items": kind})

    write("in/1.avro", schema("double"), [{"xs": [1.0]}])
    ingest("in/")
    write("in/2.avro", schema("string"), [{"xs": ["2.50"]}, {"xs": ["007"]}])
    ingest("in/", "--rejects", "bad.jsonl")
    assert rows() == [([1.0],), ([2.5],)] and len(rejects()) == 1

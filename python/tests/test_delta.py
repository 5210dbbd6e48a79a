"""Lakehead writes the Delta tables of other tools, which read the result and write beside it."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyarrow import parquet

import lakehead


def rows(*ids, key="a"):
    return pa.table({"id": pa.array(ids, pa.int64()), "k": [key] * len(ids)})


def by_deltalake(query="SELECT * FROM t ORDER BY id"):
    return pa.table(QueryBuilder().register("t", DeltaTable("t")).execute(query)).to_pylist()


def assert_all_read(*ids):
    assert [row["id"] for row in lakehead.sql("FROM 't' ORDER BY id").to_dicts()] == list(ids)
    assert [row["id"] for row in by_deltalake()] == list(ids)
    assert sorted(pl.read_delta("t")["id"]) == list(ids)


def commit(version, *actions):
    path = Path(f"t/_delta_log/{version:020}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def definition(fields, readers=(), writers=(), keys=(), **configuration):
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": [*readers], "writerFeatures": [*readers, *writers]}
    metadata = {
        "id": "0b6f1a52-6f0e-4c3b-9d57-0c1d2e3f4a5b",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [*keys],
        "configuration": configuration,
    }
    return {"protocol": protocol}, {"metaData": metadata}


def field(name, kind, **metadata):
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


def test_each_tool_reads_what_the_other_has_written_through_checkpoints():
    write_deltalake("t", rows(0), partition_by=["k"])
    for id in range(1, 25, 2):
        lakehead.sql("INSERT INTO 't' VALUES ($1, $2)", [id, f"k {id % 3}%"])
        write_deltalake("t", rows(id + 1), mode="append")
    DeltaTable("t").delete("id = 3")
    lakehead.sql("INSERT OVERWRITE 't' VALUES (100, 'a'); OPTIMIZE 't'; VACUUM 't' RETAIN 0 HOURS")
    DeltaTable("t").cleanup_metadata()
    assert_all_read(1, *range(5, 25, 2), 100)
    assert pl.scan_delta("t").filter(pl.col("id") > 99).collect()["k"].to_list() == ["a"]


def test_writers_of_both_tools_at_once_lose_no_row():
    write_deltalake("t", rows(0))

    def theirs():
        for id in range(1, 11):
            write_deltalake("t", rows(id), mode="append")

    with ThreadPoolExecutor() as pool:
        other = pool.submit(theirs)
        for id in range(11, 21):
            lakehead.sql("INSERT INTO 't' VALUES ($1, 'a')", [id])
        other.result()
    assert_all_read(*range(21))


@pytest.mark.parametrize(
    ("constraint", "bad"),
    [("id > 0", "-1, 'a'"), ("id > 0", "NULL, 'a'"), ("k IN ('a', 'b')", "2, 'c'")],
)
def test_constraint_is_enforced(constraint, bad):
    write_deltalake("t", rows(1))
    DeltaTable("t").alter.add_constraint({"sane": constraint})
    with pytest.raises(lakehead.InvalidError, match="breaks the constraint sane"):
        lakehead.sql(f"INSERT INTO 't' VALUES (5, 'a'), ({bad})")
    lakehead.sql("INSERT INTO 't' VALUES (2, 'b')")
    assert_all_read(1, 2)


def test_constraint_means_what_it_does_to_spark():
    constraints = {"delta.constraints.half": 'id / 2 > 0.4 AND k <> "x"'}
    columns = [field("id", "long"), field("k", "string")]
    commit(0, *definition(columns, writers=["checkConstraints"], **constraints))
    lakehead.sql("INSERT INTO 't' VALUES (1, 'a')")
    with pytest.raises(lakehead.InvalidError, match="breaks the constraint half"):
        lakehead.sql("INSERT INTO 't' VALUES (1, 'x')")


def test_append_only_table_takes_no_overwrite():
    write_deltalake("t", rows(1), configuration={"delta.appendOnly": "true"})
    for statement in ("INSERT OVERWRITE 't' VALUES (3, 'a')", "DELETE FROM 't'"):
        with pytest.raises(lakehead.InvalidError, match=r"delta\.appendOnly"):
            lakehead.sql(statement)
    lakehead.sql("INSERT INTO 't' VALUES (2, 'a'); OPTIMIZE 't'")
    assert_all_read(1, 2)


def test_change_feed_shows_inserts_and_overwrites():
    write_deltalake("t", rows(1), configuration={"delta.enableChangeDataFeed": "true"})
    lakehead.sql("INSERT INTO 't' VALUES (2, 'a'); OPTIMIZE 't'")
    lakehead.sql("INSERT OVERWRITE 't' VALUES (3, 'a')")
    changes = pa.table(DeltaTable("t").load_cdf(starting_version=1)).to_pylist()
    assert sorted((row["_commit_version"], row["_change_type"], row["id"]) for row in changes) == [
        (1, "insert", 2),
        (3, "delete", 1),
        (3, "delete", 2),
        (3, "insert", 3),
    ]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_table_with_column_mapping_is_written_under_its_stored_names(mode):
    def mapped(number, name, kind):
        labels = {"id": number, "physicalName": f"col-{number}"}
        return field(name, kind, **{f"delta.columnMapping.{k}": v for k, v in labels.items()})

    nested = {"type": "struct", "fields": [mapped(4, "x y", "long")]}
    columns = [mapped(1, "id", "long"), mapped(2, "k", "string"), mapped(3, "s", nested)]
    mapping = {"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"}
    commit(0, *definition(columns, readers=["columnMapping"], keys=["k"], **mapping))
    lakehead.sql("INSERT INTO 't' VALUES (1, 'a', {'x y': 5})")
    lakehead.sql("ALTER TABLE 't' ADD COLUMN note VARCHAR")
    lakehead.sql("INSERT INTO 't' VALUES (2, 'a', NULL, 'new'); OPTIMIZE 't'")
    expected = [
        {"id": 1, "k": "a", "s": {"x y": 5}, "note": None},
        {"id": 2, "k": "a", "s": None, "note": "new"},
    ]
    assert lakehead.sql("FROM 't' WHERE k = 'a' ORDER BY id").to_dicts() == expected
    assert by_deltalake() == expected
    stored = parquet.read_schema(next(Path("t/col-2=a").glob("*merge*")))
    assert [column.metadata[b"PARQUET:field_id"] for column in stored] == [b"1", b"3", b"5"]


def test_deleted_rows_stay_deleted_through_appends_checkpoints_and_compaction():
    # The positions 3, 4, 7, 11, 18 and 29, as a portable bitmap in Z85.
    inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 44, "cardinality": 6}
    commit(0, *definition([field("id", "long"), field("k", "string")], ["deletionVectors"]))
    parquet.write_table(rows(*range(30)), "t/old.parquet")
    file = {"path": "old.parquet", "partitionValues": {}, "dataChange": True}
    file |= {"size": Path("t/old.parquet").stat().st_size, "modificationTime": 0}
    commit(1, {"add": file | {"stats": '{"numRecords":30}', "deletionVector": vector}})
    left = [id for id in range(30) if id not in (3, 4, 7, 11, 18, 29)]
    for id in range(30, 41):
        lakehead.sql("INSERT INTO 't' VALUES ($1, 'a')", [id])
    assert_all_read(*left, *range(30, 41))
    lakehead.sql("OPTIMIZE 't'")
    assert_all_read(*left, *range(30, 41))
    lakehead.sql("RESTORE 't' TO VERSION AS OF 1")
    assert_all_read(*left)
    lakehead.sql("INSERT OVERWRITE 't' VALUES (50, 'a')")
    assert_all_read(50)


@pytest.mark.parametrize(
    ("actions", "named"),
    [
        (definition([field("id", "long")], writers=["rowTracking"]), "rowTracking"),
        (
            definition([field("id", "long", **{"delta.generationExpression": "1"})]),
            "a generated column, id",
        ),
        (
            definition([field("id", "long")], **{"delta.constraints.odd": "hash(id) > 0"}),
            "the function hash",
        ),
    ],
)
def test_feature_that_cannot_be_honoured_is_refused_by_name(actions, named):
    commit(0, *actions)
    with pytest.raises(lakehead.UnsupportedError, match=named):
        lakehead.sql("INSERT INTO 't' VALUES (1)")
    assert lakehead.sql("FROM 't'").to_rows() == []


def test_table_on_s3_is_written_read_back_in_time_and_vacuumed(s3):
    options, _ = s3
    session = lakehead.Session(options=options)
    table = "'s3://lake/written'"
    session.sql(f"COPY (SELECT 1 AS id, 'a' AS k) TO {table} STORED AS DELTA PARTITIONED BY (k)")
    session.sql(f"INSERT OVERWRITE {table} SELECT id + 1, k FROM {table}")
    assert session.sql(f"FROM {table} VERSION AS OF 0").to_rows() == [(1, "a")]
    assert "Removed 1 file" in session.sql(f"VACUUM {table} RETAIN 0 HOURS").summary
    storage = {f"aws_{name[3:]}": value for name, value in options.items()}
    theirs = pl.read_delta("s3://lake/written", storage_options=storage | {"allow_http": "true"})
    assert theirs.rows() == [(2, "a")]


def test_table_is_opened_at_a_version_or_a_time():
    write_deltalake("t", rows(1))
    then = datetime.now(timezone.utc)
    lakehead.sql("INSERT INTO 't' VALUES (2, 'a')")
    for version in (0, then):
        table = pickle.loads(pickle.dumps(lakehead.table("t", version=version)))
        assert table.scan_polars().collect()["id"].to_list() == [1]
    for version, named in [
        (7, "no version 7"),
        (-1, "from 0 up"),
        (then.replace(tzinfo=None), "zone"),
    ]:
        with pytest.raises(lakehead.InvalidError, match=named):
            lakehead.table("t", version=version)
    lakehead.create("live", "id INT").close()
    with pytest.raises(lakehead.InvalidError, match="past version"):
        lakehead.table("live", version=0).append({"id": 1})


def test_field_that_is_required_within_a_struct_stays_so():
    kind = pa.struct([pa.field("a", pa.int64(), nullable=False), pa.field("b", pa.string())])
    write_deltalake("t", pa.table({"id": [1], "s": pa.array([{"a": 1, "b": "x"}], kind)}))
    lakehead.sql("INSERT INTO 't' (id) VALUES (2); OPTIMIZE 't'")
    [file] = DeltaTable("t").file_uris()
    assert not parquet.read_schema(file).field("s").type.field("a").nullable
    assert [row["s"] for row in by_deltalake()] == [{"a": 1, "b": "x"}, None]
    with pytest.raises(lakehead.InvalidError, match=r"s\.a is NOT NULL"):
        lakehead.sql("INSERT INTO 't' VALUES (3, {'a': NULL, 'b': 'y'})")


def test_column_of_the_change_feed_cannot_be_added():
    write_deltalake("t", rows(1), configuration={"delta.enableChangeDataFeed": "true"})
    with pytest.raises(lakehead.InvalidError, match="_commit_version of its own"):
        lakehead.sql("ALTER TABLE 't' ADD COLUMN _commit_version INT")


def test_length_of_text_is_enforced_and_goes_with_its_type():
    short = {"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"}
    commit(0, *definition([field("s", "string", **short)]))
    with pytest.raises(lakehead.InvalidError, match=r"varchar\(2\)"):
        lakehead.sql("INSERT INTO 't' VALUES ('abc')")
    lakehead.sql("COPY (SELECT 12345 AS s) TO 't' OPTIONS (mode 'replace')")
    assert by_deltalake("SELECT * FROM t") == [{"s": 12345}]


def test_partition_that_two_writers_spell_differently_is_merged():
    noon = datetime(2026, 1, 1, 12, tzinfo=timezone.utc)
    write_deltalake("t", pa.table({"id": [1], "at": [noon]}), partition_by=["at"])
    lakehead.sql("INSERT INTO 't' SELECT id + 1, at FROM 't'; OPTIMIZE 't'")
    assert len(DeltaTable("t").file_uris()) == 1
    assert_all_read(1, 2)


def test_vacuum_keeps_a_file_that_only_a_checkpoint_knows_to_be_recently_replaced():
    write_deltalake("t", rows(1))
    old = Path("t/lakehead-load-1000-old-000000.parquet")
    parquet.write_table(rows(2), old)
    file = {"path": old.name, "partitionValues": {}, "size": old.stat().st_size}
    commit(1, {"add": file | {"dataChange": True, "modificationTime": 0}})
    write_deltalake("t", rows(3), mode="overwrite")
    write_deltalake("t", rows(4), mode="append")
    DeltaTable("t").create_checkpoint()
    for version in range(3):
        Path(f"t/_delta_log/{version:020}.json").unlink()
    assert lakehead.sql("VACUUM 't' DRY RUN").to_rows() == []

"""pyiceberg and Polars read what Lakehead writes, and Lakehead reads and changes what they do."""

import datetime as dt
import json
import shutil
import subprocess
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from conftest import COMMAND
from icebergs import COLUMNS, SPECS, Edited, at_path, catalog, create, local
from pyarrow import parquet
from pyiceberg import expressions, transforms
from pyiceberg.table import StaticTable

import lakehead

pytestmark = pytest.mark.filterwarnings("ignore:reading .* which has the highest number")


def rows(query):
    return lakehead.sql(query).to_rows()


def ids(table="'t/'"):
    return [it for (it,) in rows(f"SELECT id FROM {table} ORDER BY id")]


def opened(path):
    return StaticTable.from_metadata(str(path))


def their_ids(path):
    found = sorted(opened(path).scan().to_arrow()["id"].to_pylist())
    assert sorted(pl.scan_iceberg(opened(path)).collect()["id"]) == found
    return found


def write(data, clauses, name="t"):
    session = lakehead.Session()
    session.register("data", data)
    session.sql(f"COPY (FROM data) TO '{name}/' STORED AS {clauses}")


def ingest(*arguments):
    subprocess.run([COMMAND, "ingest", *arguments], check=True)


@pytest.mark.parametrize("kind", ["ICEBERG", "LIVE OPTIONS (history 'iceberg')"])
def test_every_type_has_the_same_values_for_them(folder, kind):
    columns = {name: values[:3] for name, values in COLUMNS.items() if name != "nan"} | {
        "id": pa.array([0, 1, 2]),
        "float": pa.array([1.5, -0.0, float("inf")], pa.float32()),
        "small": pa.array([1, 2, -3], pa.int8()),
        "unsigned": pa.array([0, 1, 2**64 - 1], pa.uint64()),
        "wide": pa.array([Decimal(10**38 - 1), Decimal(-1), Decimal(0)], pa.decimal128(38, 0)),
        "short": pa.array([Decimal("0.1"), Decimal("-9.9"), None], pa.decimal128(2, 1)),
        "list": pa.array([[1, None], [], None]),
        "struct": pa.array([{"a": 1, "b c": ["x"]}, {"a": None, "b c": None}, None]),
        "map": pa.array([[("k", 1), ("l", None)], [], None], pa.map_(pa.string(), pa.int64())),
    }
    data = pa.table(columns)
    data = pa.concat_tables([data, pa.Table.from_pylist([{"id": 3}], data.schema)])
    write(data[:0], kind)
    session = lakehead.Session()
    session.register("data", data)
    session.sql("INSERT INTO 't/' FROM data; DELETE FROM 't/' WHERE id < 0")
    assert lakehead.sql("FROM 't/' ORDER BY id").to_arrow().to_pylist() == data.to_pylist()
    assert opened(folder / "t").scan().to_arrow().sort_by("id").to_pylist() == data.to_pylist()
    frame = pl.scan_iceberg(opened(folder / "t")).collect().sort("id")
    assert frame.rows() == pl.DataFrame(data).rows()


def spelled(transform, name):
    function, _, width = transform.rstrip("]").partition("[")
    return f'{function}({width + ", " if width else ""}"{name}")'


@pytest.mark.parametrize("transform", [it for it in SPECS if it != "void"])
def test_their_filters_trust_our_partitions_and_statistics(folder, transform):
    for name in SPECS[transform]:
        values = [*COLUMNS[name].to_pylist(), None]
        data = pa.table({"id": range(len(values)), name: pa.array(values, COLUMNS[name].type)})
        write(data, f"ICEBERG PARTITIONED BY ({spelled(transform, name)})", name)
        table = opened(folder / name)
        field = table.schema().find_field(name)
        theirs = table.spec().fields[0].transform.transform(field.field_type)
        [manifest] = table.current_snapshot().manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io):
            file = entry.data_file
            held = parquet.ParquetFile(file.file_path).read()[name].to_pylist()
            stored = (expressions.literal(it).value if it is not None else None for it in held)
            if name != "decimal" or transform != "identity":
                assert {theirs(it) for it in stored} == {file.partition[0]}, name
        frame = pl.scan_iceberg(table)
        for value in values[:-1:3]:
            for operator, expression in [
                ("eq", expressions.EqualTo),
                ("lt", expressions.LessThan),
                ("ge", expressions.GreaterThanOrEqual),
            ]:
                if name == "flag" and operator != "eq":
                    continue
                compare = getattr(type(value), f"__{operator}__")
                expected = [n for n, it in enumerate(values[:-1]) if compare(it, value)]
                found = table.scan(expression(name, value)).to_arrow()["id"].to_pylist()
                assert sorted(found) == expected, (name, operator, value)
                condition = getattr(pl.col(name), operator)(pl.lit(value))
                assert sorted(frame.filter(condition).collect()["id"]) == expected
        assert table.scan(expressions.IsNull(name)).to_arrow()["id"].to_pylist() == [
            len(values) - 1
        ]
        assert len(table.scan(expressions.EqualTo(name, values[1])).plan_files()) <= 2


def test_nan_and_long_text_are_never_pruned_away(folder):
    texts = ["a" * 50, "a" * 40 + "\U0010ffff", "é" * 33]
    write(pa.table({"id": [0, 1, 2], "x": [1.0, float("nan"), -2.0], "s": texts}), "ICEBERG")
    table = opened(folder / "t")
    for condition, expected in [
        (expressions.IsNaN("x"), [1]),
        (expressions.LessThan("x", 0.0), [2]),
        *((expressions.EqualTo("s", text), [n]) for n, text in enumerate(texts)),
    ]:
        assert table.scan(condition).to_arrow()["id"].to_pylist() == expected
    assert pl.scan_iceberg(table).filter(pl.col("x") > 5).collect()["id"].to_list() == [1]


def test_upserts_renames_and_merged_manifests_read_the_same(folder):
    table = lakehead.create(
        "t",
        "id BIGINT, v INT, at DATE",
        ["month(at)", "bucket(2, id)"],
        primary_key="id",
        options={"history": "iceberg"},
    )
    for step in range(20):
        at = dt.date(2026, step % 3 + 1, 1)
        table.upsert([{"id": (step * 3 + n) % 25, "v": step, "at": at} for n in range(9)])
        table.tier()
    lakehead.sql("ALTER TABLE 't/' RENAME COLUMN v TO w; ALTER TABLE 't/' ADD COLUMN v VARCHAR")
    lakehead.sql("UPDATE 't/' SET v = 'new' WHERE id < 5; DELETE FROM 't/' WHERE id = 7")
    theirs, expected = opened(folder / "t"), rows("FROM 't/' ORDER BY id")
    assert [
        tuple(it.values()) for it in theirs.scan().to_arrow().sort_by("id").to_pylist()
    ] == expected
    assert pl.scan_iceberg(theirs).sort("id").collect().rows() == expected
    assert pl.scan_iceberg(theirs).select(pl.len()).collect().item() == 24
    assert theirs.schema().identifier_field_names() == {"id"}
    files, summary = theirs.inspect.files().to_pylist(), theirs.current_snapshot().summary
    for content, total in enumerate(["total-records", "total-position-deletes"]):
        assert (
            int(summary[total])
            == sum(it["record_count"] for it in files if it["content"] == content)
            > 0
        )
    assert len(theirs.inspect.manifests()) < 20


@pytest.mark.parametrize("kind", ["ICEBERG", "LIVE OPTIONS (history 'iceberg')"])
def test_what_they_append_through_a_catalog_is_read_and_followed(folder, kind):
    data = pa.table({"id": [1, 2], "at": [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 2)]})
    write(data, f"{kind} PARTITIONED BY (day(at))")
    ingest("t/", "m/")
    table = catalog(folder).register_table("db.t", opened(folder / "t").metadata_location)
    table.append(data.set_column(0, "id", [[3, 4]]))
    pl.DataFrame(data.set_column(0, "id", [[5, 6]])).write_iceberg(table, "append")
    ingest("t/", "m/")
    assert ids() == ids("'m/'") == [1, 2, 3, 4, 5, 6]
    with pytest.raises(lakehead.UnsupportedError, match="kept by a catalog"):
        lakehead.sql("INSERT INTO 't/' VALUES (7, NULL)")


def test_their_table_at_a_path_is_changed_and_keeps_what_they_set(folder):
    schema = pa.schema(
        [
            pa.field("id", pa.int64(), False),
            ("u", pa.uuid()),
            ("f", pa.binary(2)),
            ("k", pa.string()),
        ]
    )
    table, keys = create(folder, "t", schema, owner="them"), [uuid.uuid4() for _ in range(5)]
    given = [{"id": n, "u": it.bytes, "f": b"ab", "k": "xy"[n % 2]} for n, it in enumerate(keys)]
    table.append(pa.Table.from_pylist(given[:2], schema))
    table.update_spec().add_identity("k").add_field("id", transforms.TruncateTransform(10)).commit()
    table.update_schema().update_column("k", doc="kept").commit()
    table.append(pa.Table.from_pylist(given[2:4], schema))
    at_path(table)
    lakehead.sql(f"INSERT INTO 't/' VALUES (4, '{keys[4]}', X'6162', 'x'); UPDATE 't/' SET id = id")
    lakehead.sql("DELETE FROM 't/' WHERE id = 0; OPTIMIZE 't/'; VACUUM 't/' RETAIN 0 HOURS")
    theirs = opened(folder / "t")
    assert (
        theirs.scan().to_arrow().sort_by("id").to_pylist()
        == pa.Table.from_pylist(given[1:], schema).to_pylist()
    )
    assert (theirs.properties["owner"], theirs.schema().find_field("k").doc) == ("them", "kept")
    assert len(list((folder / "t/data").rglob("*.parquet"))) == 2
    for values, problem in [("NULL, NULL", "NOT NULL"), ("9, 'x'", "no UUID")]:
        with pytest.raises(lakehead.Error, match=problem):
            lakehead.sql(f"INSERT INTO 't/' (id, u) VALUES ({values})")


def test_overwrite_is_refused_where_files_have_an_earlier_spec(folder):
    table = create(folder, "t", pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1, 11]}))
    table.update_spec().add_field("id", transforms.TruncateTransform(10)).commit()
    at_path(table)
    with pytest.raises(lakehead.UnsupportedError, match="partitioned otherwise"):
        lakehead.sql("INSERT OVERWRITE 't/' VALUES (2)")
    assert ids() == [1, 11]


def test_compaction_frees_a_table_of_its_equality_deletes(folder):
    table = create(folder, "t", pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1, 2, 3]}))
    table.append(pa.table({"id": [4, 5]}))
    Edited(table).delete_equal(0, 2, id=(1, pa.array([2])))
    at_path(table)
    lakehead.sql("DELETE FROM 't/' WHERE id = 4; INSERT INTO 't/' VALUES (2); OPTIMIZE 't/'")
    assert ids() == their_ids(folder / "t") == [1, 2, 3, 5]


def test_vacuum_spares_branches_and_tags_until_they_go(folder):
    table = create(folder, "t", pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1]}))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "tag").create_branch(first, "side").commit()
    table.append(pa.table({"id": [2]}), branch="side")
    table.overwrite(pa.table({"id": [3]}))
    at_path(table)
    with pytest.warns(match="side, tag"):
        lakehead.sql("INSERT OVERWRITE 't/' VALUES (4); VACUUM 't/' RETAIN 0 HOURS")
    assert [ids(f"'t/' VERSION AS OF '{it}'") for it in ("tag", "side", "main")] == [
        [1],
        [1, 2],
        [4],
    ]
    assert len(opened(folder / "t").snapshots()) == 3
    lakehead.sql(f"RESTORE 't/' TO VERSION AS OF {first}")
    assert their_ids(folder / "t") == [1]
    latest = local(opened(folder / "t").metadata_location)
    content = json.loads(latest.read_text())
    latest.write_text(json.dumps(content | {"refs": {"main": content["refs"]["main"]}}))
    lakehead.sql("VACUUM 't/' RETAIN 0 HOURS")
    assert (ids(), len(list((folder / "t/data").rglob("*.parquet")))) == ([1], 1)


def test_changes_of_their_table_skip_its_branches_and_show_its_rollbacks(folder):
    table = create(folder, "t", pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1, 2]}))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(first, "side").commit()
    table.append(pa.table({"id": [9]}), branch="side")
    table.delete("id = 1")
    second = table.current_snapshot().snapshot_id
    ingest("t/", "m/", "--primary-key", "id")
    table.append(pa.table({"id": [3]}))
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    table.append(pa.table({"id": [4]}))
    changes = (
        f"SELECT _change_type, id, _commit_version FROM table_changes('t/', {first}, {second})"
    )
    assert sorted(rows(changes)) == [
        ("delete", 1, second),
        ("insert", 1, first),
        ("insert", 2, first),
    ]
    ingest("t/", "m/")
    assert ids() == ids("'m/'") == [1, 2, 4]


def test_rollback_past_tiered_rows_stops_a_live_table_until_it_is_accepted(folder):
    table = lakehead.create("t", "id BIGINT", options={"history": "iceberg"})
    for number in (1, 2):
        table.append([{"id": number}])
        table.tier()
    table.append([{"id": 3}])
    latest = local(opened(folder / "t").metadata_location)
    content = json.loads(latest.read_text())
    content["current-snapshot-id"] = content["refs"]["main"]["snapshot-id"] = 2
    latest.write_text(json.dumps(content))
    with pytest.raises(lakehead.Error, match="tiered offset"):
        ids()
    subprocess.run([COMMAND, "check", "t/", "--accept-history"], check=True)
    assert ids() == [1, 3]


def test_tables_on_s3_are_written_by_their_path_alone(folder, s3):
    options, _ = s3
    session = lakehead.Session(options=options)
    for name, kind in [
        ("plain", "ICEBERG"),
        ("live", f"LIVE OPTIONS (history 'iceberg', log '{folder}/log')"),
    ]:
        path = f"s3://lake/written/{name}"
        session.sql(
            f"COPY (SELECT 1 AS id) TO '{path}' STORED AS {kind} PARTITIONED BY (bucket(2, id))"
        )
        session.sql(
            f"COPY (SELECT 2 AS id) TO '{path}' OPTIONS (mode 'append'); INSERT INTO '{path}' VALUES (3)"
        )
        assert session.sql(f"SELECT sum(id) FROM '{path}'").to_rows() == [(6,)]
        session.sql(f"DELETE FROM '{path}' WHERE id = 1; VACUUM '{path}' RETAIN 0 HOURS")
        theirs = StaticTable.from_metadata(
            path, {key.replace("_", "-"): value for key, value in options.items()}
        )
        assert sorted(theirs.scan().to_arrow()["id"].to_pylist()) == [2, 3]


def test_copy_is_changed_and_vacuumed_without_touching_the_original(folder):
    write(pa.table({"id": [1, 2]}), "ICEBERG", "original")
    shutil.copytree(folder / "original", folder / "t")
    with pytest.warns(match="where other engines will look for its files"):
        lakehead.sql("DELETE FROM 't/' WHERE id = 1; VACUUM 't/' RETAIN 0 HOURS")
    assert (ids(), ids("'original/'")) == ([2], [1, 2])


def test_changes_from_before_an_upgrade_are_refused(folder):
    data = pa.table({"id": [1]})
    table = create(folder, "t", data.schema, **{"format-version": "1"})
    table.append(data)
    with table.transaction() as change:
        change.upgrade_table_version(2)
    table.append(data)
    with pytest.raises(lakehead.Error, match="no sequence numbers"):
        rows(f"FROM table_changes('{local(table.metadata_location)}', 0)")


def test_column_that_they_renamed_and_dropped_is_erased(folder):
    first = pa.table({"id": [1], "a": ["secret"]})
    table = create(folder, "t", first.schema)
    table.update_schema().rename_column("a", "b").commit()
    table.append(first.rename_columns(["id", "b"]))
    table.update_schema().delete_column("b").commit()
    at_path(table)
    lakehead.sql("VACUUM 't/' RETAIN 0 HOURS")
    assert [parquet.read_schema(it).names for it in folder.rglob("*.parquet")] == [["id"]]

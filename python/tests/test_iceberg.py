import datetime as dt
import gzip
import random
import shutil
import uuid

import pyarrow as pa
import pytest
from icebergs import COLUMNS, SPECS, Edited, create, local, read_avro, write_avro
from pyarrow import parquet
from pyiceberg import transforms, types

import lakehead

pytestmark = pytest.mark.filterwarnings("ignore:reading .* which has the highest number")


def rows(query, *parameters):
    return lakehead.sql(query, list(parameters) or None).to_rows()


def numbers(folder, *batches, name="t", **properties):
    table = create(folder, name, pa.schema([("id", pa.int64())]), **properties)
    for batch in batches:
        table.append(pa.table({"id": batch}))
    return table


def ids(table="'t/'"):
    return [it for (it,) in rows(f"SELECT id FROM {table} ORDER BY id")]


@pytest.mark.parametrize("metrics", ["none", "truncate(2)"])
@pytest.mark.parametrize("transform", SPECS)
def test_pruning_through_a_transform_loses_no_row(folder, transform, metrics):
    for name in SPECS[transform]:
        values = pa.concat_arrays([COLUMNS[name], pa.nulls(1, COLUMNS[name].type)])
        data = pa.table({"n": range(len(values)), "v": values})
        table = create(folder, name, data.schema, **{"write.metadata.metrics.default": metrics})
        with table.update_spec() as spec:
            spec.add_field("v", transforms.parse_transform(transform), "p")
        table.append(data[:4])
        table.append(data[4:])
        parquet.write_table(data, "plain.parquet")
        conditions = [("v IS NULL", ()), ("v IS NOT NULL", ())]
        for value in COLUMNS[name].to_pylist():
            conditions += [(f"v {it} ?", (value,)) for it in ("=", "<", ">=")]
        for condition, given in conditions:
            found, expected = (
                rows(f"SELECT n FROM '{it}' WHERE {condition} ORDER BY n", *given)
                for it in (f"{name}/", "plain.parquet")
            )
            assert found == expected, (name, condition, given)
        assert repr(rows(f"FROM '{name}/' ORDER BY n")) == repr(rows("FROM 'plain.parquet'"))


def test_manifests_and_files_that_cannot_match_are_never_opened(folder):
    schema = pa.schema([("id", pa.int64()), ("ts", pa.timestamp("us"))])
    table = create(folder, "t", schema, **{"write.metadata.metrics.default": "none"})
    with table.update_spec() as spec:
        spec.add_field("ts", transforms.DayTransform(), "day")
        spec.add_field("id", transforms.BucketTransform(4), "bucket")
    for day in (1, 2, 3):
        table.append(pa.table([range(20), [dt.datetime(2026, 1, day, 12)] * 20], schema))
    condition = "id = 7 AND ts = '2026-01-02T12:00:00'"
    [task] = table.scan(condition).plan_files()
    for entry, manifest in Edited(table).files:
        if entry["data_file"]["file_path"] != task.file.file_path:
            local(entry["data_file"]["file_path"]).unlink()
        if manifest["sequence_number"] != 2:
            local(manifest["manifest_path"]).unlink(missing_ok=True)
    assert rows(f"SELECT id FROM 't/' WHERE {condition}") == [(7,)]
    with pytest.raises(lakehead.Error, match="avro.*missing"):
        rows("FROM 't/' WHERE id = 7 AND ts < '2026-01-02'")


def test_columns_are_found_by_their_ids_at_any_depth(folder):
    point = pa.struct([("x", pa.int32()), ("y", pa.int32())])
    nested = [("l", pa.list_(point)), ("m", pa.map_(pa.string(), point))]
    schema = pa.schema([("a", pa.int32()), ("b", pa.int32()), ("c", pa.string()), *nested])
    table, xy = create(folder, "t", schema), {"x": 1, "y": 2}
    table.append(pa.table([[1], [2], ["gone"], [[xy, None]], [[("k", xy)]]], schema))
    first = table.current_snapshot().snapshot_id
    for old, new in [("a", "z"), ("b", "a"), ("z", "b"), ("l.x", "z"), ("l.y", "x"), ("m.x", "w")]:
        table.update_schema().rename_column(old, new).commit()
    table.update_schema().delete_column("c").update_column("a", types.LongType()).commit()
    table.update_schema().add_column("c", types.StringType()).commit()
    expected = (2, 1, None, [{"z": 1, "x": 2}, None], 1)
    assert rows("SELECT a, b, c, l, m['k'].w FROM 't/' WHERE a = 2") == [expected]
    assert rows(f"SELECT a, b, c FROM 't/' VERSION AS OF {first}") == [(1, 2, "gone")]


def test_files_without_ids_go_by_the_name_mapping(folder):
    data = pa.table({"id": [1], "home": [{"town": "Oslo"}]})
    parquet.write_table(data, folder / "old.parquet")
    table = create(folder, "t", data.schema)
    table.add_files([f"file://{folder}/old.parquet"])
    table.update_schema().rename_column("id", "n").rename_column("home.town", "city").commit()
    assert rows("SELECT n, home.city FROM 't/'") == [(1, "Oslo")]
    Edited(table).metadata(lambda content: content["properties"].clear())
    with pytest.raises(lakehead.Error, match="old.parquet.*no ids"):
        rows("FROM 't/'")


def test_uuids_are_text(folder):
    values = [uuid.UUID(int=it << 120) for it in (1, 0x7F, 0x80, 0xFF)]
    data = pa.table({"id": pa.array([it.bytes for it in values], pa.uuid())})
    create(folder, "t", data.schema).append(data)
    assert ids() == list(map(str, values))
    assert rows("FROM 't/' WHERE id = ?", str(values[2])) == [(str(values[2]),)]


def test_deletes_apply_by_sequence_number_and_partition(folder):
    schema = pa.schema([("id", pa.int64()), ("shop", pa.string())])
    table = create(folder, "t", schema)
    table.append(pa.table([[10, 11], ["old"] * 2], schema))
    table.update_spec().add_identity("shop").commit()
    for shop in ("x", "y", "x"):
        table.append(pa.table([[1, 2, 3, 4, None], [shop] * 5], schema))
    edited = Edited(table)
    edited.delete_equal(1, 4, id=(1, pa.array([1, None, 10])))
    edited.delete_equal(0, 3, id=(1, pa.array([2, 11])))
    edited.delete_at(2, 3, [2])
    edited.delete_at(3, 3, [0])
    edited.delete_at(3, 4, [1])
    query = "SELECT shop, string_agg(coalesce(id, 0)::text, '' ORDER BY id) FROM 't/' GROUP BY 1"
    assert sorted(rows(query)) == [("old", "10"), ("x", "133440"), ("y", "1240")]
    edited.delete_by_vector(3, 5, [0, 1, 4])
    assert rows("SELECT id FROM 't/' WHERE shop = 'x' ORDER BY id") == [(3,), (3,), (4,), (4,)]
    table.update_schema().delete_column("id").commit()
    assert rows("FROM 't/'").count(("x",)) == 4


def test_default_fills_only_the_files_that_lack_its_column(folder):
    table = numbers(folder, [1])
    with table.update_schema() as update:
        update.add_column("colour", types.StringType())
        update.add_column("rate", types.DoubleType())
    table.append(pa.table({"id": [2, 3], "colour": ["blue", None]}))

    def give_defaults(content):
        content["format-version"] = 3
        content["schemas"][-1]["fields"][1]["initial-default"] = "red"
        content["schemas"][-1]["fields"][2]["initial-default"] = 0.9150000000000001

    Edited(table).metadata(give_defaults)
    assert rows("SELECT id, colour FROM 't/' ORDER BY id") == [(1, "red"), (2, "blue"), (3, None)]
    assert rows("FROM 't/' WHERE colour = 'red'") == [(1, "red", 0.9150000000000001)]


def test_snapshots_branches_and_tags(folder):
    table = numbers(folder, [1])
    first, old = table.current_snapshot(), local(table.metadata_location)
    table.manage_snapshots().create_tag(first.snapshot_id, "it's").commit()
    table.manage_snapshots().create_tag(first.snapshot_id, "2024").commit()
    table.manage_snapshots().create_branch(first.snapshot_id, "audit").commit()
    table.append(pa.table({"id": [2]}))
    table.append(pa.table({"id": [9]}), branch="audit")
    time = dt.datetime.fromtimestamp(first.timestamp_ms / 1000 + 0.0005, dt.timezone.utc)
    for clause, expected in [
        ("", [1, 2]),
        ("VERSION AS OF 'main'", [1, 2]),
        ("VERSION AS OF '2024'", [1]),
        ("VERSION AS OF 'audit'", [1, 9]),
        ("VERSION AS OF 'it''s'", [1]),
        (f"VERSION AS OF {first.snapshot_id}", [1]),
        (f"TIMESTAMP AS OF '{time}'", [1]),
    ]:
        assert ids(f"'t/' {clause}") == expected, clause
    assert ids(f"(FROM 't/' EXCEPT FROM '{old}')") == [2]
    history = [it[0] for it in rows("DESCRIBE HISTORY 't/'")]
    assert history == [table.current_snapshot().snapshot_id, first.snapshot_id]
    with pytest.raises(lakehead.Error, match="no branch or tag called x.*main, 2024, audit, it's"):
        ids("'t/' VERSION AS OF 'x'")
    lakehead.sql("COPY (FROM 't/') TO 'delta/' STORED AS DELTA")
    with pytest.raises(lakehead.Error, match="no branches or tags"):
        ids("'delta/' VERSION AS OF 'audit'")


def test_folder_means_its_hint_and_what_follows_or_else_the_highest_number(folder):
    numbers(folder, [1], [2], name="elsewhere")
    metadata = (folder / "elsewhere").rename("t") / "metadata"
    files = sorted(metadata.glob("*.json"))
    with pytest.warns(match=files[2].name):
        assert ids() == [1, 2]
    for rival, problem in [("00002", "only one was committed"), ("00000", "more than one table")]:
        copy = shutil.copy(files[1], metadata / f"{rival}-rival.metadata.json")
        with pytest.raises(lakehead.Error, match=problem):
            ids()
        copy.unlink()
    (metadata / "version-hint.text").write_text("1\n")
    files[1].rename(metadata / "v1.metadata.json")
    # A catalog has taken the table over, and numbers its files anew.
    latest = files[2].rename(metadata / "00000-new.metadata.json")
    files[0].unlink()
    assert ids() == [1, 2]
    content = latest.read_bytes()
    latest.unlink()
    assert ids() == [1]
    (metadata / "v2.gz.metadata.json").write_bytes(gzip.compress(content))
    assert ids() == [1, 2]
    (metadata / "version-hint.text").write_text("3")
    with pytest.raises(lakehead.Error, match="version-hint.text.*missing"):
        ids()


def test_metadata_file_outside_the_usual_folder(folder):
    table = numbers(folder, [1])
    assert ids(f"'{shutil.copy(local(table.metadata_location), folder)}'") == [1]
    other = {"write.metadata.path": f"file://{folder}/t/other"}
    table.transaction().set_properties(other).commit_transaction()
    table.append(pa.table({"id": [2]}))
    (folder / "t").rename("moved")
    assert ids(f"'moved/other/{local(table.metadata_location).name}'") == [1, 2]


def test_table_that_was_copied_to_s3(folder, s3):
    options, client = s3
    numbers(folder, [1], [2])
    for file in filter(lambda it: it.is_file(), (folder / "t").rglob("*")):
        with client.open_output_stream(f"lake/iceberg/{file.relative_to(folder)}", None) as copy:
            copy.write(file.read_bytes())
    shutil.rmtree(folder / "t")
    session = lakehead.Session(options=options)
    assert session.sql("FROM 's3://lake/iceberg/t/' WHERE id > 1").to_rows() == [(2,)]
    assert len(session.sql("FROM 's3://lake/iceberg/t/' VERSION AS OF 'main'").to_rows()) == 2
    assert len(session.sql("DESCRIBE HISTORY 's3://lake/iceberg/t/'").to_rows()) == 2
    assert sorted(session.table("s3://lake/iceberg/t/").scan_polars().collect()["id"]) == [1, 2]
    for statement in [
        "FROM 's3://lake/iceberg/'",
        "INSERT INTO 's3://lake/iceberg/t/' VALUES (3)",
        "INSERT OVERWRITE 's3://lake/iceberg/t/' VALUES (3)",
        "COPY (SELECT 3 AS id) TO 's3://lake/iceberg/t/' OPTIONS (mode 'replace')",
        "COPY (SELECT 3 AS id) TO 's3://lake/iceberg/t/' OPTIONS (mode 'append')",
        "DELETE FROM 's3://lake/iceberg/t/'",
    ]:
        with pytest.raises(lakehead.Error, match="Iceberg table"):
            session.sql(statement).to_rows()


def test_what_is_not_supported_is_refused_by_name_and_changes_nothing(folder):
    edited = Edited(numbers(folder, [1]))
    before = sorted((folder / "t").rglob("*"))
    for statement in [
        "INSERT INTO 't/' VALUES (2)",
        "COPY (SELECT 2 AS id) TO 't/' OPTIONS (mode 'append')",
        "COPY (SELECT 2 AS id) TO 't/' STORED AS PARQUET OPTIONS (mode 'append')",
        "DELETE FROM 't/'",
        "FROM 't/data/'",
        "DELETE FROM 't/data/' WHERE id = 1",
        "INSERT OVERWRITE 't/data/' VALUES (2)",
        "COPY (SELECT 2 AS id) TO 't/data/k=1/'",
        "COPY (SELECT 2 AS id) TO 't/metadata/' STORED AS PARQUET OPTIONS (mode 'replace')",
        "UPDATE 't/' SET id = 2",
        "ALTER TABLE 't/' ADD COLUMN v INT",
        "OPTIMIZE 't/'",
        "VACUUM 't/' RETAIN 0 HOURS",
    ]:
        with pytest.raises(lakehead.Error, match="Iceberg table"):
            rows(statement)
    assert sorted((folder / "t").rglob("*")) == before
    manifest = local(edited.files[0][1]["manifest_path"])
    schema, [entry] = read_avro(manifest)
    write_avro(
        manifest, schema, [entry | {"data_file": entry["data_file"] | {"file_format": "AVRO"}}]
    )
    with pytest.raises(lakehead.UnsupportedError, match="AVRO"):
        ids()
    edited.metadata(lambda content: content["schemas"][0]["fields"][0].update(type="variant"))
    with pytest.raises(lakehead.UnsupportedError, match="column id.*variant"):
        ids()
    edited.metadata(lambda content: content.update({"format-version": 4}))
    with pytest.raises(lakehead.UnsupportedError, match="version 4"):
        ids()


def test_file_that_is_cut_or_missing_is_named_and_a_flipped_one_never_crashes(folder):
    edited = Edited(numbers(folder, [1, 2], [3, 4]))
    edited.delete_by_vector(0, 3, [0])
    edited.delete_at(1, 3, [1])
    manifests = [local(it["manifest_path"]) for it in read_avro(edited.list)[1]]
    write_avro(edited.list, *read_avro(edited.list), codec="deflate")
    dice = random.Random(1)
    for file in [edited.path, edited.list, *manifests, *edited.root.glob("*.p*")]:
        sound = file.read_bytes()
        for length in [0, len(sound) - 1, *dice.sample(range(len(sound)), 5)]:
            file.write_bytes(sound[:length])
            with pytest.raises(lakehead.Error, match=file.name):
                ids()
        if file != edited.path:
            file.unlink()
            with pytest.raises(lakehead.Error, match=file.name):
                ids()
        for _ in range(40):
            flipped = bytearray(sound)
            flipped[-1 - dice.randrange(min(len(sound), 400))] ^= 1 << dice.randrange(8)
            file.write_bytes(flipped)
            try:
                ids()
            except lakehead.Error as error:
                assert "panic" not in str(error)
        file.write_bytes(sound)
    assert ids() == [2, 3]

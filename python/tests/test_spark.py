"""Real Spark, with two executors in processes of their own."""

import os
import pickle
import shutil
import sys
import zlib
from contextlib import contextmanager
from datetime import date, datetime, timezone
from decimal import Decimal

import icebergs
import pyarrow as pa
import pytest
from conftest import SECRET
from manual import examples
from mocks import Rest, serving
from pyarrow import fs, parquet
from pyiceberg.table import StaticTable
from pyspark import TaskContext
from pyspark.sql import SparkSession, functions

import lakehead
from lakehead.spark._source import Source


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    import pyspark

    home = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        for name, value in {
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": os.path.dirname(pyspark.__file__),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
        }.items():
            patch.setenv(name, value)
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.session.timeZone": "UTC",
        }
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        session = session.getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    lakehead.spark.register(session)
    yield session
    session.stop()


def load(reader, table, **options):
    return reader.format("lakehead").options(**options).load(str(table))


def save(frame, table, mode="append", **options):
    frame.write.format("lakehead").mode(mode).options(**options).save(str(table))


def pump(frame, table, checkpoint, **options):
    """Runs a stream until it has caught up."""
    writer = frame.writeStream.format("lakehead").options(**options).trigger(availableNow=True)
    writer.option("checkpointLocation", str(checkpoint)).start(str(table)).awaitTermination()


def ids(table, session=lakehead):
    return [it for (it,) in session.sql("SELECT id FROM $1 ORDER BY 1", [table])]


def test_polars_spark_and_the_command_read_the_same_log_and_history(spark, folder, command):
    table = lakehead.create("events/", "id BIGINT, note VARCHAR, k INT", "k")
    rows = [{"id": it, "note": f"é {it}" if it % 4 else None, "k": it % 3} for it in range(20)]
    table.append(rows[:12])
    assert table.tier() == 12
    table.append(rows[12:])
    assert table.scan_polars().sort("id").collect().to_dicts() == rows
    assert command("FROM 'events/' ORDER BY id") == rows
    frame = load(spark.read, folder / "events", tasks=2)
    assert sorted((it.asDict() for it in frame.collect()), key=lambda it: it["id"]) == rows
    assert frame.rdd.getNumPartitions() == 2
    assert load(spark.read, folder / "events", history_only=True).count() == 12


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name)
    spark.conf.set(name, value)
    yield
    spark.conf.set(name, before)


def test_partitions_that_an_option_prunes_are_not_opened(spark, sales, damage):
    damage(sales, "day=2026-01-03/region=us")
    condition = "date_part('day', day) = 3 AND (region = 'us' AND id < 312 OR region = 'x')"
    chosen = load(spark.read, sales, where=condition, columns="Item")
    assert chosen.collect() == [(None,), ("item 2",)]
    assert load(spark.read, sales, where="region = 'nowhere'").count() == 0
    with pytest.raises(Exception, match="part-0.parquet"):
        load(spark.read, sales).count()


def test_frame_keeps_its_rows_for_a_second_query_where_spark_pushes_filters(spark, sales):
    with setting(spark, "spark.sql.python.filterPushdown.enabled", "true"):
        lakehead.spark.register(spark)
        frame = load(spark.read, sales)
        assert 0 < frame.where("region = 'us'").count() < frame.count() == len(ids(sales))
    with pytest.warns(lakehead.LakeheadWarning, match="the option where"):
        lakehead.spark.register(spark, pushdown=True)


def test_overwrite_mode_of_the_session_counts_unless_the_write_has_its_own(spark, folder):
    lakehead.sql("COPY (SELECT value AS id, value AS k FROM range(3)) TO 't/' PARTITIONED BY (k)")
    frame = spark.sql("SELECT 7L AS id, 1L AS k")
    with setting(spark, "spark.sql.sources.partitionOverwriteMode", "DYNAMIC"):
        save(frame, folder / "t", "overwrite")
        assert ids(folder / "t") == [0, 2, 7]
        save(frame, folder / "t", "overwrite", partitionOverwriteMode="static")
        assert ids(folder / "t") == [7]


def test_partition_by_of_a_stream_makes_the_folders(spark, folder):
    lakehead.sql("COPY (SELECT value AS id, value AS k FROM range(2)) TO 'in/' STORED AS LIVE")
    writer = load(spark.readStream, folder / "in").writeStream.partitionBy("k").format("lakehead")
    writer = writer.option("checkpointLocation", str(folder / "job")).trigger(availableNow=True)
    writer.start(str(folder / "t")).awaitTermination()
    assert sorted(path.name for path in folder.glob("t/k=*")) == ["k=0", "k=1"]


@pytest.mark.parametrize("format", ["orc", "parquet"])
def test_early_days_and_times_are_those_that_spark_wrote(spark, folder, format):
    days = ["0001-01-01", "1000-03-01", "1582-10-04", "1582-10-15", "1969-12-31", "2400-01-01"]
    frame = spark.createDataFrame([(day,) for day in days], "text STRING").selectExpr(
        "DATE(text) AS day", "TIMESTAMP(text) AS instant", "array(TIMESTAMP_NTZ '2026-01-01') AS n"
    )
    with (
        setting(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY"),
        setting(spark, "spark.sql.parquet.int96RebaseModeInWrite", "LEGACY"),
    ):
        frame.coalesce(1).write.save(str(folder / "t"), format)
    query = "SELECT day::VARCHAR, to_char(instant, 'YYYY-MM-DD'), n[1] FROM 't/' ORDER BY day"
    midnight = datetime.fromisoformat("2026-01-01")
    assert lakehead.sql(query).to_rows() == [(day, day, midnight) for day in days]
    assert lakehead.sql("SELECT count(*) FROM 't/' WHERE day = '0001-01-01'").to_rows() == [(1,)]

    lakehead.sql(f"COPY (SELECT day FROM 't/') TO 'back/' STORED AS {format}")
    back = spark.read.load(str(folder / "back"), format).selectExpr("STRING(day)")
    assert sorted(day for (day,) in back.collect()) == days


def test_int96_is_an_instant(spark, folder):
    with setting(spark, "spark.sql.session.timeZone", "Asia/Tokyo"):
        spark.sql("SELECT TIMESTAMP '2026-01-01 08:00:00' AS ts").write.parquet(str(folder / "t"))
        assert load(spark.read, folder / "t").selectExpr("hour(ts)").collect() == [(8,)]


def test_by_default_one_frame_serves_any_filters(spark, sales):
    frame = load(spark.read, sales)
    assert frame.where("region = 'eu'").count() == 30
    assert frame.where("region = 'us'").union(frame).count() == 90


def test_types_cross_both_ways(spark, folder):
    noon = datetime(2026, 1, 1, 12, tzinfo=timezone.utc)
    table = pa.table(
        {
            "small": pa.array([255], pa.uint8()),
            "large": pa.array([2**64 - 1], pa.uint64()),
            "at": pa.array([1_767_268_800_000_000_001], pa.timestamp("ns", "Asia/Tokyo")),
            "local": pa.array([noon.replace(tzinfo=None)], pa.timestamp("ms")),
            "price": [Decimal("1.50")],
            "bytes": [b"\0"],
            "nested": [{"texts": ["a", None], "day": date(2026, 1, 1)}],
            "tags": pa.array([{"a": 1}], pa.map_(pa.string(), pa.int32())),
        }
    )
    parquet.write_table(table, "t.parquet")
    frame = load(spark.read, folder / "t.parquet").where(functions.col("at") == noon)
    save(frame, folder / "out", stored_as="live")
    expected = table.drop_columns("at").to_pylist(maps_as_pydicts="strict")[0] | {"at": noon}
    assert lakehead.sql("FROM 'out/'").to_dicts() == [expected]


@pytest.mark.parametrize("stored_as", ["parquet", "live"])
def test_writes_append_overwrite_and_replace_partitions(spark, folder, stored_as):
    def numbers(start, end):
        return spark.range(start, end, numPartitions=2).selectExpr("id", "id DIV 2 AS k")

    table = folder / "t"
    save(numbers(0, 4), table, partition_by="k", stored_as=stored_as)
    assert sorted(it.name for it in table.glob("k=*")) == ["k=0", "k=1"]
    save(numbers(4, 6), table)
    save(numbers(3, 4), table, "overwrite", partitionOverwriteMode="dynamic")
    assert ids(table) == [0, 1, 3, 4, 5]
    save(numbers(8, 10), table, "overwrite")
    assert ids(table) == [8, 9]


def test_a_task_that_fails_once_adds_its_rows_once(spark, folder):
    marks = folder / "marks"
    marks.mkdir()

    def flaky(batches):
        context = TaskContext.get()
        (marks / f"{context.partitionId()}-{context.attemptNumber()}").write_text(str(os.getppid()))
        yield from batches
        if (context.partitionId(), context.attemptNumber()) == (1, 0):
            raise RuntimeError("once")

    save(spark.range(50_000, numPartitions=2).mapInArrow(flaky, "id LONG"), folder / "t")
    assert sorted(it.name for it in marks.iterdir()) == ["0-0", "1-0", "1-1"]
    assert str(os.getpid()) not in {it.read_text() for it in marks.iterdir()}
    assert ids(folder / "t") == list(range(50_000))


def test_a_job_that_fails_adds_nothing(spark, folder):
    lakehead.create("t/", "id INT").append([{"id": 1}])
    with pytest.raises(Exception, match="column id.*4294967296"):
        save(spark.range(0, 2**33, 2**32, 2), folder / "t")
    assert ids("t/") == [1]


def test_reads_and_writes_on_s3(spark, s3):
    options, client = s3
    table = "s3://lake/spark/"
    frame = spark.range(40, numPartitions=2).selectExpr("id", "id % 4 AS k")
    save(frame, table, partition_by="k", **options)
    assert ids(table, lakehead.Session(options=options)) == list(range(40))
    for file in client.get_file_info(fs.FileSelector("lake/spark/k=0")):
        with client.open_output_stream(file.path) as damaged:
            damaged.write(b"x" * 100)
    assert load(spark.read, table, where="k > 0", **options).count() == 30

    source = Source({"path": table, **options})
    for task in source.reader(source.schema()).partitions():
        splits = b"".join(pickle.loads(zlib.decompress(task.value))[2])
        assert b"lake/spark/k=" in splits
        assert SECRET.encode() not in zlib.decompress(task.value)


@pytest.mark.parametrize("stored_as", ["live", "parquet"])
def test_a_restarted_stream_and_a_repeated_epoch_add_each_row_once(spark, folder, stored_as):
    source, sink, checkpoint = folder / "source", folder / "sink", folder / "checkpoint"
    table = lakehead.create(source, "id BIGINT, k INT", "k")

    def run():
        frame = load(spark.readStream, source, where="k < 2")
        pump(frame.select("id", "k"), sink, checkpoint, stored_as=stored_as, partition_by="k")

    table.append({"id": it, "k": it % 3} for it in range(3))
    table.tier()
    table.append({"id": it, "k": it % 3} for it in range(3, 6))
    run()
    table.append({"id": it, "k": it % 3, "new": "x"} for it in range(6, 9))
    run()
    assert ids(sink) == [0, 1, 3, 4, 6, 7]
    # As if Spark had died between the table's commit and its own.
    for record in checkpoint.glob("commits/*1*"):
        record.unlink()
    table.append({"id": 9, "k": 0})
    run()
    assert ids(sink) == [0, 1, 3, 4, 6, 7, 9]
    # A new checkpoint is a new stream, whose first epoch is no repeat.
    shutil.rmtree(checkpoint)
    run()
    assert len(ids(sink)) == 14


def test_a_growing_file_is_a_stream_and_a_bad_record_is_named(spark, folder):
    log, sink, checkpoint = folder / "app.jsonl", folder / "sink", folder / "checkpoint"
    log.write_text('{"id": 1}\n')
    pump(load(spark.readStream, log), sink, checkpoint)
    with log.open("a") as file:
        file.write('{"id": 2, "other": true}\n')
    declared = spark.readStream.schema("id LONG")
    pump(load(declared, log), sink, checkpoint)
    assert lakehead.sql("FROM 'sink/' ORDER BY 1").to_rows() == [(1,), (2,)]
    with log.open("a") as file:
        file.write('{"id": "three"}\n')
    with pytest.raises(Exception, match="app.jsonl.*= 3.*three"):
        pump(load(declared, log), sink, checkpoint)


def test_a_topic_is_a_stream(spark, folder):
    from confluent_kafka import Producer

    producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    [broker] = producer.list_topics("clicks").brokers.values()
    for number in range(5):
        producer.produce("clicks", f'{{"id": {number}}}', key=str(number))
    producer.flush()
    topic = f"kafka://{broker.host}:{broker.port}/clicks"
    pump(load(spark.readStream, topic, columns="id, _key"), folder / "sink", folder / "checkpoint")
    assert lakehead.sql("FROM 'sink/' ORDER BY 1").to_rows() == [(it, str(it)) for it in range(5)]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"wehre": "1"}, "unknown option 'wehre'"),
        ({"columns": "nope"}, "names nope"),
        ({"where": "nope = 1"}, "option where.*nope"),
        ({"tasks": "many"}, "'tasks' must be"),
        ({"partition_by": "day"}, "'partition_by' does not apply"),
        ({"path": "nowhere/"}, "nowhere"),
    ],
)
def test_a_bad_option_is_named(sales, options, named):
    with pytest.raises(lakehead.Error, match=named):
        source = Source({"path": str(sales), **options})
        source.reader(source.schema()).partitions()


def test_example_in_the_manual_runs(spark, session, folder):
    session.sql("""
        COPY (SELECT value AS id, value % 12 + 1 AS month, 'JFK' AS origin FROM range(24))
            TO 'flights/' PARTITIONED BY (month);
        COPY (SELECT 5 AS id) TO 'events/' STORED AS LIVE""")
    [(_, text)] = examples("docs/spark.md")
    text = text.replace("s3://lake/", f"{folder}/").replace("/shared/", f"{folder}/")
    exec(text, {"lakehead": lakehead, "spark": spark})  # noqa: S102 - It is the manual's example.
    [stream] = spark.streams.active
    stream.processAllAvailable()
    stream.stop()
    landed = session.sql("SELECT id FROM 'july/' UNION ALL SELECT id FROM 'copy/' ORDER BY 1")
    assert landed.to_rows() == [(5,), (6,), (18,)]


@pytest.mark.parametrize("stored_as", ["parquet", "delta", "live"])
def test_overwrite_removes_only_the_rows_that_its_frame_has_read(spark, folder, stored_as):
    table = str(folder / "t")
    lakehead.sql(f"COPY (SELECT 1 AS id) TO $1 STORED AS {stored_as}", [table])
    lakehead.sql("INSERT INTO $1 VALUES (2)", [table])
    frame = load(spark.read, table)
    assert frame.count() == 2
    lakehead.sql("INSERT INTO $1 VALUES (3)", [table])
    save(frame.selectExpr("id * 10 AS id"), table, "overwrite")
    assert ids(table) == [3, 10, 20]
    if stored_as != "parquet":
        first = [(1,)] if stored_as == "delta" else []
        assert load(spark.read, table, versionAsOf=0).collect() == first


def test_writes_to_a_table_with_a_primary_key_are_upserts(spark, folder):
    def rows(first, last):
        return spark.range(first, last, numPartitions=2).selectExpr("id % 6 AS id", "id AS v")

    save(rows(0, 8), folder / "t", primary_key="id")
    save(rows(14, 16), folder / "t")
    users = lakehead.table(folder / "t")
    users.upsert({"id": 4, "v": -1})
    users.delete({"id": 5})
    expected = [(0, 6), (1, 7), (2, 14), (3, 15), (4, -1)]
    assert sorted(load(spark.read, folder / "t").collect()) == expected
    assert load(spark.read, folder / "t", where="v = 4", columns="v").collect() == []
    pump(load(spark.readStream, folder / "t"), folder / "copy", folder / "job", primary_key="id")
    assert lakehead.sql("FROM 'copy/' ORDER BY id").to_rows() == expected
    save(load(spark.read, folder / "t").where("id < 2"), folder / "t", "overwrite")
    assert lakehead.sql("FROM 't/' ORDER BY id").to_rows() == expected[:2]


def test_reads_an_iceberg_table_without_its_deleted_rows(spark, folder):
    data = pa.table({"id": [1, 2, 3]})
    table = icebergs.create(folder, "t", data.schema)
    table.append(data)
    table.update_schema().rename_column("id", "n").commit()
    icebergs.Edited(table).delete_at(0, 1, [1])
    assert sorted(it.n for it in load(spark.read, folder / "t").collect()) == [1, 3]


def test_writes_an_iceberg_table(spark, folder):
    rows = spark.range(10).selectExpr("id", "date_add(DATE '2026-01-30', CAST(id AS INT)) AS day")
    writer = rows.repartition(2).write.format("lakehead").option("stored_as", "iceberg")
    writer.option("partitioning", "month(day)").mode("append").save(str(folder / "t"))
    replacing = (
        rows.where("id = 1").write.format("lakehead").option("partitionOverwriteMode", "dynamic")
    )
    replacing.mode("overwrite").save(str(folder / "t"))
    theirs = StaticTable.from_metadata(str(folder / "t")).scan("day < '2026-02-02'").to_arrow()
    assert sorted(theirs["id"].to_pylist()) == [1, 2]


def test_table_in_a_rest_catalog_is_read_and_written_with_its_vended_keys(spark, s3):
    with serving(Rest("s3://lake/for-spark")) as rest:
        keys = {name.replace("_", "-"): value for name, value in s3[0].items()}
        rest.vend = lambda: {"config": keys}
        options = {"catalog.warehouse": "w", "catalog.credential": Rest.CREDENTIAL}
        session = lakehead.Session(catalog=rest.url, options=options)
        session.sql("CREATE SCHEMA s; CREATE TABLE s.t (id BIGINT)")
        save(spark.range(3), "s.t", catalog=rest.url, **options)
        found = load(spark.read, "s.t", catalog=rest.url, **options).collect()
        assert sorted(it.id for it in found) == [0, 1, 2]


def test_write_registers_its_partitions(spark, session, folder):
    session.sql("""CREATE TABLE t (id BIGINT) PARTITIONED BY (k BIGINT) STORED AS PARQUET
        LOCATION 't/' OPTIONS (partitions 'catalog')""")
    save(spark.range(2).selectExpr("id", "id AS k"), "t", catalog=str(folder / "catalog.db"))
    assert session.sql("FROM t ORDER BY id").to_rows() == [(0, 0), (1, 1)]

"""Hive's own metastore, with tables that Spark has made, and moto in the place of Glue."""

import json
import random
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
import servers
from conftest import COMMAND
from mocks import Relay, garbled, refusals, serving
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog

import lakehead

SPARK = """
import json, sys
from pyspark.sql import SparkSession
settings = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false", "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1",
    "spark.hadoop.hive.metastore.uris": sys.argv[1]}
spark = SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate()
for line in sys.stdin:
    print(json.dumps([list(it) for it in spark.sql(json.loads(line)).collect()], default=str), flush=True)
"""


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    with servers.hive(tmp_path_factory.mktemp("hive")) as served:
        yield served


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with servers.glue(tmp_path_factory.mktemp("glue")) as served:
        yield served


@pytest.fixture(scope="module")
def spark(hive, tmp_path_factory):
    """Runs statements, and gives the last one's rows. A process has one Spark, so this has its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["env", "SPARK_LOCAL_IP=127.0.0.1", sys.executable, "-c", SPARK, hive["url"]]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("spark"), **pipes) as process:

        def run(script):
            for statement in script.split(";"):
                print(json.dumps(statement), file=process.stdin, flush=True)
                rows = json.loads(process.stdout.readline())
            return [tuple(it) for it in rows]

        yield run


@pytest.fixture
def glue(moto):
    """Behind a relay that notes its requests."""
    with serving(Relay(moto["options"]["endpoint"])) as relay:
        relay.served = moto | {"options": moto["options"] | {"endpoint": relay.url}}
        relay.client = servers.aws("glue", moto["options"]["endpoint"])
        yield relay


@pytest.fixture(params=["hive", "glue"])
def either(request):
    served = request.getfixturevalue(request.param)
    return served if request.param == "hive" else served.served


def using(served, folder):
    """A session in a schema of the test's own."""
    options = {f"catalog.{name}": value for name, value in served["options"].items()}
    session = lakehead.Session(catalog=served["url"], options=options)
    session.sql(f"CREATE SCHEMA IF NOT EXISTS {folder.name} LOCATION '{folder}'; USE {folder.name}")
    return session


def flags(served):
    options = [f"--option=catalog.{name}={value}" for name, value in served["options"].items()]
    return ["--catalog", served["url"], *options]


def rows(session, query):
    return session.sql(query).to_rows()


def action(request):
    return request.headers["x-amz-target"].removeprefix("AWSGlue.")


@pytest.mark.parametrize(
    "stored", ["USING parquet", "USING orc", "USING json", "STORED AS PARQUET"]
)
def test_table_that_spark_made_has_its_types_and_names(hive, spark, folder, stored):
    session = using(hive, folder)
    spark(f"""USE {folder.name};
        CREATE TABLE t (Id BIGINT, at TIMESTAMP, price DECIMAL(5, 2), s STRUCT<Tags: ARRAY<STRING>>)
            {stored} PARTITIONED BY (Day DATE, k STRING);
        INSERT INTO t PARTITION (Day = '2026-01-02', k = "it's") SELECT 1, TIMESTAMP '2026-01-01 10:00', 1.5, struct(array('a'));
        INSERT INTO t PARTITION (Day = '2026-01-03', k = NULL) SELECT 2, NULL, NULL, NULL""")
    at = datetime(2026, 1, 1, 10, tzinfo=timezone.utc)
    first = (1, at, Decimal("1.50"), {"Tags": ["a"]}, date(2026, 1, 2), "it's")
    assert rows(session, "FROM t WHERE k = 'it''s'") == [first]
    assert rows(session, "SELECT t.id FROM t WHERE k IS NULL AND day > '2026-01-02'") == [(2,)]
    if "orc" in stored:
        return  # Lakehead writes no decimals or structs as ORC.
    session.sql("INSERT INTO t (id, day, k) VALUES (3, '2026-01-02', 'it''s'), (4, NULL, 'a/b')")
    assert spark("REFRESH TABLE t; SELECT id, k FROM t WHERE id > 2 ORDER BY id") == [
        (3, "it's"),
        (4, "a/b"),
    ]


def test_partitions_have_their_own_place_format_and_columns(hive, spark, folder):
    session = using(hive, folder)
    spark(f"""USE {folder.name};
        CREATE TABLE t (id INT) PARTITIONED BY (n INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|';
        INSERT INTO t PARTITION (n = 1) VALUES (1); ALTER TABLE t ADD COLUMNS (v STRING);
        INSERT INTO t PARTITION (n = 2) VALUES (2, '"b'), (3, NULL)""")
    session.sql("COPY (SELECT CAST(4 AS INT) AS id, 'd' AS v) TO 'elsewhere/'")
    spark(f"""ALTER TABLE t ADD PARTITION (n = 3) LOCATION '{folder}/elsewhere';
        ALTER TABLE t PARTITION (n = 3) SET SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'""")
    stray = folder / "t" / "n=9"
    stray.mkdir()
    (stray / "part-0").write_text("9|unregistered\n")
    assert rows(session, "FROM t ORDER BY id") == [
        (1, None, 1),
        (2, '"b', 2),
        (3, None, 2),
        (4, "d", 3),
    ]
    with pytest.raises(lakehead.Error, match="a location or a format of its own"):
        session.sql("INSERT INTO t VALUES (5, 'e', 1), (6, 'f', 3)")
    session.sql("INSERT OVERWRITE t SELECT id + 10, v, n FROM t WHERE n = 3; MSCK REPAIR TABLE t")
    assert spark("REFRESH TABLE t; SELECT id FROM t WHERE n <> 2 ORDER BY id") == [
        (1,),
        (9,),
        (14,),
    ]


@pytest.mark.parametrize("stored", ["PARQUET", "ORC", "CSV", "JSON"])
def test_spark_reads_a_table_that_lakehead_made(hive, spark, folder, stored):
    using(hive, folder).sql(f"""CREATE TABLE t STORED AS {stored} PARTITIONED BY ("K") AS
        SELECT 1 AS "Id", 'a,"b' AS v, 'x' AS "K"; INSERT INTO t VALUES (2, NULL, 'y z')""")
    assert spark(f"SELECT * FROM {folder.name}.t ORDER BY Id") == [
        (1, 'a,"b', "x"),
        (2, None, "y z"),
    ]
    assert spark(f"SHOW PARTITIONS {folder.name}.t") == [("K=x",), ("K=y z",)]


def test_view_is_refused_and_buckets_are_only_read(hive, spark, folder):
    session = using(hive, folder)
    spark(f"""USE {folder.name}; CREATE VIEW v AS SELECT 1 AS id;
        CREATE TABLE b USING parquet CLUSTERED BY (id) INTO 2 BUCKETS AS SELECT 1 AS id""")
    assert rows(session, "FROM b") == [(1,)]
    for statement, why in [
        ("FROM v", "is a view"),
        ("INSERT INTO b VALUES (2)", "bucketed"),
        ("DELETE FROM b", "bucketed"),
    ]:
        with pytest.raises(lakehead.Error, match=why):
            session.sql(statement)
    session.sql("DROP TABLE b")
    assert list((folder / "b").glob("*.parquet"))


def test_ingest_registers_its_partitions(either, folder):
    session = using(either, folder)
    session.sql("CREATE TABLE t (id BIGINT) PARTITIONED BY (k VARCHAR)")
    (folder / "in.jsonl").write_text('{"k": "a", "id": 1}\n{"id": 2, "k": "b"}\n')
    subprocess.run([COMMAND, "ingest", "in.jsonl", f"{folder.name}.t", *flags(either)], check=True)
    assert rows(session, "FROM t ORDER BY id") == [(1, "a"), (2, "b")]
    session.sql("INSERT OVERWRITE t PARTITION (k = 'a') SELECT 1 WHERE false")
    assert rows(session, "SHOW PARTITIONS t") == [("b",)]


@pytest.mark.parametrize("stored", ["DELTA", "LIVE OPTIONS (history 'delta')", "LIVE"])
def test_table_with_a_log_is_opened_by_its_marker(either, folder, stored):
    session = using(either, folder)
    session.sql(f"CREATE TABLE t (id BIGINT) STORED AS {stored}; INSERT INTO t VALUES (1), (2)")
    session.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3)")
    assert rows(using(either, folder), "FROM t ORDER BY id") == [(2,), (3,)]


def test_iceberg_commits_are_shared_with_pyiceberg(either, folder):
    session, options = using(either, folder), either["options"]
    session.sql(
        "CREATE TABLE t (id BIGINT, v VARCHAR, w INT) STORED AS ICEBERG; ALTER TABLE t DROP COLUMN v"
    )
    properties = {f"glue.{name.replace('_', '-')}": value for name, value in options.items()}
    catalog = (
        GlueCatalog("c", **properties)
        if options
        else HiveCatalog("c", uri=either["url"], **{"hive.hive2-compatible": "true"})
    )
    session.sql("INSERT INTO t VALUES (1, 1); VACUUM t RETAIN 0 HOURS")
    assert catalog.load_table((folder.name, "t")).scan().to_arrow()["id"].to_pylist() == [1]
    catalog.create_table((folder.name, "own"), pa.schema({"id": pa.int64()})).append(
        pa.table({"id": [1]})
    )
    session.sql("INSERT INTO own VALUES (2)")
    assert catalog.load_table((folder.name, "own")).scan().count() == 2
    with pytest.raises(lakehead.Error, match="holds another Iceberg table"):
        session.sql("CREATE TABLE twin (id INT) STORED AS ICEBERG LOCATION 'own'")


def test_iceberg_writers_that_race_each_commit_once(hive, folder):
    using(hive, folder).sql("CREATE TABLE t (id BIGINT) STORED AS ICEBERG")
    insert = "INSERT INTO t VALUES ({})".format
    list(ThreadPoolExecutor(4).map(lambda it: using(hive, folder).sql(insert(it)), range(8)))
    assert rows(using(hive, folder), "FROM t ORDER BY id") == [(it,) for it in range(8)]


def test_glue_commit_names_its_version_and_gives_way(glue, folder):
    session = using(glue.served, folder)
    session.sql("CREATE TABLE t (id BIGINT) STORED AS ICEBERG")
    version = glue.client.get_table(DatabaseName=folder.name, Name="t")["Table"]["VersionId"]
    refusals = iter(
        [(400, {"__type": it}) for it in ("ConcurrentModificationException", "ThrottlingException")]
    )
    glue.fault = lambda request: action(request) == "UpdateTable" and next(refusals, None)
    session.sql("INSERT INTO t VALUES (1)")
    updates = [
        json.loads(it.body)["VersionId"] for it in glue.requests if action(it) == "UpdateTable"
    ]
    assert (updates, rows(session, "FROM t")) == ([version] * 3, [(1,)])
    assert len(list(folder.rglob("*.metadata.json"))) == 2


def test_filter_goes_to_glue_and_no_other_folder_is_touched(glue, folder, damage):
    session = using(glue.served, folder)
    session.sql("""CREATE TABLE t PARTITIONED BY (day, n) AS SELECT value AS id,
        DATE '2026-01-01' + CAST(value % 30 AS INT) AS day, value % 7 AS n FROM range(210)""")
    damage(folder / "t", "day=2026-01-02/n=3")
    glue.requests.clear()
    assert rows(session, "SELECT id FROM t WHERE day = '2026-01-02' AND n = 3") == [(31,)]
    assert [action(it) for it in glue.requests] == ["GetTable", "GetTable", "GetPartitions"]
    assert "day = '2026-01-02'" in json.loads(glue.requests[-1].body)["Expression"]
    refusal = (400, {"__type": "InvalidInputException"})
    glue.fault = lambda request: b"Expression" in request.body and refusal
    assert rows(session, "SELECT id FROM t WHERE day = '2026-01-02' AND n = 3") == [(31,)]


@pytest.mark.parametrize("next_write", ["INSERT INTO t VALUES (3, 'a')", "ingest"])
def test_partitions_that_a_write_could_not_register_are_read_and_then_repaired(
    glue, folder, next_write
):
    session = using(glue.served, folder)
    session.sql("CREATE TABLE t PARTITIONED BY (k) AS SELECT 1 AS id, 'a' AS k")
    (folder / "in.jsonl").write_text('{"id": 2, "k": "b"}\n')
    ingest = [COMMAND, "ingest", "in.jsonl", f"{folder.name}.t", *flags(glue.served)]

    def kill(request):
        if action(request) == "BatchCreatePartition":
            return writer.kill() or (500, {})

    def registered():
        listed = glue.client.get_partitions(DatabaseName=folder.name, TableName="t")
        return sorted(it["Values"][0] for it in listed["Partitions"])

    glue.fault = kill
    writer = subprocess.Popen(ingest)
    assert (writer.wait(), registered()) == (-9, ["a"])
    glue.fault = lambda _: None
    assert rows(session, "SELECT id FROM t WHERE k = 'b'") == [(2,)]
    subprocess.run(ingest, check=True) if next_write == "ingest" else session.sql(next_write)
    assert (registered(), rows(session, "SELECT id FROM t WHERE k = 'b'")) == (["a", "b"], [(2,)])


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"Parameters": {"projection.enabled": "true"}}, "partition projection"),
        ({"Parameters": {"transactional": "TRUE"}}, "transactional"),
        ({"TableType": "VIRTUAL_VIEW"}, "is a view"),
        (
            {"StorageDescriptor": {"Location": "/t", "InputFormat": "a.AvroContainerInputFormat"}},
            "avro",
        ),
    ],
)
def test_what_would_be_misread_is_refused_by_name(glue, folder, entry, why):
    session = using(glue.served, folder)
    glue.client.create_table(DatabaseName=folder.name, TableInput={"Name": "t", **entry})
    with pytest.raises(lakehead.Error, match=why):
        session.sql("FROM t")


def test_later_page_that_fails_is_an_error(glue, folder):
    session = using(glue.served, folder)
    session.sql("CREATE TABLE t PARTITIONED BY (k) AS SELECT 1 AS id, 'a' AS k")
    pages = iter(
        [(200, {"Partitions": [], "NextToken": "1"}), (400, {"__type": "InvalidInputException"})]
    )
    glue.fault = lambda request: action(request) == "GetPartitions" and next(pages)
    with pytest.raises(lakehead.Error, match="InvalidInputException"):
        rows(session, "FROM t WHERE k = 'a'")


def test_metastore_that_is_silent_or_down_gives_an_error(session):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        attach = f"ATTACH 'thrift://127.0.0.1:{silent.getsockname()[1]}' AS hive (timeout 0.2)"
        with pytest.raises(lakehead.Error, match="has not answered in time"):
            session.sql(attach)
    with pytest.raises(lakehead.Error, match="cannot be reached"):
        session.sql(attach)
    assert rows(session, "SHOW CATALOGS") == [("local", None)]


def test_write_by_path_leaves_unregistered_partitions_for_the_next(glue, folder):
    session = using(glue.served, folder)
    session.sql("CREATE TABLE t (id BIGINT) PARTITIONED BY (k VARCHAR)")
    glue.fault = lambda request: (
        action(request) == "BatchCreatePartition" and (400, {"__type": "No"})
    )
    with pytest.warns(match="is committed"):
        session.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    glue.fault = lambda _: None
    session.sql("INSERT INTO 't/' VALUES (3, 'a')")
    assert rows(session, "SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,)]
    assert rows(session, "ALTER TABLE t DROP PARTITION (k = 'a'); FROM t") == [(2, "b")]


def test_no_statement_takes_or_loses_the_files_of_another(glue, folder):
    session = using(glue.served, folder)
    session.sql("""CREATE TABLE t PARTITIONED BY (k) AS SELECT 1 AS id, 'old' AS k;
        ALTER TABLE t DROP PARTITION (k = 'old'); ALTER TABLE t ADD PARTITION (k = 'new') LOCATION 't/k=old';
        CREATE TABLE u AS SELECT 1 AS id; DROP TABLE u""")
    glue.client.create_table(
        DatabaseName=folder.name, TableInput={"Name": "v", "TableType": "VIRTUAL_VIEW"}
    )
    for statement, why in [
        ("INSERT INTO t VALUES (2, 'old')", "location of another partition"),
        ("INSERT OVERWRITE t VALUES (2, 'old')", "location of another partition"),
        ("CREATE OR REPLACE TABLE t AS SELECT 2 AS id", "DROP TABLE first"),
        ("CREATE TABLE u (id BIGINT)", "has files already"),
        ("DROP TABLE v", "is a view"),
    ]:
        with pytest.raises(lakehead.Error, match=why):
            session.sql(statement)
    assert rows(session, "FROM t") == [(1, "new")]


def test_text_and_single_files_read_back(glue, folder):
    session = using(glue.served, folder)
    session.sql(
        "CREATE TABLE t STORED AS CSV OPTIONS (quote '') AS SELECT 'x' AS a, '' AS b, CAST(NULL AS INT) AS c"
    )
    assert rows(session, "FROM t") == [("x", "", None)]
    session.sql("CREATE TABLE p PARTITIONED BY (k) AS SELECT 1 AS id, '7' AS k")
    assert rows(session, "FROM p") == [(1, "7")]
    (folder / "one.csv").write_text("a,b\n1,2\n")
    assert rows(session, "CREATE TABLE one LOCATION 'one.csv'; FROM one") == [(1, 2)]


PARTITIONED = "CREATE TABLE t PARTITIONED BY (k) AS SELECT 1 AS id, [{'a': 1.5}] AS l, 'a' AS k"


@pytest.mark.filterwarnings("ignore::lakehead.LakeheadWarning")
def test_garbled_answer_of_glue_gives_rows_or_an_error(glue, folder, rounds):
    session, chance, known = using(glue.served, folder), random.Random(1), {}
    session.sql(PARTITIONED)

    def fault(request):
        if request.body not in known:
            known[request.body] = glue.answer(request)
        status, answer = known[request.body]
        return status, garbled(chance, answer) if chance.random() < 0.4 else answer

    glue.fault = fault
    assert 0 < refusals(session, "FROM t WHERE k = 'a'", rounds) < rounds


@pytest.mark.filterwarnings("ignore::lakehead.LakeheadWarning")
def test_garbled_answer_of_the_metastore_gives_rows_or_an_error(hive, folder, rounds):
    using(hive, folder).sql(PARTITIONED)
    chance, is_garbling = random.Random(1), threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        """Each call and each answer fits in one packet."""

        def handle(self):
            address = ("127.0.0.1", int(hive["url"].rpartition(":")[2]))
            with suppress(OSError), socket.create_connection(address) as server:
                while call := self.request.recv(1 << 16):
                    server.sendall(call)
                    answer = server.recv(1 << 16)
                    if is_garbling.is_set() and chance.random() < 0.3:
                        # The end of the connection ends a wait for bytes that a length has promised.
                        return self.request.sendall(garbled(chance, answer))
                    self.request.sendall(answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        session = using(hive | {"url": f"thrift://127.0.0.1:{relay.server_address[1]}"}, folder)
        is_garbling.set()
        # A call that breaks off is tried again after a pause.
        assert 0 < refusals(session, "FROM t WHERE k = 'a'", rounds // 3) < rounds // 3
        relay.shutdown()

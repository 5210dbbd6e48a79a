"""A table is kept equal to one on a real PostgreSQL server."""

import os
import random
import re
import shutil
import signal
import threading
import time
import uuid
from contextlib import contextmanager, suppress

import psycopg
import pytest
from jobs import following, ingest, refused, rejects, rows, run, types
from servers import SECRET, certify, postgres_server

import lakehead


@pytest.fixture(scope="module")
def server():
    with postgres_server() as server:
        yield server


class Database:
    def __init__(self, server):
        self.server, self.name = server, f"db_{uuid.uuid4().hex}"
        with server.connect() as admin:
            admin.execute(f"CREATE DATABASE {self.name}")
        self.source = f"{server.url(self.name)}?table=public.t"

    def __call__(self, script):
        with self.server.connect(self.name) as connection:
            cursor = connection.execute(script)
            return cursor.fetchall() if cursor.description else None

    def rows(self):
        return self("SELECT * FROM t ORDER BY 1")

    def slot(self):
        [(name,)] = self(
            "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        )
        return name


@pytest.fixture
def db(server):
    return Database(server)


@pytest.fixture
def small(db):
    db("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return db


def test_copy_and_changes_keep_the_table_equal(small):
    said = ingest(small.source)
    assert rows() == [(1, "a"), (2, "b")]
    assert f"SELECT pg_drop_replication_slot('{small.slot()}')" in said and SECRET not in said
    for change in [
        "INSERT INTO t VALUES (3, NULL); UPDATE t SET name = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2",
        "UPDATE t SET id = id + 10",
        "INSERT INTO t VALUES (4, 'gone'); TRUNCATE t; INSERT INTO t VALUES (5, 'e'), (11, 'again')",
        "DELETE FROM t WHERE id = 5; INSERT INTO t VALUES (5, 'back')",
        "TRUNCATE t",
    ]:
        small(change)
        ingest(small.source)
        assert rows() == small.rows()
    assert "No new rows" in ingest(small.source)


# A type, the column that it gets, and values that are spelled as a cast to text in Lakehead spells them.
VALUES = [
    ("boolean", "BOOLEAN", ["true", "false"]),
    ("smallint", "SMALLINT", ["-32768", "32767"]),
    ("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807"]),
    ("real", "FLOAT", ["1.1", "NaN", "-3.4028235e38"]),
    ("float8", "DOUBLE", ["0.1", "5e-324", "inf"]),
    (
        "numeric(38, 5)",
        "DECIMAL(38, 5)",
        ["-0.00001", "9" * 33 + ".99999", "10000.00000", "0.00000"],
    ),
    ("numeric(5)", "DECIMAL(5, 0)", ["-99999", "0"]),
    ("numeric", "VARCHAR", ["1" * 50 + ".250", "NaN", "Infinity"]),
    ("date", "DATE", ["0001-01-01", "1999-12-31", "9999-12-31"]),
    ("timestamp", "TIMESTAMP", ["1969-12-31T23:59:59.999999", "2026-03-09T15:47:05.250"]),
    (
        "timestamptz",
        "TIMESTAMP WITH TIME ZONE",
        ["1900-01-01T00:00:00Z", "2026-03-09T15:47:05.000001Z"],
    ),
    ("time", "VARCHAR", ["24:00:00", "01:02:03.5"]),
    ("interval", "VARCHAR", ["1 year 2 mons -3 days +04:05:06"]),
    ("uuid", "VARCHAR", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("jsonb", "VARCHAR", ['{"a": [1, "é"]}', "null"]),
    ("char(3)", "VARCHAR", ["a  "]),
    ("text", "VARCHAR", ["", "NULL", "a\tb\n\\N 😀"]),
    ("inet", "VARCHAR", ["10.0.0.1", "::1/64"]),
    ("mood", "VARCHAR", ["so so"]),
    ("positive", "DECIMAL(6, 2)", ["12.50"]),
    ("pair", "VARCHAR", ["(,)", '(1,"a b")']),
]
NESTED = [
    ("bytea", b"\x00\xff\\"),
    ("int[]", [1, None, -3]),
    ("text[]", ["", None, "NULL", 'a"b\\c', "{x,y}", " "]),
    ("mood[]", []),
    ("bytea[]", [b"\x00", None]),
    ("boolean[]", [True, False]),
]


def test_values_are_the_same_by_the_copy_and_by_the_log(db):
    db(
        "CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN positive AS numeric(6, 2); CREATE TYPE pair AS (a int, b text)"
    )
    db(
        f"ALTER DATABASE {db.name} SET DateStyle = German; ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'"
    )
    kinds = [it[0] for it in VALUES + NESTED]
    db(
        f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{n} {it}' for n, it in enumerate(kinds))})"
    )
    given = [
        [values[row % len(values)] for *_, values in VALUES] + [value for _, value in NESTED]
        for row in range(4)
    ]
    given.append([None] * len(kinds))
    for first in (0, 10):
        with db.server.connect(db.name) as connection:
            for number, row in enumerate(given):
                connection.execute(
                    f"INSERT INTO t VALUES (%s, {', '.join(f'%s::{it}' for it in kinds)})",
                    [first + number, *row],
                )
        ingest(db.source)
    assert list(types().values())[1 : len(VALUES) + 1] == [it[1] for it in VALUES]
    shown = [
        f"CAST(c{n} AS VARCHAR) AS c{n}" if n < len(VALUES) else f"c{n}" for n in range(len(kinds))
    ]
    literal = lambda text, kind: f"CAST(CAST('{text}' AS {kind}) AS VARCHAR)"
    spelled = [
        [
            text
            if kind == "VARCHAR" or text is None
            else lakehead.sql(f"SELECT {literal(text, kind)} AS v").to_rows()[0][0]
            for text, (_, kind, _) in zip(row, VALUES)
        ]
        + row[len(VALUES) :]
        for row in given
    ]
    landed = lakehead.sql(f"SELECT {', '.join(shown)} FROM 't/' ORDER BY id").to_rows()
    assert [list(it) for it in landed] == spelled * 2


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("timestamptz", "infinity"),
        ("date", "-infinity"),
        ("numeric(5, 2)", "NaN"),
        ("int[]", "{{1,2},{3,4}}"),
        ("int[]", "[0:1]={1,2}"),
    ],
)
def test_value_that_no_column_holds_is_named_and_can_be_kept_as_text(db, kind, value):
    db(
        f"CREATE TABLE t (id int PRIMARY KEY, odd {kind}); INSERT INTO t VALUES (1, NULL), (2, '{value}')"
    )
    said = refused(db.source)
    assert f"the column odd holds {value}" in said and "--schema 'odd VARCHAR'" in said
    assert (
        rows() is None
        and db(
            "SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
        )
        == []
    )
    ingest(db.source, "--rejects", "bad.jsonl")
    db(f"INSERT INTO t VALUES (3, '{value}')")
    ingest(db.source, "--rejects", "bad.jsonl")
    assert rows() == [(1, None)] and [value in it["record"] for it in rejects()] == [True, True]
    shutil.rmtree("t")
    ingest(db.source, "--schema", "odd VARCHAR")
    assert rows() == [(1, None), (2, value), (3, value)]


@pytest.fixture
def large(db):
    """Its column `body` is too large to be sent when it has not changed."""
    db(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL"
    )
    db("INSERT INTO t SELECT g, 0, repeat(g::text, 9000) FROM generate_series(1, 3) g")
    return db


def test_value_that_was_not_sent_is_kept(large):
    ingest(large.source)
    for change in [
        "UPDATE t SET n = 1",
        "UPDATE t SET id = 7 WHERE id = 1; UPDATE t SET n = 2 WHERE id = 7; UPDATE t SET id = 1 WHERE id = 2",
        "INSERT INTO t VALUES (9, 0, repeat('new', 9000)); UPDATE t SET n = 3",
        # The first rows are in an earlier batch than their updates.
        """UPDATE t SET body = repeat('other', 9000) WHERE id = 3; INSERT INTO t SELECT g, 0, '' FROM generate_series(100, 20000) g;
           UPDATE t SET n = 4 WHERE id < 100; DELETE FROM t WHERE id >= 100""",
    ]:
        large(change)
        ingest(large.source)
        assert rows() == large.rows()


def test_query_that_needs_a_value_that_was_not_sent_stops(large):
    select = ["--select", "SELECT id, n, length(body) AS size FROM source"]
    ingest(large.source, *select)
    large("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 1")
    ingest(large.source, *select)
    assert rows() == [(1, 1, 9000), (2, 1, 9000), (3, 1, 9000)]
    large("ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET n = 2")
    assert re.search("value of body.*REPLICA IDENTITY FULL", refused(large.source, *select))


def test_row_that_leaves_the_querys_condition_goes(large):
    select = ["--select", "SELECT id, n FROM source WHERE n < 5", "--partition-by", "n"]
    ingest(large.source, *select)
    large(
        "UPDATE t SET n = 9 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET n = 4 WHERE id = 3"
    )
    ingest(large.source, *select)
    assert rows() == [(3, 4)]
    assert "column id" in run(
        "ingest", large.source, "u/", "--select", "SELECT id + 1 AS id, n FROM source", status=1
    )


def test_changes_of_columns_pass_on(small):
    with following(small.source) as job:
        for change in [
            "SELECT 1",
            "ALTER TABLE t ADD plain int; INSERT INTO t VALUES (3, 'c', 30)",
            "ALTER TABLE t ADD filled int DEFAULT 7",
            "ALTER TABLE t ALTER name TYPE varchar(9) USING upper(name); DELETE FROM t WHERE id = 1",
            "ALTER TABLE t ADD serial serial; UPDATE t SET plain = 1",
        ]:
            small(change)
            job.until(rows, small.rows())
            if "plain int" in change:
                assert "copied again" not in job.log
        job.stop()


def test_partitioned_table_with_odd_names_and_a_key_of_two(db):
    db("""CREATE SCHEMA "My Shop";
          CREATE TABLE "My Shop"."it's" ("A b" int, region text, "x""y" int, twice int GENERATED ALWAYS AS ("A b" * 2) STORED, PRIMARY KEY (region, "A b")) PARTITION BY LIST (region);
          CREATE TABLE eu PARTITION OF "My Shop"."it's" FOR VALUES IN ('eu'); CREATE TABLE us PARTITION OF "My Shop"."it's" DEFAULT;
          INSERT INTO "My Shop"."it's" VALUES (1, 'eu', 1), (1, 'us', 2)""")
    source = db.source.replace("public.t", "%22My Shop%22.%22it's%22")
    assert "generated columns" in ingest(source, "--option", "history=iceberg")
    db("""UPDATE "My Shop"."it's" SET region = 'asia' WHERE region = 'eu'""")
    ingest(source)
    assert rows("FROM 't/' ORDER BY region") == [(1, "asia", 1), (1, "us", 2)]


def test_each_missing_right_comes_with_the_statement_that_grants_it(db):
    user = f"user_{uuid.uuid4().hex}"
    db(
        f"CREATE ROLE {user} LOGIN PASSWORD 'p@ss/w'; CREATE SCHEMA shop; CREATE TABLE shop.t (id int); INSERT INTO shop.t VALUES (1)"
    )
    db("ALTER TABLE shop.t REPLICA IDENTITY NOTHING, ENABLE ROW LEVEL SECURITY")
    source, fixes = f"{db.server.url(db.name, f'{user}:p%40ss%2Fw')}?table=shop.t", []
    for _ in range(7):
        fixes.append(re.search("[Rr]un: (.*;)", refused(source))[1].replace("…", "id"))
        db(fixes[-1])
    assert [" ".join(it.split()[:2]) for it in fixes] == [
        "GRANT USAGE",
        "ALTER TABLE",
        "ALTER TABLE",
        "GRANT SELECT",
        "ALTER ROLE",
        "ALTER ROLE",
        "CREATE PUBLICATION",
    ]
    ingest(source)
    assert rows() == [(1,)]


def test_server_that_does_not_log_rows_says_how_to():
    with postgres_server("wal_level=replica", "ssl=off") as server:
        assert "ALTER SYSTEM SET wal_level = logical" in refused(f"{server.url()}?table=t")
        assert "does not offer TLS" in refused(f"{server.url()}?table=t&sslmode=require")


def test_logins(small, folder):
    server, plain = small.server, {"PATH": os.environ["PATH"], "HOME": str(folder)}
    variables = plain | {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(server.port),
        "PGUSER": "admin",
        "PGDATABASE": small.name,
    }
    source = "postgres://?table=t"
    assert "PGPASSWORD" in refused(source, env=variables)
    said = refused(source, env=variables | {"PGPASSWORD": "not-the-one"})
    assert "authentication failed" in said and "not-the-one" not in said
    (folder / ".pgpass").write_text(f"other:*:*:*:no\n*:{server.port}:*:admin:{SECRET}\n")
    certify(folder, "stranger")
    assert "TLS with" in refused(
        source, env=variables | {"PGSSLMODE": "verify-ca", "PGSSLROOTCERT": "stranger.crt"}
    )
    trusting = variables | {
        "PGSSLMODE": "verify-full",
        "PGSSLROOTCERT": str(server.folder / "ca.crt"),
    }
    assert "not valid for name" in refused(source, env=trusting | {"PGHOST": "localhost"})
    ingest(source, env=trusting)
    assert "--name" in refused(source, env=variables | {"PGHOST": str(server.folder)})
    for url in [
        f"postgres://admin:{SECRET}/x@host/db?table=t",
        f"{small.source}&colour=red",
        small.source.replace("public.t", "u"),
    ]:
        assert SECRET not in refused(url, env=plain)


@pytest.mark.parametrize(
    "loss",
    [
        "SELECT pg_drop_replication_slot('{0}')",
        "SELECT pg_replication_slot_advance('{0}', pg_current_wal_lsn())",
        "DROP PUBLICATION {0}",
    ],
)
def test_lost_changes_are_an_error_until_the_table_is_copied_again(small, loss):
    ingest(small.source)
    small("DELETE FROM t WHERE id = 1")
    small(loss.format(small.slot()))
    assert "--start earliest" in refused(small.source)
    assert rows() == [(1, "a"), (2, "b")]
    ingest(small.source, "--start", "earliest")
    small("INSERT INTO t VALUES (3, 'c')")
    ingest(small.source)
    assert rows() == small.rows()


def test_idle_table_lets_the_log_go_and_a_dropped_one_stops_the_job(small):
    with following(small.source) as job:
        job.until(rows, small.rows())
        small("CREATE TABLE other AS SELECT generate_series(1, 10000)")
        [(end,)] = small("SELECT pg_current_wal_lsn()")
        job.until(
            lambda: small(
                f"SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE slot_name = '{small.slot()}'"
            ),
            [(True,)],
        )
        small("DROP TABLE t")
        assert job.process.wait(30) == 1 and "has no table" in job.log


def test_table_without_the_sources_key_is_refused(small):
    assert "primary key" in refused(small.source, "--to", "delta")
    assert "primary key (id)" in refused(small.source, "--primary-key", "name")
    run("sql", "CREATE EXTERNAL TABLE t (id INT, name VARCHAR) STORED AS LIVE LOCATION 't/'")
    assert "has none" in refused(small.source)


ACCOUNTS = 150_000


@contextmanager
def transfers(db):
    """Each transaction keeps the sum of the balances. Some are larger than a batch."""
    stop = threading.Event()

    def write(chance):
        while not stop.wait(0.02):
            with suppress(psycopg.OperationalError), db.server.connect(db.name) as connection:
                for _ in range(30):
                    a, b = chance.sample(range(1, ACCOUNTS // 2), 2)
                    with connection.transaction():
                        if chance.random() < 0.01:
                            connection.execute(
                                "UPDATE t SET balance = balance + 1 - abs(id) %% 2 * 2 WHERE abs(id) > %s",
                                [ACCOUNTS - 10_000],
                            )
                        connection.execute(
                            "UPDATE t SET balance = balance - 5, id = -id WHERE id IN (%s, %s)",
                            [a, -a],
                        )
                        connection.execute(
                            "UPDATE t SET balance = balance + 5 WHERE id IN (%s, %s)", [b, -b]
                        )
                    time.sleep(0.005)

    thread = threading.Thread(target=write, args=[random.Random(1)])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_no_query_sees_half_a_transaction_through_kills_and_restarts(db):
    db(
        f"CREATE TABLE t (id int PRIMARY KEY, balance int); INSERT INTO t SELECT g, 100 FROM generate_series(1, {ACCOUNTS}) g"
    )
    seen = []

    def watch(seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            seen.extend(rows("SELECT count(*), sum(balance) FROM 't/'") or [])

    with transfers(db):
        with following(db.source) as job:
            is_copying = lambda: bool(
                db(
                    "SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND temporary"
                )
            )
            while not is_copying():
                assert job.process.poll() is None
        assert rows("SELECT 1 FROM 't/'") is None
        for seconds in (0.3, 2, 1):
            with following(db.source):
                watch(seconds)
        with following(db.source) as job:
            job.until(lambda: rows("SELECT 1 FROM 't/' LIMIT 1"), [(1,)])
            for how in (signal.SIGINT, signal.SIGQUIT):
                watch(2)
                db.server.stop(how)
                db.server.start()
            watch(3)
            job.stop()
    ingest(db.source)
    assert set(seen) == {(ACCOUNTS, ACCOUNTS * 100)}
    assert rows() == db.rows()


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE low",
        "DROP TABLE low",
        "ALTER TABLE t DETACH PARTITION low",
        "ALTER TABLE t ATTACH PARTITION apart FOR VALUES FROM (20) TO (30)",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "ALTER TABLE t ALTER v TYPE text USING upper(v)",
        "ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (2, 'b', 'ok'); ALTER TABLE t RENAME w TO v",
    ],
)
def test_change_that_the_log_does_not_tell_leads_to_a_new_copy(db, change):
    db(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, v text, m mood) PARTITION BY RANGE (id)"
    )
    db("CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE apart (LIKE t)")
    db("INSERT INTO t VALUES (1, 'a', 'ok'); INSERT INTO apart VALUES (21, 'u', 'ok')")
    ingest(db.source)
    db(
        "ALTER TYPE mood ADD VALUE 'sad'; CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)"
    )
    db("INSERT INTO t VALUES (11, 'k', 'sad')")
    assert "copied again" not in ingest(db.source)
    db(change)
    assert "copied again" in ingest(db.source) and rows() == db.rows()
    db("UPDATE t SET v = 'z'")
    assert "copied again" not in ingest(db.source) and rows() == db.rows()


def test_column_widens_but_is_never_read_as_another_type(db):
    db(
        "CREATE TABLE t (id int PRIMARY KEY, n int, d numeric(4, 1)); INSERT INTO t VALUES (1, 7, 1)"
    )
    ingest(db.source)
    db("ALTER TABLE t ALTER n TYPE bigint, ALTER d TYPE numeric(9, 1)")
    db("INSERT INTO t VALUES (2, 5000000000, 12345.5)")
    ingest(db.source)
    assert rows() == [(1, 7, 1), (2, 5000000000, 12345.5)]
    db("ALTER TABLE t ALTER n TYPE text; INSERT INTO t VALUES (3, '007')")
    assert "n is text in the source, and BIGINT" in refused(db.source)


def test_time_outside_the_publication_is_a_loss(small):
    ingest(small.source)
    small(f"ALTER PUBLICATION {small.slot()} DROP TABLE t")
    small("INSERT INTO t VALUES (3, 'c')")
    small(f"ALTER PUBLICATION {small.slot()} ADD TABLE t")
    assert "--start earliest" in refused(small.source)
    ingest(small.source, "--start", "earliest")
    assert rows() == small.rows()


def test_rejected_update_never_comes_back_stale(large):
    large("ALTER TABLE t ADD day date")
    ingest(large.source)
    large("UPDATE t SET day = 'infinity', body = repeat('new', 9000) WHERE id = 1")
    large("UPDATE t SET day = NULL WHERE id = 1")
    ingest(large.source, "--rejects", "bad.jsonl")
    assert rows("SELECT id FROM 't/' ORDER BY 1") == [(2,), (3,)] and len(rejects()) == 2
    assert "replay_changes" in refused("bad.jsonl", "--from", "rejects")


def test_row_after_a_rejected_change_of_key_keeps_its_own_large_value(large):
    large("ALTER TABLE t ADD day date")
    ingest(large.source)
    large("UPDATE t SET id = 100, day = 'infinity' WHERE id = 1; UPDATE t SET n = 1 WHERE id = 3")
    ingest(large.source, "--rejects", "bad.jsonl")
    assert rows("SELECT id, n, left(body, 1) FROM 't/' ORDER BY 1") == [(2, 0, "2"), (3, 1, "3")]


def test_mirror_of_another_cluster_goes_on_after_its_new_copy(small):
    for _ in range(5):
        small("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
    ingest(small.source, "--name", "t")
    with postgres_server() as server:
        other = Database(server)
        other("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (3, 'c')")
        assert "another cluster" in refused(other.source, "--name", "t")
        with following(other.source, "--name", "t", "--start", "earliest") as job:
            job.until(rows, [(3, "c")])
            job.stop()
        other("INSERT INTO t VALUES (4, 'd')")
        ingest(other.source, "--name", "t")
        assert rows() == other.rows()

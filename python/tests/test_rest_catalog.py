"""Iceberg REST catalogs: SeaweedFS's, and a mock for what that lacks."""

import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import servers
from conftest import COMMAND, KEY, REGION, SECRET
from mocks import Rest, garbled, refusal, refusals, serving
from pyiceberg.catalog.rest import RestCatalog

import lakehead


@pytest.fixture
def rest(folder):
    with serving(Rest(f"file://{folder}/warehouse")) as mock:
        yield mock


def attached(rest, more=""):
    session = lakehead.Session()
    options = f"warehouse 'w', credential '{Rest.CREDENTIAL}' {more}"
    session.sql(f"ATTACH '{rest.url}' AS lake ({options}); CREATE SCHEMA IF NOT EXISTS lake.s")
    return session


def theirs(rest):
    login = {"credential": Rest.CREDENTIAL, "oauth2-server-uri": f"{rest.url}/v1/oauth/tokens"}
    return RestCatalog("lake", uri=rest.url, warehouse="w", **login)


def ids(session, table="lake.s.t"):
    return [it for (it,) in session.sql(f"SELECT id FROM {table} ORDER BY id").to_rows()]


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.path


def test_seaweedfs_keeps_tables_that_pyiceberg_finds_by_name(folder):
    (folder / "server").mkdir()
    with servers.rest(folder / "server") as served:
        options = served["store"] | {f"catalog.{a}": b for a, b in served["options"].items()}
        session = lakehead.Session(catalog=served["url"], options=options)
        session.sql("""CREATE SCHEMA s; USE s;
            CREATE TABLE t PARTITIONED BY (bucket(2, id)) AS SELECT value AS id FROM range(4);
            DELETE FROM t WHERE id = 1; VACUUM t RETAIN 0 HOURS""")
        live = session.create("live", "id BIGINT", primary_key="id", options={"log": "log"})
        for number in range(70):
            live.upsert([{"id": number % 3}])
            live.tier()
        live.upsert([{"id": 3}])
        assert ids(session, "live") == [0, 1, 2, 3]
        assert ids(session, "live VERSION AS OF 2") == [0]

        keys = {"access-key-id": KEY, "secret-access-key": SECRET, "region": REGION}
        properties = {f"{it}.{name}": key for it in ("s3", "client") for name, key in keys.items()}
        properties |= {"rest.sigv4-enabled": "true", "rest.signing-name": "s3"}
        properties |= {"rest.signing-region": REGION, "s3.endpoint": options["s3.endpoint"]}
        catalog = RestCatalog("lake", uri=served["url"], prefix="lake", **properties)
        assert sorted(catalog.load_table("s.live").scan().to_arrow()["id"].to_pylist()) == [0, 1, 2]
        catalog.load_table("s.t").append(pa.table({"id": [7]}))
        assert ids(session, "s.t") == [0, 2, 3, 7]


def test_pages_nested_schemas_and_any_case(rest):
    session = attached(rest)
    session.sql("CREATE SCHEMA lake.s.Inner; CREATE SCHEMA lake.s.other; CREATE SCHEMA lake.z")
    session.sql(
        'CREATE TABLE lake.s.inner."a b?" AS SELECT 1 id; CREATE TABLE lake.S.INNER.Bb (id INT)'
    )
    schemas = [it for _, it in session.sql("SHOW DATABASES").to_rows()]
    assert schemas == ["s", "s.Inner", "s.other", "z"]
    assert [it[0] for it in session.sql("SHOW TABLES FROM lake.s.inner").to_rows()] == [
        "a b?",
        "Bb",
    ]
    assert (ids(session, 'lake.s.inner."A B?"'), ids(session, "lake.s.inner.bb")) == ([1], [])
    with pytest.raises(lakehead.Error, match=r"s\.recent is a view"):
        session.sql("FROM lake.s.recent")


def test_every_statement_commits_through_the_catalog(rest, folder):
    session = attached(rest)
    session.sql("""USE lake.s; CREATE TABLE t (id BIGINT, ts TIMESTAMP) PARTITIONED BY (day(ts));
        INSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-01-02'); ALTER TABLE t ADD COLUMN v INT;
        MERGE INTO lake.s.t USING (SELECT 2 AS id) n ON t.id = n.id WHEN MATCHED THEN UPDATE SET v = 5;
        ALTER TABLE t RENAME COLUMN v TO w; OPTIMIZE t""")
    assert session.sql("SELECT count(*) FROM table_changes(lake.s.t, 2, 2)").to_rows() == [(2,)]
    assert theirs(rest).load_table("s.t").scan("w = 5").to_arrow()["id"].to_pylist() == [2]
    session.sql("RESTORE t TO VERSION AS OF 2; VACUUM t RETAIN 0 HOURS")
    assert theirs(rest).load_table("s.t").scan().to_arrow().shape == (2, 2)
    session.sql("CREATE OR REPLACE TABLE t AS SELECT 7 AS id, TIMESTAMP '2026-01-01' AS ts")
    assert ids(session) == [7]
    files = set(folder.rglob("*.parquet"))
    session.sql("DROP TABLE t; CREATE TABLE t AS SELECT 8 AS id; VACUUM t RETAIN 0 HOURS")
    assert (ids(session), files < set(folder.rglob("*.parquet"))) == ([8], True)


def test_ingest_makes_a_live_table_there(rest, folder, monkeypatch):
    session = attached(rest)
    monkeypatch.setenv("LAKEHEAD_CATALOG_LAKE_CREDENTIAL", Rest.CREDENTIAL)
    for number in (1, 2):
        (folder / f"{number}.jsonl").write_text(f'{{"id": {number}}}\n')
        subprocess.run([COMMAND, "ingest", "*.jsonl", "lake.s.t"], check=True)
    session.table("lake.s.t").append([{"id": 3}])
    assert ids(session) == [1, 2, 3]
    assert sorted(theirs(rest).load_table("s.t").scan().to_arrow()["id"].to_pylist()) == [1, 2]


def test_writers_that_race_each_commit_once(rest):
    attached(rest).sql("CREATE TABLE lake.s.t (id BIGINT)")
    insert = "INSERT INTO lake.s.t VALUES ({})".format
    list(ThreadPoolExecutor(4).map(lambda it: attached(rest).sql(insert(it)), range(12)))
    assert ids(attached(rest)) == list(range(12))


@pytest.mark.parametrize("fate", ["lands", "is lost", "comes late"])
def test_commit_of_unknown_outcome_is_found_out(rest, fate):
    session = attached(rest)
    session.sql("CREATE TABLE lake.s.t (id BIGINT)")
    held = []

    def fail_once(request):
        if is_commit(request) and not held:
            held.append(request)
            if fate == "lands":
                rest.answer(request)
            return refusal(502)

    rest.fault = fail_once
    if fate == "lands":
        session.sql("INSERT INTO lake.s.t VALUES (1)")
    else:
        with pytest.raises(lakehead.Error, match="502") as failure:
            session.sql("INSERT INTO lake.s.t VALUES (1)")
        assert "unknown" not in str(failure.value)
    if fate == "comes late":
        assert rest.answer(held[0])[0] == 409
    assert ids(session) == ([1] if fate == "lands" else [])


def test_commit_that_stays_unknown_keeps_its_files(rest):
    session = attached(rest)
    session.sql("CREATE TABLE lake.s.t (id BIGINT)")
    rest.fault = lambda request: is_commit(request) and rest.answer(request) and refusal(504)
    with pytest.raises(lakehead.Error, match="unknown"):
        session.sql("INSERT INTO lake.s.t VALUES (1)")
    assert ids(session) == [1]


def test_token_is_renewed_and_no_secret_is_stored_or_shown(rest, folder):
    session = attached(rest)
    rest.tokens.clear()
    rest.life = 1
    session.sql("SHOW DATABASES")
    time.sleep(1)
    rest.requests.clear()
    session.sql("SHOW DATABASES")
    assert rest.requests[0].path == "/v1/oauth/tokens"
    assert b"s3cr3t" not in (folder / "lakehead.db").read_bytes()
    for options in ({}, {"catalog.lake.token": "s3cr3t"}, {"catalog.lake.credential": "a:s3cr3t"}):
        with pytest.raises(lakehead.Error, match=r"401.*credential") as refused:
            lakehead.Session(options=options).sql("SHOW DATABASES")
        assert "s3cr3t" not in str(refused.value)


def test_no_secret_goes_to_another_host(rest, s3):
    with serving(Rest("")) as other:
        rest.overrides = {"uri": other.url, "oauth2-server-uri": other.url}
        rest.warehouse = "s3://lake/hosts"
        rest.vend = lambda: {"config": {"s3.endpoint": other.url}}
        attached(rest)
        options = s3[0] | {"catalog.lake.credential": Rest.CREDENTIAL}
        lakehead.Session(options=options).sql("CREATE TABLE lake.s.t AS SELECT 1 AS id")
        rest.fault = lambda request: (307, b"", {"location": other.url + request.path})
        with pytest.raises(lakehead.Error, match="redirects"):
            attached(rest)
        assert other.requests == []


def test_vended_credentials_are_used_and_renewed(rest, s3):
    def vend(secret):
        config = {"s3.access-key-id": KEY, "s3.secret-access-key": secret}
        config |= {"s3.session-token-expires-at-ms": str(int(time.time() * 1000) + 1000)}
        elsewhere = {"prefix": "s3://other", "config": {"s3.secret-access-key": "no"}}
        return {
            "config": {"client.region": REGION},
            "storage-credentials": [{"prefix": "s3://lake/", "config": config}, elsewhere],
        }

    rest.overrides = {"s3.endpoint": s3[0]["s3.endpoint"]}
    rest.warehouse, rest.vend = "s3://lake/vended", lambda: vend(SECRET)
    session = attached(rest)
    session.sql("CREATE TABLE lake.s.t AS SELECT 1 AS id")
    rest.vend = lambda: vend("revoked")
    time.sleep(0.6)
    with pytest.raises(lakehead.Error, match="does not accept the credentials"):
        ids(session)
    rest.vend = lambda: vend(SECRET)
    time.sleep(0.6)
    assert ids(session) == [1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda _: (429, b"", {"retry-after": "60"}), "throttling"),
        (lambda _: refusal(503), "has failed"),
        (lambda _: refusal(403, "not for you"), "not for you"),
        (lambda _: time.sleep(2), "has not answered in time"),
        (lambda _: (200, b"<html>"), "does not allow"),
        (lambda _: (200, {}), "does not allow"),
        (lambda request: request.query.get("pageToken") and refusal(404), "404"),
    ],
)
def test_catalog_in_trouble_gives_an_error_and_never_a_part(rest, fault, message):
    session = attached(rest, ", timeout 0.5" * ("time" in message))
    session.sql("CREATE SCHEMA lake.z")
    rest.fault = fault
    with pytest.raises(lakehead.Error, match=message):
        session.sql("SHOW DATABASES")


def test_throttling_that_ends_is_ridden_out(rest):
    session, refusals = attached(rest), iter([refusal(429), None] * 20)
    rest.fault = lambda _: next(refusals, None)
    session.sql("CREATE TABLE lake.s.t AS SELECT 1 AS id")
    assert ids(session) == [1]


@pytest.mark.filterwarnings("ignore::lakehead.LakeheadWarning")
def test_garbled_answer_gives_rows_or_an_error(rest, rounds):
    session, chance = attached(rest), random.Random(1)
    session.sql(
        "CREATE TABLE lake.s.t PARTITIONED BY (bucket(2, id)) AS SELECT 1 AS id, [{'a': 1.5}] AS l"
    )

    def fault(request):
        status, answer = rest.answer(request)
        return status, garbled(chance, json.dumps(answer).encode())

    rest.fault = fault
    assert 0 < refusals(session, "FROM lake.s.t WHERE id = 1", rounds) < rounds

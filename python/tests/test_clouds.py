"""What works on S3 works on Azure and GCS."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers
from conftest import COMMAND
from mocks import Gcs, serving

import lakehead


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with servers.azure(tmp_path_factory.mktemp("azure")) as served:
        yield served["store"]


@pytest.fixture(params=["az", "abfss", "gs"])
def cloud(request):
    """A folder's URL, and the options that reach it."""
    folder = request.node.originalname
    if request.param == "gs":
        with serving(Gcs()) as gcs:
            yield f"gs://lake/{folder}", {"gcs.endpoint": gcs.url, "gcs.token": Gcs.TOKEN}
    else:
        host = f"@{servers.ACCOUNT}.dfs.core.windows.net" * (request.param == "abfss")
        url = f"{request.param}://lake{host}/{request.param}/{folder}"
        yield url, request.getfixturevalue("azurite")


@pytest.mark.parametrize("kind", ["PARQUET", "DELTA", "ICEBERG", "LIVE OPTIONS (log 'log')"])
def test_every_kind_of_table_is_written_changed_and_read(cloud, kind):
    session = lakehead.Session(options=cloud[1])
    session.sql(f"""
        CREATE TABLE t STORED AS {kind} PARTITIONED BY (k) LOCATION '{cloud[0]}/{kind[:4]}/' AS
            SELECT value AS id, (['a b', 'é/%', NULL])[CAST(value % 3 + 1 AS INT)] AS k FROM range(9);
        INSERT INTO t VALUES (9, 'a b'); DELETE FROM t WHERE id = 1; UPDATE t SET id = 20 WHERE id = 2""")
    if kind != "PARQUET":
        session.sql("OPTIMIZE t; VACUUM t RETAIN 0 HOURS")
    totals = session.sql("SELECT k, sum(id) FROM t GROUP BY k ORDER BY k").to_rows()
    assert totals == [("a b", 18), ("é/%", 11), (None, 33)]


@pytest.mark.parametrize("kind", ["PARQUET", "DELTA", "ICEBERG"])
def test_writers_that_race_each_commit_once(cloud, kind):
    table = f"'{cloud[0]}/{kind}/'"

    def write(number):
        query = f"COPY (SELECT {number} AS id) TO {table} STORED AS {kind} OPTIONS (mode 'append')"
        lakehead.Session(options=cloud[1]).sql(query)

    write(0)
    list(ThreadPoolExecutor(4).map(write, range(1, 9)))
    found = lakehead.Session(options=cloud[1]).sql(f"FROM {table} ORDER BY id").to_rows()
    assert found == [(it,) for it in range(9)]


def test_stream_lands_once_and_a_large_file_goes_in_parts(cloud, folder):
    url, options = cloud
    (folder / "in.jsonl").write_text('{"id": 1}\n')
    (folder / "options").write_text("".join(f"{a}={b}\n" for a, b in options.items()))
    for _ in range(2):
        flags = ["--to", "delta", "--options-file", "options"]
        subprocess.run([COMMAND, "ingest", "in.jsonl", f"{url}/t/", *flags], check=True)
    session = lakehead.Session(options=options)
    assert session.sql(f"FROM '{url}/t/'").to_rows() == [(1,)]
    rows = "SELECT value || repeat('x', 10000) AS v FROM range(1800)"
    session.sql(f"COPY ({rows}) TO '{url}/large/' STORED AS DELTA OPTIONS (compression 'none')")
    assert session.sql(f"SELECT count(DISTINCT v) FROM '{url}/large/'").to_rows() == [(1800,)]


def test_refusal_names_its_cause_and_no_secret(cloud):
    url, options = cloud
    with pytest.raises(lakehead.Error, match=r"(bucket|container) does not exist"):
        lakehead.Session(options=options).sql(f"FROM '{url.replace('//lake', '//other')}/'")
    wrong = {
        name: "d3JvbmcK" if name.endswith(("key", "token")) else it for name, it in options.items()
    }
    with pytest.raises(lakehead.Error, match="credentials") as refused:
        lakehead.Session(options=wrong).sql(f"FROM '{url}/'")
    assert "d3JvbmcK" not in str(refused.value)


def test_azure_goes_by_its_connection_string(azurite, monkeypatch, command):
    parts = {"AccountName": "account", "AccountKey": "account_key", "BlobEndpoint": "endpoint"}
    text = ";".join(f"{part}={azurite[f'azure.{option}']}" for part, option in parts.items())
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    assert command("COPY (SELECT 1 AS id) TO 'az://lake/env/'; FROM 'az://lake/env/'") == [
        {"id": 1}
    ]

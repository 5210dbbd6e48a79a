import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs, parquet

import lakehead

KEY, SECRET, REGION = "lakehead", "only-for-tests", "eu-north-1"
COMMAND = os.environ.get("LAKEHEAD") or str(Path(sys.executable).with_name("lakehead"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LAKEHEAD_CATALOG", raising=False)
    return tmp_path


@pytest.fixture
def rounds():
    """How often a test that damages its input does so."""
    return int(os.environ.get("LAKEHEAD_FUZZ_ROUNDS", "300"))


@pytest.fixture
def session(folder):
    return lakehead.Session(catalog=folder / "catalog.db")


@pytest.fixture
def command():
    """The rows that the installed command gives for a query."""

    def run(query):
        done = subprocess.run(
            [COMMAND, "sql", "--format", "jsonl", query], capture_output=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def sales(folder):
    """Ten rows for each of three days and two regions."""
    for day in (1, 2, 3):
        for region in ("eu", "us"):
            partition = folder / "sales" / f"day=2026-01-0{day}" / f"region={region}"
            partition.mkdir(parents=True)
            ids = [day * 100 + (region == "us") * 10 + it for it in range(10)]
            rows = {"id": ids, "item": [f"item {it % 3}" if it % 5 else None for it in ids]}
            parquet.write_table(pa.table(rows), partition / "part-0.parquet")
    return folder / "sales"


@pytest.fixture
def damage():
    """Makes every file unreadable, unless its path has some text."""

    def outside(table, kept):
        for file in table.rglob("*.parquet"):
            if kept not in str(file):
                file.write_bytes(b"x" * file.stat().st_size)

    return outside


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A MinIO server with the bucket `lake`: the options that reach it, and a client."""
    home = tmp_path_factory.mktemp("minio")
    (home / "data" / "lake").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "SITE_REGION": REGION}
    settings |= {"UPDATE": "off", "BROWSER": "off", "CI_CD": "on"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    environment |= {f"MINIO_{name}": value for name, value in settings.items()}
    addresses = ["--address", f"127.0.0.1:{port}", "--console-address", "127.0.0.1:0"]
    serve = ["minio", "server", "--quiet", *addresses, home / "data"]
    endpoint = f"http://127.0.0.1:{port}"
    client = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint
    )
    with subprocess.Popen(serve, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for_bucket(client, server)
            options = {"endpoint": endpoint, "region": REGION}
            options |= {"access_key_id": KEY, "secret_access_key": SECRET}
            yield {f"s3.{name}": value for name, value in options.items()}, client
        finally:
            server.kill()


def wait_for_bucket(client, server):
    while True:
        try:
            return client.get_file_info(fs.FileSelector("lake"))
        except OSError:
            assert server.poll() is None, "minio has ended"
            time.sleep(0.1)

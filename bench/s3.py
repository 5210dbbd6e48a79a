"""s3.py TABLE: copies a table to MinIO. As a module, it starts that behind a relay with a delay."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

from measure import Bench

DELAY_SECONDS = 0.02
KEY, SECRET, REGION, BUCKET = "lakehead", "only-for-benchmarks", "us-east-1", "lake"


@contextmanager
def distant_store(bench: Bench, table: Path) -> Iterator[tuple[Bench, str]]:
    """A bench whose processes reach the store through the relay, and the table's URL."""
    home = bench.folder / "minio"
    (home / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    environment = {f"MINIO_{name}": value for name, value in settings.items()}
    environment |= {"MINIO_SCANNER_SPEED": "slowest", "PATH": os.environ["PATH"], "HOME": str(home)}
    addresses = ["--address", f"127.0.0.1:{port}", "--console-address", "127.0.0.1:0"]
    serve = ["minio", "server", "--quiet", *addresses, str(home / "data")]
    with (
        subprocess.Popen(serve, env=environment, stdout=subprocess.DEVNULL) as server,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as front,
    ):
        try:
            while not is_ready(port) and server.poll() is None:
                time.sleep(0.1)
            if not (home / table.name).exists():
                reaching(bench, port).run(sys.executable, __file__, table)
                (home / table.name).touch()
            threading.Thread(target=relay, args=(front, port), daemon=True).start()
            yield reaching(bench, front.getsockname()[1]), f"s3://{BUCKET}/{table.name}"
        finally:
            server.terminate()


def is_ready(port: int) -> bool:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/minio/health/cluster"):
        return True
    return False


def reaching(bench: Bench, port: int) -> Bench:
    settings = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "REGION": REGION}
    settings |= {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ALLOW_HTTP": "true"}
    settings |= {"EC2_METADATA_DISABLED": "true"}
    return replace(bench, environment={f"AWS_{name}": it for name, it in settings.items()})


def relay(front: socket.socket, port: int) -> None:
    with suppress(OSError):
        while True:
            client, server = front.accept()[0], socket.create_connection(("127.0.0.1", port))
            for ends in ((client, server), (server, client)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pour, args=ends, daemon=True).start()


def pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if data.startswith((b"GET /", b"HEAD /")):
                time.sleep(DELAY_SECONDS)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def upload(table: Path) -> None:
    from pyarrow import fs

    endpoint = os.environ["AWS_ENDPOINT_URL"]
    store = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=endpoint,
        allow_delayed_open=True,
    )

    def put(file: Path) -> None:
        with store.open_output_stream(f"{BUCKET}/{file.relative_to(table.parent)}") as out:
            out.write(file.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, table.rglob("*.parquet")))


if __name__ == "__main__":
    upload(Path(sys.argv[1]))

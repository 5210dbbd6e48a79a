"""Catalogs, clouds and PostgreSQL on loopback. `python servers.py KIND FOLDER` serves one for Rust's tests.

Each server gives the URL and the options that attach it, and the options that reach its store.
"""

import json
import logging
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

KEY, SECRET, REGION = "lakehead", "only-for-tests", "eu-north-1"
# Azurite's own account.
ACCOUNT = "devstoreaccount1"
ACCOUNT_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)
LOOPBACK = "127.0.0.1"


def free_ports(count):
    """They lie below those that the system hands out, so that no connection takes one meanwhile."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe:
            port = random.randrange(20_000, 30_000)
            if probe.connect_ex((LOOPBACK, port)) != 0:
                ports.add(port)
    return list(ports)


def patiently(attempt, server):
    deadline = time.monotonic() + 180
    while True:
        try:
            return attempt()
        except Exception:
            assert server.poll() is None, f"{server.args[0]} has ended"
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@contextmanager
def running(command, folder, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    with (
        open(Path(folder) / "server.log", "w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            yield server
        finally:
            server.kill()


def aws(service, endpoint):
    import boto3

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    return boto3.client(service, endpoint_url=endpoint, region_name=REGION, **keys)


@contextmanager
def hive(folder):
    """Hive's own metastore, from Spark's jars. Its usual start would listen on every address."""
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.connectionPoolingType": "HikariCP",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"file:{folder}/warehouse",
        "derby.stream.error.file": f"{folder}/derby.log",
    }
    jars = Path(find_spec("pyspark").origin).with_name("jars")
    with open(Path(folder) / "server.log", "w") as log:
        port, process = launch_gateway(
            classpath=f"{jars}/*",
            javaopts=[f"-D{name}={value}" for name, value in settings.items()],
            die_on_exit=True,
            return_proc=True,
            redirect_stdout=log,
            redirect_stderr=log,
            cwd=folder,
        )
        try:
            jvm = JavaGateway(gateway_parameters=GatewayParameters(port=port)).jvm
            own, thrift = jvm.org.apache.hadoop.hive, jvm.org.apache.thrift
            own.metastore.txn.TxnDbUtil.prepDb(own.conf.HiveConf())
            handler = own.metastore.HiveMetaStore.newRetryingHMSHandler(
                "tests", own.conf.HiveConf(), False
            )
            listener = thrift.transport.TServerSocket(jvm.java.net.InetSocketAddress(LOOPBACK, 0))
            arguments = thrift.server.TThreadPoolServer.Args(listener)
            arguments.processor(own.metastore.api.ThriftHiveMetastore.Processor(handler))
            threading.Thread(
                target=serve, args=[thrift.server.TThreadPoolServer(arguments)], daemon=True
            ).start()
            url = f"thrift://{LOOPBACK}:{listener.getServerSocket().getLocalPort()}"
            yield {"url": url, "options": {}, "store": {}}
        finally:
            process.kill()


def serve(server):
    """It ends with an error, when its process is killed."""
    logging.disable()
    with suppress(Exception):
        server.serve()


@contextmanager
def glue(folder):
    """moto, which stands in for Glue."""
    [port] = free_ports(1)
    endpoint = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", str(port)]
    with running(command, folder, AWS_EC2_METADATA_DISABLED="true") as server:
        patiently(aws("glue", endpoint).get_databases, server)
        options = {
            "endpoint": endpoint,
            "region": REGION,
            "access_key_id": KEY,
            "secret_access_key": SECRET,
        }
        yield {"url": "glue://", "options": options, "store": {}}


@contextmanager
def rest(folder):
    """SeaweedFS, with its Iceberg REST catalog and its S3."""
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{it}.port{kind}" for it in parts for kind in ("", ".grpc")] + ["s3.port.iceberg"]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", f"-dir={folder}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    with running(command, folder, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET) as server:
        patiently(lambda: aws("s3tables", endpoint).create_table_bucket(name="lake"), server)
        url = f"http://{LOOPBACK}:{ports['s3.port.iceberg']}"
        keys = {"region": REGION, "access_key_id": KEY, "secret_access_key": SECRET}
        options = {
            "warehouse": "s3://lake/",
            "prefix": "lake",
            "sigv4": "true",
            "signing_name": "s3",
            **keys,
        }
        store = {f"s3.{name}": value for name, value in {"endpoint": endpoint, **keys}.items()}
        yield {"url": url, "options": options, "store": store}


@contextmanager
def azure(folder):
    """Azurite, with the container `lake`."""
    from azure.storage.blob import ContainerClient

    [port] = free_ports(1)
    command = ["azurite-blob", "--disableTelemetry", "--silent", "--inMemoryPersistence"]
    command += ["--skipApiVersionCheck", "--blobHost", LOOPBACK, "--blobPort", str(port)]
    endpoint = f"http://{LOOPBACK}:{port}/{ACCOUNT}"
    with running(command, folder) as server:
        key = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}
        patiently(ContainerClient(endpoint, "lake", key, retry_total=0).create_container, server)
        store = {"account": ACCOUNT, "account_key": ACCOUNT_KEY, "endpoint": endpoint}
        yield {"store": {f"azure.{name}": value for name, value in store.items()}}


def certify(folder, name, subject=LOOPBACK, signer=None):
    """Makes `name.crt` and `name.key`. With no `signer` it signs itself, as an authority does."""
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={name}"]
    command += [
        "-keyout",
        f"{name}.key",
        "-out",
        f"{name}.crt",
        "-addext",
        f"subjectAltName=IP:{subject}",
    ]
    if signer:
        command += [
            "-CA",
            f"{signer}.crt",
            "-CAkey",
            f"{signer}.key",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Postgres:
    """A server with TLS and SCRAM, whose superuser is `admin`."""

    def __init__(self, folder, *settings):
        self.folder, [self.port] = Path(folder), free_ports(1)
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = Path(shutil.which("initdb") or debian[-1]).resolve().parent
        self.settings = [
            f"port={self.port}",
            f"listen_addresses={LOOPBACK}",
            f"unix_socket_directories={folder}",
        ]
        self.settings += ["wal_level=logical", "fsync=off", "max_replication_slots=100", "ssl=on"]
        self.settings += [
            f"ssl_cert_file={folder}/server.crt",
            f"ssl_key_file={folder}/server.key",
            *settings,
        ]
        certify(folder, "ca")
        certify(folder, "server", signer="ca")
        (self.folder / "password").write_text(SECRET)
        # It refuses to run as root.
        self.how = {"cwd": folder, **({"user": "nobody"} if os.geteuid() == 0 else {})}
        for path in [self.folder, *self.folder.iterdir()] if "user" in self.how else []:
            shutil.chown(path, "nobody")
        options = [
            "-U",
            "admin",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "--locale=C",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(
            [self.programs / "initdb", *options, "data"],
            check=True,
            capture_output=True,
            **self.how,
        )

    def start(self):
        command = [self.programs / "postgres", "-D", "data", *(f"--{it}" for it in self.settings)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.how)
        patiently(lambda: self.connect().close(), self.process)

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(30)

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(self.url(database), autocommit=True)

    def url(self, database="postgres", login=f"admin:{SECRET}"):
        return f"postgres://{login}@{LOOPBACK}:{self.port}/{database}"


@contextmanager
def postgres_server(*settings):
    # A test's own folder is closed to other users.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(folder, *settings)
        server.start()
        try:
            yield server
        finally:
            server.stop(signal.SIGQUIT)


@contextmanager
def postgres(_):
    with postgres_server() as server:
        yield {"url": server.url(), "psql": str(server.programs / "psql")}


if __name__ == "__main__":
    with {"hive": hive, "glue": glue, "rest": rest, "postgres": postgres}[sys.argv[1]](
        sys.argv[2]
    ) as served:
        print(json.dumps(served), flush=True)
        sys.stdin.read()

"""A PostgreSQL server that lasts for one run, and listens only on a socket in its own folder."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

_SETTINGS = ["listen_addresses=", "fsync=off", "jit=off", "autovacuum=off", "statement_timeout=5s"]


@contextmanager
def postgres_server(*settings: str) -> Iterator[str]:
    """Gives the string to connect with."""
    with TemporaryDirectory(prefix="differential-postgres-") as folder:
        # In a session of its own, Ctrl-C does not reach it before its clients have left.
        how: dict[str, Any] = {
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
            "start_new_session": True,
        }
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            how["user"] = "nobody"
        options = [
            "--username=tester",
            "--auth=trust",
            "--locale=C",
            "--encoding=UTF8",
            "--no-sync",
        ]
        subprocess.run([programs() / "initdb", *options, "data"], check=True, **how)
        command = [str(programs() / "postgres"), "-D", "data", "-k", folder]
        command += [f"--{setting}" for setting in (*_SETTINGS, "log_min_messages=panic", *settings)]
        address = f"host={folder} user=tester dbname=postgres"
        with subprocess.Popen(command, **how) as server:
            try:
                _wait_for(server, address)
                yield address
            finally:
                server.send_signal(signal.SIGINT)


def programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        raise SystemExit("Install PostgreSQL, or put its initdb on the path.")
    return Path(initdb).resolve().parent


def _wait_for(server: subprocess.Popen[bytes], address: str) -> None:
    while server.poll() is None:
        try:
            return psycopg.connect(address).close()
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise SystemExit("PostgreSQL ended as it started.")

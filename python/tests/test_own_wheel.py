"""A wheel with a connector of its own, as `examples/sqlite/wheel` builds one."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

from conftest import COMMAND

WHEEL = Path(__file__).parents[2] / "examples" / "sqlite" / "wheel"


def test_its_connector_serves_sql_polars_and_the_command(folder):
    build = ["maturin", "build", "--profile", "dev", "--strip", "--locked", "--auditwheel", "skip"]
    subprocess.run(
        [*build, "--compression-method", "stored", "--out", folder], cwd=WHEEL, check=True
    )
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    for shard, total in [("a", 1), ("b", 2)]:
        script = f"CREATE TABLE orders (total INT); INSERT INTO orders VALUES ({total})"
        sqlite3.connect(f"{shard}.db").executescript(script).connection.close()

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        return subprocess.check_output(command, env=environment, text=True)

    query = "SELECT sum(total) AS n FROM 'sqlite://./orders'"
    assert run(COMMAND, "sql", "--format", "csv", query) == "n\n3\n"
    program = f"""
import lakehead, polars
frame = lakehead.table("sqlite://./orders").scan_polars()
print(lakehead.sql("{query}").to_rows(), frame.filter(shard="b").collect().rows())
"""
    assert run(sys.executable, "-c", program) == "[(3,)] [(2, 'b')]\n"

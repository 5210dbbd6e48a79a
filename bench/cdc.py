"""PostgreSQL beside its own tools, Avro beside JSON, a folder of a million files, and half an hour of load."""

import io
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median, quantiles

import psycopg

from measure import HERE, OURS, Bench, Figure, Run, quoted, race
from streams import count, delays, emptied, event

sys.path.append(str(HERE.parent))
from differential.engines.postgres_server import postgres_server, programs

ROWS, CHANGES, MESSAGES, FILES, MINUTES = 10_000_000, 1_000_000, 400_000, 1_000_000, 30
COLUMNS = "id bigint PRIMARY KEY, customer int, amount numeric(12, 2), status text, at timestamptz, note text"
VALUES = """g, g * 7919 % 100000, g % 99991 / 100.0, (ARRAY['new', 'paid', 'sent'])[g % 3 + 1],
    timestamptz '2026-01-01Z' + g * interval '1 s', md5(g::text)"""


class Shop:
    """A server with the table `orders`."""

    def __init__(self, address: str) -> None:
        self.address, self.connection = address, psycopg.connect(address, autocommit=True)
        self.source = f"postgres://?{address.replace(' ', '&')}&table=orders"
        self.run(f"CREATE TABLE orders ({COLUMNS})")

    def run(self, script: str) -> None:
        self.connection.execute(script.encode())

    def ask(self, query: str) -> list[object]:
        return list(self.connection.execute(query.encode()).fetchall()[0])

    def insert(self, first: int, last: int) -> None:
        self.run(
            f"INSERT INTO orders SELECT {VALUES} FROM generate_series({first}::bigint, {last}) g"
        )

    def check(self, bench: Bench, table: Path) -> None:
        totals = "SELECT count(*), sum(id), sum(customer), CAST(sum(amount) * 100 AS BIGINT) FROM"
        if bench.sql(f"{totals} {quoted(table)}").answer != [[self.ask(f"{totals} orders")]]:
            sys.exit(f"{table} is not equal to its source")


@contextmanager
def shop() -> Iterator[Shop]:
    with postgres_server(
        "wal_level=logical", "statement_timeout=0", "max_wal_size=8GB", "shared_buffers=2GB"
    ) as address:
        yield Shop(address)


def postgres(bench: Bench) -> Iterator[Figure]:
    table = emptied(bench) / "orders"
    with shop() as server:
        server.insert(1, ROWS)
        server.run("VACUUM (FREEZE, ANALYZE) orders")
        server.run("CHECKPOINT")
        ingest = bench.command("ingest", server.source, table)

        def copy() -> Run:
            shutil.rmtree(table, ignore_errors=True)
            server.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
            return bench.run(*ingest)

        dump: list[str | Path] = [
            programs() / "psql",
            server.address,
            "-o",
            os.devnull,
            "-qc",
            "COPY orders TO STDOUT (FORMAT binary)",
        ]
        yield race(
            "first copy of 10 million PostgreSQL rows",
            {"COPY into nothing": lambda: bench.run(*dump), OURS: copy},
            "",
        )
        server.check(bench, table)

        server.run("CREATE PUBLICATION peer FOR TABLE orders")
        seconds: dict[str, list[float]] = {"pg_recvlogical into nothing": [], OURS: []}
        for turn in range(3):
            server.run("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
            # Each transaction has 40 inserts, 40 updates and 20 deletes. The old rows are all over the table.
            for step in range(CHANGES // 100):
                new, old = (
                    ROWS + (turn * CHANGES + step * 100),
                    step * (ROWS * 100 // CHANGES) + turn * 100,
                )
                server.run(f"""
                    INSERT INTO orders SELECT {VALUES} FROM generate_series({new + 1}::bigint, {new + 40}) g;
                    UPDATE orders SET amount = amount + 1, status = 'sent' WHERE id BETWEEN {old + 1} AND {old + 40};
                    DELETE FROM orders WHERE id BETWEEN {old + 41} AND {old + 60}""")
            [end] = server.ask("SELECT pg_current_wal_lsn()")
            receive: list[str | Path] = [
                programs() / "pg_recvlogical",
                "-d",
                server.address,
                "-S",
                "peer",
                "--start",
                "-E",
                str(end),
                "-f",
                os.devnull,
                "-F",
                "0",
            ]
            runs = [
                bench.run(*receive, "-o", "proto_version=1", "-o", "publication_names=peer"),
                bench.run(*ingest),
            ]
            for times, run in zip(seconds.values(), runs, strict=True):
                times.append(run.seconds)
            server.check(bench, table)
            server.run("SELECT pg_sleep(0.2); SELECT pg_drop_replication_slot('peer')")
        yield Figure(
            "catching up on 1 million changes",
            {name: median(it) for name, it in seconds.items()},
            f"{runs[1].megabytes:.0f} MB",
        )

    with shop() as server:
        shutil.rmtree(table)
        [binary] = bench.command()
        times = delays(
            binary,
            server.source,
            table,
            lambda record: server.insert(*[json.loads(record)["id"]] * 2),
            "at",
        )
        note = f"95th percentile {quantiles(times, n=20)[-1] * 1000:.0f} ms"
        yield Figure(
            "from a PostgreSQL commit to a query that sees it", {OURS: median(times)}, note
        )


def avro(bench: Bench) -> Iterator[Figure]:
    import fastavro
    from confluent_kafka import Producer

    kinds = {
        "id": "long",
        "ts": "string",
        "region": "string",
        "user_id": "long",
        "kind": "string",
        "amount": "double",
        "url": "string",
    }
    schema = {
        "type": "record",
        "name": "Event",
        "fields": [{"name": name, "type": kind} for name, kind in kinds.items()],
    }
    parsed, table = fastavro.parse_schema(schema), emptied(bench) / "events"

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"schema": json.dumps(schema)}).encode()
            )

    def framed(record: str) -> bytes:
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, json.loads(record))
        return struct.pack(">bI", 0, 1) + body.getvalue()

    # The mock keeps 5 MB of each of a topic's four partitions, so the messages are compressed.
    producer = Producer(
        {
            "test.mock.num.brokers": 1,
            "log_level": 3,
            "compression.type": "zstd",
            "linger.ms": 200,
            "queue.buffering.max.messages": 0,
        }
    )
    [broker] = producer.list_topics().brokers.values()
    for number in range(MESSAGES):
        producer.produce("jsonl", event(number).encode(), partition=number % 4)
        producer.produce("avro", framed(event(number)), partition=number % 4)
    producer.flush()
    with HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()

        def land(kind: str) -> Run:
            shutil.rmtree(table, ignore_errors=True)
            flags = [
                "--from",
                kind,
                "--option",
                f"schema_registry=http://127.0.0.1:{registry.server_port}",
            ]
            done = bench.run(
                *bench.command(
                    "ingest", f"kafka://{broker.host}:{broker.port}/{kind}", table, *flags
                )
            )
            return Run(done.seconds, done.megabytes, count(bench.command()[0], table))

        figure = race(
            "400,000 Avro messages from a topic",
            {OURS: lambda: land("avro"), "the same as JSON": lambda: land("jsonl")},
            MESSAGES,
            9,
        )
        registry.shutdown()
    # The brokers are in this process, whose memory counts towards the peak.
    yield replace(figure, note="")


def files(bench: Bench) -> Iterator[Figure]:
    folder = emptied(bench)
    ingest = bench.command("ingest", folder / "in", folder / "table")
    for number in range(FILES + 1):
        if number % 1000 == 0:
            (folder / "in" / str(number // 1000)).mkdir(parents=True)
        if number == FILES:
            first = bench.run(*ingest)
        (folder / "in" / str(number // 1000) / f"{number}.jsonl").write_text(event(number) + "\n")
    again = bench.run(*ingest)
    if count(bench.command()[0], folder / "table") != FILES + 1:
        sys.exit("a file was missed, or landed twice")
    position = max(
        it.stat().st_size for it in (folder / "table" / "_lakehead" / "positions").glob("*.json")
    )
    ledger = (folder / "table" / "_lakehead_streams").rglob("*")
    listed = sum(it.stat().st_size for it in ledger if it.is_file())
    yield Figure(
        "a folder of a million files",
        {OURS: first.seconds},
        f"{first.megabytes:.0f} MB, a position of {position / 1000:.0f} KB, and a ledger of {listed / 1e6:.0f} MB",
    )
    yield Figure("one more file in it", {OURS: again.seconds}, f"{again.megabytes:.0f} MB")
    shutil.rmtree(folder)


def soak(bench: Bench) -> Iterator[Figure]:
    """A table of 100,000 rows gets 1,000 changes a second."""
    table = emptied(bench) / "orders"
    with shop() as server:
        server.insert(1, 100_000)
        command = bench.command(
            "ingest", server.source, table, "--follow", "--metrics", "127.0.0.1:0"
        )
        log, thirds, step = table.with_name("log"), [], 0
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as job:

            def commits() -> list[float]:
                [url] = re.findall("http://.*/metrics", log.read_text())
                with urllib.request.urlopen(url) as answer:
                    return [
                        float(it)
                        for it in re.findall(
                            r"commit_seconds_(?:sum|count)\S* (.*)", answer.read().decode()
                        )
                    ]

            time.sleep(3)
            started = time.monotonic()
            for _ in range(3):
                before, samples = commits(), []
                for _ in range(MINUTES * 60 * 20 // 3):
                    step += 1
                    server.insert(100_000 + step * 10 - 9, 100_000 + step * 10)
                    server.run(f"""DELETE FROM orders WHERE id <= {step * 10};
                        UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {step * 10 + step * 7919 % 99_000} AND {step * 10 + step * 7919 % 99_000 + 29}""")
                    if step % 20 == 0:
                        pages = int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])
                        samples.append(
                            (
                                pages * os.sysconf("SC_PAGESIZE") / 1e6,
                                len(os.listdir(f"/proc/{job.pid}/fd")),
                            )
                        )
                    time.sleep(max(0, started + step / 20 - time.monotonic()))
                seconds, number = (now - then for now, then in zip(commits(), before, strict=True))
                thirds.append(
                    (*(median(it) for it in zip(*samples, strict=True)), seconds / number * 1000)
                )
            job.terminate()
        bench.run(*bench.command("ingest", server.source, table))
        server.check(bench, table)
    memory, open_files, commit = (
        ", ".join(f"{it:.{digits}f}" for it in values)
        for values, digits in zip(zip(*thirds, strict=True), (0, 0, 1), strict=True)
    )
    yield Figure(
        "a commit in 30 minutes of steady load",
        {OURS: thirds[-1][2] / 1000},
        f"By thirds: {memory} MB; {open_files} open files; {commit} ms",
    )

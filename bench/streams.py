"""How soon a record can be queried, and memory through a backlog."""

import json
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from measure import OURS, Bench, Figure, quoted

RECORDS = 100
BACKLOG_BYTES = 5_000_000_000
BLOCK_ROWS = 100_000
REGIONS = ("africa", "america", "asia", "europe")


def event(number: int) -> str:
    return json.dumps(
        {
            "id": number,
            "ts": f"2024-01-{number % 7 + 1:02}T{number % 24:02}:00:00.000Z",
            "region": REGIONS[number % len(REGIONS)],
            "user_id": number * 7919 % 100_000,
            "kind": "view",
            "amount": number % 9973 + 0.25,
            "url": f"https://shop.example.com/p/{number * 104_729:013}",
        }
    )


@contextmanager
def following(
    binary: str, source: str, table: Path, time_column: str = "ts"
) -> Iterator[subprocess.Popen[bytes]]:
    select = f"SELECT *, CAST({time_column} AS DATE) AS day FROM source"
    flags = ["--follow", "--partition-by", "day", "--select", select]
    command = [binary, "ingest", source, str(table), *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        try:
            yield job
        finally:
            job.terminate()


def count(binary: str, table: Path) -> int:
    """By a new process. It is 0 while there is no table."""
    query = [binary, "sql", "--format", "csv", f"SELECT count(*) FROM {quoted(table)}"]
    done = subprocess.run(query, capture_output=True, check=False)
    return 0 if done.returncode else int(done.stdout.split()[-1])


def delays(
    binary: str, source: str, table: Path, send: Callable[[str], None], time_column: str = "ts"
) -> list[float]:
    """From just before each record is sent to the end of the first query that sees it."""
    times = []
    with following(binary, source, table, time_column) as job:
        for number in range(RECORDS + 1):
            time.sleep(random.uniform(0, 0.1))
            sent = time.perf_counter()
            send(event(number))
            while count(binary, table) != number + 1:
                if job.poll() is not None:
                    sys.exit(f"the ingest of {source} ended")
            times.append(time.perf_counter() - sent)
    # The first record waits for the job to start.
    return times[1:]


def file_delays(binary: str, folder: Path) -> list[float]:
    path = folder / "app.jsonl"
    with path.open("a", buffering=1) as log:
        return delays(binary, str(path), folder / "from-file", lambda it: print(it, file=log))


def topic_delays(binary: str, folder: Path) -> list[float]:
    from confluent_kafka import Producer

    producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "log_level": 3})
    [broker] = producer.list_topics("clicks").brokers.values()

    def send(record: str) -> None:
        producer.produce("clicks", record.encode())
        producer.flush()

    return delays(
        binary, f"kafka://{broker.host}:{broker.port}/clicks", folder / "from-topic", send
    )


def backlog(bench: Bench) -> Iterator[Figure]:
    [binary], folder = bench.command(), emptied(bench)
    block = "".join(event(number) + "\n" for number in range(BLOCK_ROWS)).encode()
    path, table, blocks = folder / "backlog.jsonl", folder / "big", -(-BACKLOG_BYTES // len(block))
    with path.open("wb") as file:
        for _ in range(blocks):
            file.write(block)
    started = time.perf_counter()
    sizes: list[int] = []
    with following(binary, str(path), table) as job:

        def megabytes(field: str) -> int:
            status = Path(f"/proc/{job.pid}/status").read_text()
            return int(status.split(f"{field}:")[1].split()[0]) * 1024 // 10**6

        while len(sizes) % 20 or count(binary, table) != blocks * BLOCK_ROWS:
            sizes.append(megabytes("VmRSS"))
            time.sleep(0.05)
        seconds, peak = time.perf_counter() - started, megabytes("VmHWM")
    quarters = [max(sizes[len(sizes) * it // 4 : len(sizes) * (it + 1) // 4]) for it in range(4)]
    shutil.rmtree(folder)
    memory = f"{peak} MB. By quarters of the run: {', '.join(map(str, quarters))} MB"
    yield Figure("a backlog of 5 GB of JSON", {OURS: seconds}, memory)


def latency(bench: Bench) -> Iterator[Figure]:
    [binary], folder = bench.command(), emptied(bench)
    for source, measure in [("file", file_delays), ("topic", topic_delays)]:
        times = measure(binary, folder)
        note = f"95th percentile {quantiles(times, n=20)[-1] * 1000:.0f} ms"
        work = f"from a record reaching a {source} to a query that sees it"
        yield Figure(work, {OURS: median(times)}, note)
    shutil.rmtree(folder)


def emptied(bench: Bench) -> Path:
    folder = bench.folder / "streams"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder

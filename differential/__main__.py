"""Compares Lakehead's answers to random queries with DuckDB's, PostgreSQL's and its own."""

import multiprocessing
import os
import secrets
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from differential.engines.postgres_server import postgres_server
from differential.generate import QUERIES_PER_SEED
from differential.report import Tally
from differential.verdict import Outcome
from differential.worker import Worker


def arguments() -> Namespace:
    parser = ArgumentParser(prog="python -m differential", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**9), help="the first seed (a fresh one)")
    add("--queries", type=int, default=2000, help=f"{QUERIES_PER_SEED} to a seed (%(default)s)")
    add("--jobs", type=int, default=os.cpu_count(), help="workers (one for each core)")
    add("--replay", type=address, nargs="+", metavar="SEED:INDEX", help="run just these queries")
    add("--sql", help="run just this query, on the seed's tables t0 to t3")
    add("--shrink", type=int, default=5, metavar="N", help="failures to shrink (%(default)s)")
    add("--shrink-refusals", action="store_true", help="also shrink one refusal of each kind")
    add("--shrink-seconds", type=float, default=20, metavar="S", help="for each (%(default)s)")
    add("--timeout", type=float, default=30, metavar="S", help="what is a hang (%(default)s)")
    return parser.parse_args()


def address(text: str) -> tuple[int, int]:
    seed, index = text.split(":")
    return int(seed), int(index)


def main() -> int:
    options = arguments()
    # So that the server is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with postgres_server() as postgres, TemporaryDirectory(prefix="differential-") as scratch:
        worker = Worker(postgres, Path(scratch), options.timeout, options.shrink_seconds)
        pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"))
        try:
            if options.sql:
                return show([pool.submit(worker.run_sql, options.seed, options.sql).result()])
            if options.replay:
                return show(pool.map(worker.replay, *zip(*options.replay, strict=True)))
            return sweep(pool, worker, options)
        finally:
            pool.shutdown(cancel_futures=True)


def sweep(pool: Executor, worker: Worker, options: Namespace) -> int:
    starts = range(0, options.queries, QUERIES_PER_SEED)
    counts = [min(QUERIES_PER_SEED, options.queries - start) for start in starts]
    seeds = range(options.seed, options.seed + len(counts))
    print(f"--seed {options.seed} --queries {options.queries}\n", flush=True)
    tally = Tally()
    for records in pool.map(worker.check, seeds, counts):
        for record in records:
            tally.add(record)
        if tally.queries % 5000 == 0:
            print(f"{tally.queries} queries, {tally.failed} failed", file=sys.stderr)

    chosen = tally.failures()[: options.shrink]
    chosen += tally.refusals() if options.shrink_refusals else []
    jobs = [pool.submit(worker.replay, record.seed, record.index) for record in chosen]
    for job in jobs:
        print(job.result()[0], flush=True)
    print(tally.summary())
    return int(tally.failed > 0 or tally.refuses_too_much)


def show(results: Iterable[tuple[str, Outcome]]) -> int:
    passed = failed = 0
    for description, outcome in results:
        print(description, flush=True)
        failed += outcome.is_failure
        passed += not outcome.is_failure
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())

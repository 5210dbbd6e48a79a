"""Odd but lawful input, at one size and at ten times it. Cost should grow only as the input does."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from measure import OURS, Bench, Figure, Run, quoted, race
from tenfold import USUAL


def jobs(bench: Bench) -> Iterator[Figure]:
    def written(name: str, records: Iterable[dict[str, object]]) -> Path:
        if not (path := bench.folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w") as file:
                file.writelines(json.dumps(record) + "\n" for record in records)
        return path

    def long_records(count: int) -> Run:
        records = ({"id": id, "text": f"{id:05}" * 100_000} for id in range(count))
        file = written(f"long-{count}.jsonl", records)
        query = f"SELECT sum(length(text)) FROM {quoted(file)}"
        done = bench.sql(query, "--memory-limit", "200MB")
        return Run(done.seconds, done.megabytes, done.answer[0][0][0] / 500_000 / count)

    def new_keys(count: int) -> Run:
        file = written(f"keys-{count}.jsonl", ({"id": id, f"k{id}": id} for id in range(count)))
        shutil.rmtree(out := bench.folder / "out", ignore_errors=True)
        done = bench.run(*bench.command("ingest", file, out))
        [[[rows]]] = bench.sql(f"SELECT count(*) FROM {quoted(out)}").answer
        return Run(done.seconds, done.megabytes, rows / count)

    def wide(count: int) -> Run:
        record: dict[str, object] = {f"c{column}": column for column in range(count)}
        done = bench.sql(f"SELECT * FROM {quoted(written(f'wide-{count}.jsonl', [record] * 3))}")
        return Run(done.seconds, done.megabytes, len(done.answer[0][0]) / count)

    def terms(count: int) -> Run:
        file = written("pairs.jsonl", ({"id": id, "k": id % 7} for id in range(10_000)))
        condition = " OR ".join(f"(id = {id} AND k = {id % 7})" for id in range(count))
        done = bench.sql(f"SELECT count(*) FROM {quoted(file)} WHERE {condition}")
        return Run(done.seconds, done.megabytes, done.answer[0][0][0] / count)

    def both(work: str, job: Callable[[int], Run], size: int) -> Figure:
        tenth = round(size / 10)
        figure = race(work, {OURS: partial(job, size), USUAL: partial(job, tenth)}, 1)
        figure.note += f", and {job(tenth).megabytes:.0f} MB at a tenth"
        return figure

    yield both("4,000 JSON records of 500 KB, with `--memory-limit 200MB`", long_records, 4000)
    yield both("`ingest` of 9,000 records, each with a new key", new_keys, 9000)
    yield both("`SELECT *` of 10,000 columns", wide, 10_000)
    yield both("999 pairs of equalities, joined by `OR`", terms, 999)

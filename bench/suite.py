"""Many queries on one set of tables: all in one process, and then each beside DuckDB's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from measure import OURS, Bench, Figure, Run, quoted, race

PEERS = {"DuckDB": "duckdb_suite", "DataFusion": "datafusion_suite"}


@dataclass
class Suite:
    bench: Bench
    folder: Path
    queries: list[str]
    # The names of its tables in the folder.
    tables: str = "*.parquet"
    # For each peer, the seconds that each query took in each of its runs.
    seconds: dict[str, list[list[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.catalog = self.folder.with_suffix(".db")
        for file in self.folder.glob(self.tables):
            create = f"CREATE OR REPLACE EXTERNAL TABLE {file.stem} LOCATION {quoted(file)}"
            self.bench.sql(create, "--catalog", self.catalog)

    def ours(self, *flags: str, queries: list[str] | None = None) -> Run:
        """A script is longer than an argument may be."""
        script = self.folder.with_suffix(".sql")
        script.write_text("\n;\n".join(queries or self.queries))
        return self.bench.sql(f"--file={script}", "--catalog", self.catalog, *flags)

    def peer(self, name: str) -> Run:
        queries = self.folder.with_suffix(".json")
        queries.write_text(json.dumps(self.queries))
        done = self.bench.peer(PEERS[name], self.folder, queries)
        seconds, answers = zip(*done.answer, strict=True)
        self.seconds.setdefault(name, []).append(list(seconds))
        return Run(done.seconds, done.megabytes, list(answers))

    def race(self, work: str, answers: Any, peers: tuple[str, ...] = ("DuckDB",)) -> Figure:
        theirs: Mapping[str, Any] = {name: partial(self.peer, name) for name in peers}
        figure = race(work, {OURS: self.ours, **theirs}, answers)
        figure.note += f". {self.slowest()}"
        return figure

    def slowest(self) -> str:
        """Each query runs in a process of its own, whose start is taken off."""
        start = median(self.ours(queries=["SELECT 1"]).seconds for _ in range(5))
        theirs: list[float] = [median(each) for each in zip(*self.seconds["DuckDB"], strict=True)]

        def ratio(index: int) -> float:
            return (self.ours(queries=[self.queries[index]]).seconds - start) / theirs[index]

        # One run finds the candidates, and the median of three more decides.
        worst = sorted(range(len(self.queries)), key=ratio)[-3:]
        times, index = max((median(ratio(index) for _ in range(3)), index) for index in worst)
        return f"At worst {times:.2g}× DuckDB, in query {index + 1}"

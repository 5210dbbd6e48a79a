"""Runs Lakehead and its peers as processes, in turns, and compares their answers."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
OURS = "Lakehead"
BY_POSITION = json.JSONDecoder(object_pairs_hook=lambda pairs: [value for _, value in pairs])


@dataclass
class Run:
    seconds: float
    megabytes: float
    answer: Any


@dataclass
class Figure:
    """The seconds that Lakehead and each peer took for one piece of work."""

    work: str
    seconds: dict[str, float]
    note: str = ""


@dataclass
class Bench:
    binaries: Path
    folder: Path
    environment: dict[str, str] = field(default_factory=dict)

    def data(self, name: str) -> Path:
        """One of `data.py`'s tables, which is made if it is missing."""
        if not (self.folder / name).exists():
            self.run(sys.executable, HERE / "data.py", self.folder, name)
        return self.folder / name

    def command(self, *arguments: str | Path) -> list[str]:
        return [str(self.binaries / "lakehead"), *map(str, arguments)]

    def sql(self, script: str, *flags: str | Path) -> Run:
        """Lakehead, from its start to its exit. The answer has the rows of each query."""
        done = self.run(*self.command("sql", "--format", "json", script, *flags))
        rest, results = done.answer.strip(), []
        while rest:
            rows, end = BY_POSITION.raw_decode(rest)
            results.append(rows)
            rest = rest[end:].lstrip()
        return Run(done.seconds, done.megabytes, results)

    def peer(self, function: str, *arguments: object) -> Run:
        """One of `peer.py`'s functions, which times itself after its imports."""
        done = self.run(
            sys.executable, HERE / "peer.py", function, json.dumps(arguments, default=str)
        )
        seconds, answer = json.loads(done.answer.splitlines()[-1])
        return Run(seconds, done.megabytes, answer)

    def run(self, *command: str | Path) -> Run:
        """Linux counts a parent's memory towards its child's peak, so this process stays small."""
        pipes, started = subprocess.PIPE, time.perf_counter()
        environment = os.environ | self.environment
        with subprocess.Popen(command, stdout=pipes, text=True, env=environment) as process:
            output = process.stdout.read() if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"failed: {command}")
        return Run(
            seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output
        )


def race(
    work: str, runners: Mapping[str, Callable[[], Run]], expected: object, rounds: int = 3
) -> Figure:
    """Each runs once in every round, so that all see the same machine. The median counts."""
    runs: dict[str, list[Run]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            runs[name].append(done := runner())
            if not agrees(done.answer, expected):
                sys.exit(f"{work}: {name} is wrong. {difference(done.answer, expected)}")
    seconds = {name: sorted(it.seconds for it in all)[rounds // 2] for name, all in runs.items()}
    return Figure(work, seconds, f"{max(it.megabytes for it in runs[OURS]):.0f} MB")


def agrees(found: Any, expected: Any) -> bool:
    """A number may be text, and may be rounded to two places, as TPC-H's answers are.

    A tuple gives the least and the greatest number that is right.
    """
    if isinstance(expected, tuple):
        return bool(expected[0] <= float(found) <= expected[1])
    if isinstance(expected, list):
        is_alike = isinstance(found, list) and len(found) == len(expected)
        return is_alike and all(map(agrees, found, expected))
    try:
        return math.isclose(float(found), float(expected), rel_tol=0, abs_tol=0.0101)
    except (TypeError, ValueError):
        return str(found).strip() == str(expected).strip()


def difference(found: Any, expected: Any) -> str:
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        index = next(it for it in range(len(found)) if not agrees(found[it], expected[it]))
        return f"[{index}]{difference(found[index], expected[index])}"
    return f" is {found!s:.200}, and not {expected!s:.200}"


def quoted(path: Path | str) -> str:
    """A path as SQL names it."""
    return "'" + str(path).replace("'", "''") + "'"

"""The manual's table of differences of dialect, which is the only list of exceptions.

Whatever changes a peer's question or excuses a difference names a row of that table. All do so as
their module is imported, so an exception that users are not told of stops the run at its start.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

MANUAL = Path(__file__).parents[1] / "docs" / "sql.md"
HEADING = "## Differences of dialect"

Function = TypeVar("Function", bound=Callable[..., object])


@cache
def topics() -> frozenset[str]:
    section = MANUAL.read_text().partition(HEADING)[2].partition("\n## ")[0]
    _header, *rows = re.findall(r"^\| (.+?) \|", section, re.MULTILINE) or [""]
    return frozenset(row.replace("`", "") for row in rows)


def require(topic: str) -> None:
    if topic not in topics():
        raise LookupError(f"{MANUAL} has no row '{topic}' under '{HEADING}'")


@dataclass(frozen=True)
class Adaptation:
    """What a peer is told, so that it gives the meaning that Lakehead's manual states."""

    topic: str
    duckdb: str | None = None
    postgres: str | None = None

    def __post_init__(self) -> None:
        require(self.topic)


def excuses(topic: str) -> Callable[[Function], Function]:
    """Marks a function that lets a difference pass."""
    require(topic)
    return lambda function: function

"""The options of one read or write: those for this data source, and those for the table."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from datetime import datetime

from lakehead._arrow import ArrowSchema
from lakehead._native import PerProcess, checked_version, engine
from lakehead.errors import InvalidError

ALWAYS = ("path", "catalog", "stored_as", "checkpointlocation", "queryname")
VERSIONS = ("version", "versionasof", "timestampasof")
# The package sets it on a write: for each table that the rows come from, the snapshot that was read.
SNAPSHOTS = "lakehead.snapshots"
OF_WRITES = ("partition_by", "partitionoverwritemode", SNAPSHOTS)
SOMETIMES = ("where", "columns", "tasks", "start", *VERSIONS, *OF_WRITES)


class Request:
    def __init__(self, options: Mapping[str, str], *taken: str) -> None:
        """With some options `taken`, the others of this data source's are refused."""
        self._own = {name: text for name, text in options.items() if name in ALWAYS + SOMETIMES}
        self._options = [(name, text) for name, text in options.items() if name not in self._own]
        self._session: PerProcess[engine.Session] = PerProcess()
        if "paths" in options or "path" not in options:
            raise InvalidError("give load, save or start one location, or one table's name")
        for name in self._own:
            if taken and name not in ALWAYS + taken:
                raise InvalidError(f"the option '{name}' does not apply here. Remove it.")

    def names(self, option: str) -> list[str]:
        return [name.strip() for name in self._own.get(option, "").split(",") if name.strip()]

    def choice(self, option: str, *choices: str) -> str | None:
        if option not in self._own:
            return None
        if (value := self._own[option].lower()) not in choices:
            raise InvalidError(f"the option '{option}' must be {' or '.join(choices)}")
        return value

    @property
    def path(self) -> str:
        return self._own["path"]

    @property
    def condition(self) -> str | None:
        return self._own.get("where")

    @property
    def tasks(self) -> int | None:
        if (text := self._own.get("tasks")) is None:
            return None
        if not text.isdecimal() or int(text) == 0:
            raise InvalidError("the option 'tasks' must be a whole number above 0")
        return int(text)

    def snapshot_read(self, table: engine.Table) -> str | None:
        snapshots: dict[str, str] = json.loads(self._own.get(SNAPSHOTS, "{}"))
        return snapshots.get(table.identity)

    @property
    def version(self) -> int | datetime | None:
        given = [(name, self._own[name]) for name in VERSIONS if name in self._own]
        if not given:
            return None
        if len(given) > 1:
            raise InvalidError("give only one of the options version, versionAsOf, timestampAsOf")
        [(name, text)] = given
        if name != "timestampasof" and text.isdecimal():
            return checked_version(int(text))
        try:
            return checked_version(datetime.fromisoformat(text.replace("Z", "+00:00")))
        except ValueError as error:
            raise InvalidError(
                f"the option '{name}' must be a version's number, or a time with its zone, such "
                "as 2026-01-01 10:00:00+00:00"
            ) from error

    def session(self) -> engine.Session:
        """In a task, it lends the secrets among the options to splits and writers."""
        catalog = self._own.get("catalog") or os.environ.get("LAKEHEAD_CATALOG") or "lakehead.db"
        # To Spark, every INT96 timestamp is an instant.
        defaults = [("int96", "instant"), *self._options]
        return self._session.get(lambda: engine.ENGINE.session(catalog, defaults))

    def table(self, columns: ArrowSchema | None = None) -> engine.Table:
        own = [(name, text) for name, text in self._options if not name.startswith("catalog.")]
        stored_as = self._own.get("stored_as")
        return self.session().table(self.path, own, stored_as, columns, self.version)

    def infer(self) -> tuple[engine.Schema, engine.Schema | None]:
        """The columns and any metadata. Spark asks before it says whether it wants a stream."""
        if not (table := self.table()).is_only_a_stream:
            return table.schema(True), None
        stream = table.stream()
        return stream.schema(), stream.metadata

"""Runs SQL, and finds tables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime

from lakehead._arrow import ArrowSchema, Data, exportable
from lakehead._native import Options, PerProcess, checked_version, engine, spelled
from lakehead._result import Result
from lakehead._table import Table
from lakehead.errors import NotFoundError


class Session:
    """A catalog, some options, and the data that has been registered. Threads may share one.

    `catalog` is the file that keeps named tables, or a catalog's URL: by default `LAKEHEAD_CATALOG`, or else
    `lakehead.db`. `options` apply to every table whose connector takes them. `memory_limit` is
    what one query may hold before it spills to disk, in bytes or as in `"8GB"`.
    """

    def __init__(
        self,
        *,
        catalog: str | os.PathLike[str] | None = None,
        options: Options | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        is_file = catalog is not None and "://" not in os.fspath(catalog)
        self._catalog = os.path.abspath(catalog) if catalog and is_file else catalog
        self._options = spelled(options)
        self._memory_limit = memory_limit
        self._attached: dict[str, tuple[str, engine.Attachment]] = {}
        self._handle: PerProcess[engine.Session] = PerProcess()
        if self._options or memory_limit is not None:
            self._native()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_attached": {}}

    def sql(
        self, query: str, parameters: Sequence[object] | Mapping[str, object] | None = None
    ) -> Result:
        """Runs a statement or a script, and gives the result of its last statement.

        A list of `parameters` fills `$1` or `?`, and a dict fills `$name`. A value is never read
        as SQL. It may stand for a location, and a list may follow `IN`.
        """
        if not isinstance(query, str):
            raise TypeError(f"the query must be a str, and not {type(query).__name__}")
        if isinstance(parameters, Mapping):
            values = [(str(name), value) for name, value in parameters.items()]
        elif isinstance(parameters, list | tuple | None):
            values = [
                (str(number), value) for number, value in enumerate(parameters or (), start=1)
            ]
        else:
            kind = type(parameters).__name__
            raise TypeError(f"parameters must be a list or a dict, and not {kind}")
        values = [
            (name, os.fspath(value) if isinstance(value, os.PathLike) else value)
            for name, value in values
        ]
        rows, summary = self._native().sql(query, values)
        return Result(rows, summary, lambda: self._native().again(query, values))

    def register(self, name: str, data: Data) -> None:
        """Lets queries read Arrow data, a data frame or dicts as `name`. A stream is read now."""
        attachment = engine.Attachment(exportable(data))
        self._native().attach(name, attachment)
        self._attached[name.lower()] = (name, attachment)

    def unregister(self, name: str) -> None:
        """Forgets what was registered as `name`."""
        if not self._native().detach(name):
            raise NotFoundError(f"nothing is registered as {name}")
        del self._attached[name.lower()]

    def table(
        self,
        table: str | os.PathLike[str],
        *,
        options: Options | None = None,
        version: int | datetime | None = None,
        strict: bool = False,
    ) -> Table:
        """Opens any table, by its location or its name in the catalog.

        With a `version`, it reads a Delta, Iceberg or live table as it was then: at that number, or at that
        time, which must have a zone. If it is `strict`, a write with a field that it lacks is an error.
        """
        return Table(
            self, os.fspath(table), spelled(options), checked_version(version), strict
        )._checked()

    def create(
        self,
        location: str | os.PathLike[str],
        schema: str | ArrowSchema,
        partition_by: str | Sequence[str] = (),
        *,
        primary_key: str | Sequence[str] = (),
        options: Options | None = None,
        strict: bool = False,
    ) -> Table:
        """Makes a live table, with an Arrow schema or one like `"id BIGINT, day DATE"`.

        If it exists, it must have these partition columns and types, and gains any column that it lacks.
        With a `primary_key`, every write to it is an upsert. `strict` is as for `table`.
        """
        keys, key = (
            [one] if isinstance(one, str) else list(one) for one in (partition_by, primary_key)
        )
        return Table(self, os.fspath(location), spelled(options), strict=strict)._created(
            schema, keys, key
        )

    def _native(self) -> engine.Session:
        return self._handle.get(self._open)

    def _open(self) -> engine.Session:
        catalog = self._catalog or os.environ.get("LAKEHEAD_CATALOG") or "lakehead.db"
        session = engine.ENGINE.session(os.fspath(catalog), self._options)
        if self._memory_limit is not None:
            session.set("lakehead.memory_limit", str(self._memory_limit))
        elif limit := os.environ.get("LAKEHEAD_MEMORY_LIMIT"):
            session.set("lakehead.memory_limit", limit)
        for name, attachment in self._attached.values():
            session.attach(name, attachment)
        return session

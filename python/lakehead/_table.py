"""A table, to scan or to append to."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import datetime
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, TypeVar

from lakehead._arrow import ArrowSchema, Data, exportable
from lakehead._native import PerProcess, engine, require
from lakehead.errors import InvalidError

if TYPE_CHECKING:
    import polars
    from typing_extensions import Self

    from lakehead._session import Session

T = TypeVar("T")


class Table:
    """Any table can be scanned, and a live one takes appends.

    It comes from `table` or `create`. Threads may share one, and a forked or pickled copy opens the
    table again. While it is open it keeps a live table tiered and compacted in the background.
    """

    def __init__(
        self,
        session: Session,
        name: str,
        options: list[tuple[str, str]],
        version: int | datetime | None = None,
        strict: bool = False,
    ) -> None:
        self._session, self._name, self._options, self._version = session, name, options, version
        self._handle: PerProcess[engine.Live] = PerProcess()
        self._is_strict, self._is_closed = strict, False

    @property
    def columns(self) -> dict[str, str]:
        """Each column's name, and its type in SQL."""
        return dict(self._native().schema(False).columns)

    @property
    def partition_by(self) -> list[str]:
        """The partition columns, outermost first."""
        return self._native().schema(False).keys

    @property
    def primary_key(self) -> list[str]:
        """The columns of the primary key, if it has one."""
        return self._native().primary_key()

    def append(self, rows: Data, *, stream: str | None = None, sequence: int | None = None) -> bool:
        """Adds dicts or any Arrow data: all of the rows, or none. They are durable on return.

        Columns match by name. One that is missing is null, and one that is new is added unless the
        table is open as strict. If `stream` has reached `sequence` already, nothing is added and it
        returns false, so with a sequence that rises it is always safe to try again.
        """
        if stream is None and sequence is None:
            step = None
        elif not isinstance(stream, str) or not isinstance(sequence, int) or sequence < 0:
            raise InvalidError("give both stream, a str, and sequence, an int from 0 up")
        else:
            step = (stream, sequence)
        return self._live().append(_given(rows), step, self._is_strict)

    def upsert(self, rows: Data) -> None:
        """Gives each row the place of the one with its primary key, as `append` does in such a table.

        The whole row is replaced, so a column that is missing becomes null. Of several rows with one
        key, the last wins.
        """
        self._live().upsert(_given(rows), self._is_strict)

    async def append_async(
        self, rows: Data, *, stream: str | None = None, sequence: int | None = None
    ) -> bool:
        """`append`, on a thread of the event loop's. If it is cancelled, the rows may still land."""
        return await _on_a_thread(partial(self.append, rows, stream=stream, sequence=sequence))

    async def upsert_async(self, rows: Data) -> None:
        """`upsert`, in the same way."""
        await _on_a_thread(partial(self.upsert, rows))

    def delete(self, keys: Data) -> None:
        """Deletes the rows that have these primary keys, durably. Other columns do not count."""
        self._live().delete(_given(keys))

    def sequence(self, stream: str) -> int | None:
        """The last sequence that was appended to `stream`, by any process."""
        return self._live().sequence(stream)

    def tier(self) -> int:
        """Moves the log's rows to history, where other tools see them. Returns how many."""
        return self._live().tier()

    def scan_polars(self) -> polars.LazyFrame:
        """A lazy frame. Each time it is collected it reads only the partitions that it needs."""
        require("polars", "scan_polars()")
        from lakehead import _polars

        return _polars.scan(self._native)

    def close(self) -> None:
        """Tiers, unless this has only been read from. No row is lost without it."""
        self._is_closed = True
        if live := self._handle.take():
            live.tier()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # An exception, which may be Ctrl-C, should not wait for tiering or be hidden by it.
        if error is not None:
            self._handle.take()
        self.close()

    def __arrow_c_schema__(self) -> object:
        return self._native().schema(False).__arrow_c_schema__()

    def __repr__(self) -> str:
        version = "" if self._version is None else f", version={self._version!r}"
        return f"lakehead.table({self._name!r}{version})"

    def _checked(self) -> Table:
        self._native().schema(False)
        return self._anchored()

    def _created(self, schema: str | ArrowSchema, keys: list[str], primary_key: list[str]) -> Table:
        declared = self._session._native().table(
            self._name, self._options, columns=schema, is_to_be_made=True
        )
        self._handle.get(lambda: declared.create(keys, primary_key))
        return self._anchored()

    def _anchored(self) -> Table:
        """The same table after the working folder changes."""
        if "://" not in self._name and self._native().is_location:
            self._name = os.path.join(os.getcwd(), os.path.expanduser(self._name))
        return self

    def _native(self) -> engine.Table:
        return self._session._native().table(self._name, self._options, version=self._version)

    def _live(self) -> engine.Live:
        if self._is_closed:
            raise InvalidError(f"{self._name} is closed. Open it again with lakehead.table.")
        return self._handle.get(lambda: self._native().live())


def _given(rows: Data) -> Data:
    return [rows] if isinstance(rows, dict) else exportable(rows)


async def _on_a_thread(work: Callable[[], T]) -> T:
    # A program that has no event loop should not wait for this import.
    import asyncio

    return await asyncio.to_thread(work)

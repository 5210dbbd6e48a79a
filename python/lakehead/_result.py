"""What a statement gives back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import chain, count
from threading import RLock
from typing import TYPE_CHECKING, Any

from lakehead import _display
from lakehead._native import engine, require

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """What `sql` gives: the rows of a query, which are computed as they are asked for.

    The `to_` methods keep them, so any number of those run the query once. Iterating, `batches`
    and the Arrow stream keep none: a later read runs the query again.
    """

    def __init__(
        self, rows: engine.Rows, summary: str | None, again: Callable[[], engine.Rows]
    ) -> None:
        self._summary = summary
        self._again = again
        self._lock = RLock()
        self._start(rows)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [name for name, _ in self._schema.columns]

    @property
    def summary(self) -> str | None:
        """What a statement with no rows did. For a query it is `None`."""
        return self._summary

    def to_arrow(self) -> pyarrow.Table:
        """The rows as a pyarrow table, with no copy."""
        require("pyarrow", "to_arrow()")
        import pyarrow

        batches = map(pyarrow.record_batch, self._fetch())
        return pyarrow.Table.from_batches(batches, pyarrow.schema(self._schema))

    def to_polars(self) -> polars.DataFrame:
        """The rows as a Polars data frame."""
        require("polars", "to_polars()")
        import polars

        frames = [polars.DataFrame(batch) for batch in self._fetch()]
        if not frames:
            return polars.DataFrame(schema=polars.Schema(self._schema))
        return polars.concat(frames, rechunk=False)

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a pandas data frame. Integers with nulls among them stay integers."""
        require("pandas", "to_pandas()")
        require("pyarrow", "to_pandas()")
        import pandas
        import pyarrow

        table = self.to_arrow()
        frame: pandas.DataFrame = table.to_pandas()
        for index, column in enumerate(table.columns):
            if column.null_count and pyarrow.types.is_integer(column.type):
                name = str(column.type).replace("int", "Int").replace("u", "U")
                nullable = {column.type: pandas.api.types.pandas_dtype(name)}
                frame.isetitem(index, column.to_pandas(types_mapper=nullable.get).array)
        return frame

    def to_rows(self) -> list[tuple[Any, ...]]:
        """The rows as tuples."""
        return [row for batch in self._fetch() for row in zip(*batch.values(), strict=True)]

    def to_dicts(self) -> list[dict[str, Any]]:
        """The rows as dicts. A second column called `id` has the key `id_2`."""
        rows, names = self.to_rows(), _distinct(self.columns)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        """Streams the rows as pyarrow batches, in bounded memory."""
        require("pyarrow", "batches()")
        import pyarrow

        return map(pyarrow.record_batch, chain(*self._hand_over()))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Streams the rows as tuples, in bounded memory."""
        for batch in chain(*self._hand_over()):
            yield from zip(*batch.values(), strict=True)

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        held, rows = self._hand_over()
        return rows.export(held)

    def __repr__(self) -> str:
        return self._show(_display.text)

    def _repr_html_(self) -> str:
        return self._show(_display.markup)

    def _show(self, render: Callable[[_display.Preview], str]) -> str:
        if self._summary is not None:
            return render(self._summary)
        held = self._fetch(_display.COUNTED_ROWS)
        return render(_display.Grid(self._schema.columns, held, self._is_whole))

    def _start(self, rows: engine.Rows) -> None:
        self._rows, self._schema = rows, rows.schema
        self._held: list[engine.Batch] = []
        self._is_whole = self._summary is not None
        # The process in which `_held` and `_rows` together are all the rows, if there is one.
        self._owner: int | None = os.getpid()

    def _renew(self) -> None:
        if not self._is_whole and self._owner != os.getpid():
            self._start(self._again())

    def _fetch(self, least: float = float("inf")) -> list[engine.Batch]:
        """The first batches: all, or enough to have more than `least` rows."""
        with self._lock:
            self._renew()
            self._owner, rows = None, sum(map(len, self._held))
            while rows <= least and not self._is_whole:
                if (batch := next(self._rows, None)) is None:
                    self._is_whole = True
                else:
                    self._held.append(batch)
                    rows += len(batch)
            self._owner = os.getpid()
            return list(self._held)

    def _hand_over(self) -> tuple[list[engine.Batch], engine.Rows]:
        with self._lock:
            self._renew()
            if self._is_whole:
                return list(self._held), engine.Rows.empty(self._schema)
            held, self._held, self._owner = self._held, [], None
            return held, self._rows


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        numbered = (it for number in count(2) if (it := f"{name}_{number}") not in names)
        taken[
            next(candidate for candidate in chain([name], numbered) if candidate not in taken)
        ] = None
    return list(taken)

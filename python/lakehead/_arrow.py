"""What Arrow's PyCapsule interface lets any library hand over."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from lakehead.errors import InvalidError


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


Data = ArrowStream | ArrowBatch | Iterable[Mapping[str, object]]


def exportable(data: Data) -> Data:
    """`data`, with whatever a data frame would lose or garble on its way to Arrow seen to."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        return _without_index(data)
    if polars and isinstance(data, polars.DataFrame):
        for name, kind in data.schema.items():
            if kind == polars.Object:
                raise TypeError(f"{name} holds Python objects, which Arrow cannot. Convert it.")
    return data


def _without_index(frame: Any) -> Data:
    """A level with a name becomes a column, and one that only numbers the rows goes."""
    named = []
    for level, name in enumerate(frame.index.names):
        if name is None:
            if len(frame) and frame.index.get_level_values(level).dtype.kind not in "iu":
                raise InvalidError(
                    "the frame's index has no name. Keep it with rename_axis('name'), "
                    "or drop it with reset_index(drop=True)."
                )
        elif name not in frame.columns:
            named.append(level)
    plain: Data = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    return plain

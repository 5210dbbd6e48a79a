"""What Arrow's PyCapsule interface lets any library hand over."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


Data = ArrowStream | ArrowBatch | Iterable[Mapping[str, object]]

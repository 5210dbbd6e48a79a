"""The native engine, the optional packages, and what one process cannot pass to another."""

import os
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Generic, TypeVar

from lakehead.errors import InvalidError

if TYPE_CHECKING:
    from lakehead import _engine as engine
else:
    # A wheel with connectors of its own takes the place of the built-in engine.
    engine = import_module(
        "lakehead_engine" if find_spec("lakehead_engine") else "lakehead._engine"
    )

__all__ = ["Options", "PerProcess", "checked_version", "engine", "require", "spelled"]

Options = Mapping[str, str | int | bool | os.PathLike[str]]
T = TypeVar("T")


def spelled(options: Options | None) -> list[tuple[str, str]]:
    """Options as SQL's `OPTIONS` would give them."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, and not {type(options).__name__}")
    pairs = []
    for name, value in (options or {}).items():
        if not isinstance(value, str | int | os.PathLike):
            raise TypeError(f"the option '{name}' must be a str, and not {type(value).__name__}")
        pairs.append((name, str(value).lower() if isinstance(value, bool) else str(value)))
    return pairs


def require(package: str, purpose: str) -> None:
    """Refuses, with the hint, if an optional package is not installed."""
    try:
        import_module(package)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs {package}. Install it with: pip install {package}"
        raise ModuleNotFoundError(message, name=package) from error


class PerProcess(Generic[T]):
    """A native handle, which is made anew after a fork or a pickle."""

    def __init__(self) -> None:
        self._made: dict[int, T] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return (PerProcess, ())

    def get(self, make: Callable[[], T]) -> T:
        made = self._made.get(os.getpid())
        # Of two threads that both make one, the first wins.
        return self._made.setdefault(os.getpid(), make()) if made is None else made

    def take(self) -> T | None:
        return self._made.pop(os.getpid(), None)


def checked_version(version: object) -> int | datetime | None:
    if isinstance(version, datetime):
        if version.utcoffset() is None:
            raise InvalidError(f"the time {version} has no zone. Give it one, as in +00:00.")
        return max(version, datetime.fromtimestamp(0, timezone.utc))
    if version is None or (type(version) is int and 0 <= version < 1 << 63):
        return version
    raise InvalidError(f"a version is a whole number from 0 up or a datetime, and not {version!r}")

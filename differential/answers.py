"""What an engine says to a query, in a form that is the same for all, and when two agree."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from math import isclose, isnan

from differential.dialect import excuses

MICROSECONDS_PER_DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Time:
    """A date, a timestamp or a length of time. Python's own types end with the year 9999."""

    type: str
    microseconds: int

    def __repr__(self) -> str:
        try:
            length = timedelta(microseconds=self.microseconds)
            text = str(length if self.type == "INTERVAL" else _EPOCH + length)
        except OverflowError:
            return f"{self.type} {self.microseconds} µs"
        return f"{self.type} '{text[:10] if self.type == 'DATE' else text}'"


@excuses("Differences of times")
def interval(months: int, days: int, microseconds: int) -> Time:
    """An interval is compared with a duration by its length."""
    return Time("INTERVAL", (months * 30 + days) * MICROSECONDS_PER_DAY + microseconds)


class Special(Enum):
    """Python's NaN does not equal itself, and its booleans equal 0 and 1."""

    NAN = auto()
    FALSE = auto()
    TRUE = auto()

    def __repr__(self) -> str:
        return self.name.lower()


# A row, a list and a struct are all tuples.
Row = tuple[object, ...]
Rows = list[Row]


class Cause(Enum):
    # An overflow, a division by zero or a bad cast. Only PostgreSQL tells these from the rest.
    DATA = auto()
    OTHER = auto()
    # A panic, the death of the process, or a hang.
    CRASH = auto()


@dataclass(frozen=True)
class Error:
    cause: Cause
    message: str


Answer = Rows | Error


def comparable(value: object) -> object:
    if isinstance(value, bool):
        return Special.TRUE if value else Special.FALSE
    if isinstance(value, float | Decimal) and isnan(value):
        return Special.NAN
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    return value


def agree(actual: Answer, expected: Answer, is_ordered: bool) -> bool:
    if isinstance(actual, Error) or isinstance(expected, Error) or len(actual) != len(expected):
        return False
    if is_ordered:
        return all(map(_are_close, actual, expected))
    have, want = Counter(actual), Counter(expected)
    unmatched = list((want - have).elements())
    for row in (have - want).elements():
        match = next((other for other in unmatched if _are_close(row, other)), None)
        if match is None:
            return False
        unmatched.remove(match)
    return True


@excuses("Numbers with a point")
def _are_close(actual: object, expected: object) -> bool:
    """Numbers are compared by value whatever their types, and exactly unless one is a float."""
    if isinstance(actual, tuple) and isinstance(expected, tuple):
        return len(actual) == len(expected) and all(map(_are_close, actual, expected))
    if isinstance(actual, float | Decimal) and isinstance(expected, float | Decimal):
        is_exact = isinstance(actual, Decimal) and isinstance(expected, Decimal)
        if not is_exact:
            return isclose(actual, expected, rel_tol=1e-12, abs_tol=1e-9)
    return actual == expected

"""A query as a typed tree, which can be shrunk, and written out for each engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from differential.dialect import Adaptation


class Type(Enum):
    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    REAL = auto()
    DOUBLE = auto()
    TEXT = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    DURATION = auto()
    LIST = auto()
    STRUCT = auto()
    # A float whose last digits depend on the order of a sum, or on a library. It is only shown.
    INEXACT = auto()
    # Made of numbers with a point, like 0.1, and of integers.
    POINT = auto()
    # Text that holds an integer.
    NUMERAL = auto()
    # An INT near zero, for a length or a position.
    SMALL = auto()
    # The rest are only ever literals.
    PATTERN = auto()
    REGEX = auto()
    INTERVAL = auto()
    SPAN = auto()
    UNIT = auto()
    ZONE = auto()


class Role(Enum):
    RELATION = auto()
    FRAGMENT = auto()


# A node may stand in for another of its kind. A query's kind is the types of its columns.
Kind = Type | Role | tuple[Type, ...]


class Binding(IntEnum):
    """How tightly an operator holds its operands, as in PostgreSQL's grammar."""

    OR = auto()
    AND = auto()
    NOT = auto()
    IS = auto()
    COMPARISON = auto()
    MEMBERSHIP = auto()
    CONCATENATION = auto()
    SUM = auto()
    PRODUCT = auto()
    ZONE = auto()
    SIGN = auto()
    # A function, or anything else that encloses its arguments.
    CALL = auto()
    SUBSCRIPT = auto()
    NAME = auto()


LEFT_ASSOCIATIVE = {Binding.OR, Binding.AND, Binding.CONCATENATION, Binding.SUM, Binding.PRODUCT}


@dataclass(frozen=True)
class Form:
    """A construct of SQL. Its templates have `{0}`, `{1}` and so on for its parts."""

    kind: Kind
    template: str
    binding: Binding = Binding.CALL
    adaptation: Adaptation | None = None
    # The same for PostgreSQL, on numbers with no bounds.
    unbounded: str | None = None
    # Whether some values make it fail, even with no bounds.
    is_fallible: bool = False
    # Whether it is a query whose rows have just one right order.
    is_ordered: bool = False

    def __call__(self, *parts: Node) -> Phrase:
        return Phrase(self, parts)


@dataclass(frozen=True)
class Phrase:
    form: Form
    parts: tuple[Node, ...] = ()
    # The output column that this is there for. What shares a label is dropped together, which
    # keeps an ORDER BY total, and the sides of a UNION alike.
    label: str | None = None

    @property
    def kind(self) -> Kind:
        return self.form.kind


@dataclass(frozen=True)
class Series:
    """A list or an optional clause, which makes sense with as few as `least` of its parts."""

    parts: tuple[Node, ...]
    least: int = 1
    before: str = ""
    between: str = ", "
    after: str = ""


Node = Phrase | Series


def fragment(template: str, *parts: Node, label: str | None = None) -> Phrase:
    return Phrase(Form(Role.FRAGMENT, template), parts, label)


def name(type: Type, text: str) -> Phrase:
    return Form(type, text, Binding.NAME)()


def series(parts: Iterable[Node]) -> Series:
    return Series(tuple(parts))


def clause(before: str, parts: Iterable[Node], after: str = "") -> Series:
    """It vanishes if it has no parts."""
    return Series(tuple(parts), least=0, before=before, after=after)


def verbatim(sql: str) -> Phrase:
    return Form((), sql.replace("{", "{{").replace("}", "}}"))()


def walk(node: Node) -> Iterator[Node]:
    """Parents come before their parts."""
    yield node
    for part in node.parts:
        yield from walk(part)

"""Random expressions of a given type."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from differential.dialect import Adaptation
from differential.generate.aggregates import AGGREGATES
from differential.generate.literals import random_literal
from differential.generate.scalars import COMPARABLE, COMPARISONS, SCALARS
from differential.render import Writer
from differential.tree import Binding, Form, Phrase, Type, clause, fragment, series, walk

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Scope:
    """What an expression may refer to."""

    columns: tuple[Phrase, ...] = ()
    # The columns of the queries around this one.
    outer: tuple[Phrase, ...] = ()
    # Columns that together tell all rows apart, if any are known to.
    unique_key: tuple[Phrase, ...] | None = None
    # After GROUP BY, the rows that aggregates see.
    ungrouped: Scope | None = None
    # How many more levels of subqueries there may be.
    nesting: int = 0

    def visible_inside(self) -> tuple[Phrase, ...]:
        """A subquery sees columns, but not the expressions that rows were grouped by."""
        names = (column for column in self.columns if column.form.binding is Binding.NAME)
        return (*names, *self.outer)


class Expressions:
    def __init__(self, random: Random, subquery: Callable[[Type, Scope], Phrase]) -> None:
        self.random = random
        self._subquery = subquery
        self._needless_parentheses = random.choice([0, 0, 1])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def weighted(self, weights: Mapping[Choice, float]) -> Choice:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def some(self, type: Type, scope: Scope) -> Phrase:
        return self.of(type, scope, self.weighted({0: 8, 1: 7, 2: 4, 3: 1}))

    def of(self, type: Type, scope: Scope, depth: int) -> Phrase:
        if scope.ungrouped and type in AGGREGATES and self.chance(0.2 if depth else 0.6):
            return self.aggregate(type, scope.ungrouped)
        if depth == 0 or type not in SCALARS:
            return self._leaf(type, scope)
        subquery_share = 0.12 if type is Type.BOOLEAN else 0.04
        if scope.nesting and type in COMPARABLE and self.chance(subquery_share):
            return self._subquery(type, scope)
        if type is Type.BOOLEAN and self.chance(0.1):
            return self._in_list(self.of(self.weighted(COMPARABLE), scope, depth - 1), scope)
        operation = SCALARS.choose(self.random, type)
        arguments = (
            self.of(argument, scope, self._depth_below(depth, argument))
            for argument in operation.arguments
        )
        return self._enclosed(operation.form(*arguments))

    def condition(self, scope: Scope) -> Phrase:
        # Many tests hold for no row, and an empty answer shows little.
        test = self._test(scope)
        return self.connect(test, self._test(scope), or_share=1) if self.chance(0.25) else test

    def link(self, left: tuple[Phrase, ...], right: tuple[Phrase, ...]) -> Phrase:
        """Compares a column of each side, as a join or a correlated subquery does."""
        pairs = [(a, b) for a in _comparable(left) for b in right if a.kind == b.kind]
        if not pairs:
            return self.of(Type.BOOLEAN, Scope(left + right), 1)
        if self.chance(0.5):
            # The first integers are `id` and `k`, which match most often.
            pairs = [pair for pair in pairs if pair[0].kind is Type.INTEGER][:2] or pairs
        sign = self.weighted({"=": 16, "<": 1, ">=": 1, "<>": 1, "IS NOT DISTINCT FROM": 1})
        binding = Binding.COMPARISON if sign in COMPARISONS else Binding.IS
        form = Form(Type.BOOLEAN, f"{{0}} {sign} {{1}}", binding)
        return self._enclosed(form(*self.random.choice(pairs)))

    def connect(self, left: Phrase, right: Phrase, or_share: float) -> Phrase:
        binding = Binding.OR if self.chance(or_share) else Binding.AND
        return Form(Type.BOOLEAN, f"{{0}} {binding.name} {{1}}", binding)(left, right)

    def sort_key(self, key: Phrase, label: str | None = None) -> Phrase:
        direction = self.random.choice(["", "", " ASC", " DESC", " DESC"])
        nulls = self.random.choice(["", "", "", " NULLS FIRST", " NULLS LAST"])
        return fragment("{0}" + direction + nulls, key, label=label)

    def key(self, scope: Scope, type: Type | None = None) -> Phrase:
        """Something to group or sort by."""
        columns = [column for column in _comparable(scope.columns) if type in (None, column.kind)]
        if columns and self.chance(0.75):
            return self.random.choice(columns)
        type = type or self.weighted(COMPARABLE)
        key = self.of(type, Scope(scope.columns), 1)
        return _unless_constant(key, scope)

    def argument(self, type: Type, scope: Scope) -> Phrase:
        """That of an aggregate or a window function."""
        return _unless_constant(self.of(type, scope, int(self.chance(0.3))), scope)

    def aggregate(self, type: Type, rows: Scope) -> Phrase:
        # An aggregate of outer columns alone would belong to the outer query.
        rows = Scope(rows.columns)
        operation = AGGREGATES.choose(self.random, type)
        arguments = [self.argument(kind, rows) for kind in operation.arguments]
        conditions = [self.condition(rows)] if self.chance(0.15) else []
        return operation.form(*arguments, clause(" FILTER (WHERE ", conditions, ")"))

    def _test(self, scope: Scope) -> Phrase:
        if scope.nesting and self.chance(0.2):
            return self._subquery(Type.BOOLEAN, scope)
        if self.chance(0.35) and (columns := _comparable(scope.columns)):
            # Partition columns come last.
            column = self.random.choice(columns[-2:] if self.chance(0.3) else columns)
            return self._prunable(column, columns, self.random.randint(0, 2))
        return self.of(Type.BOOLEAN, scope, self.weighted({1: 5, 2: 4, 3: 1}))

    def _depth_below(self, depth: int, type: Type) -> int:
        # There are few columns of booleans, so a condition's operands are mostly comparisons.
        if type is Type.BOOLEAN and depth == 1:
            return int(self.chance(0.45))
        return depth - 1 if self.chance(0.7) else 0

    def _leaf(self, type: Type, scope: Scope) -> Phrase:
        columns = scope.outer if scope.outer and self.chance(0.1) else scope.columns
        fitting = [column for column in columns if column.kind is type]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting)
        if type in (Type.DURATION, Type.INEXACT) or type is Type.SMALL and self.chance(0.3):
            return self.of(type, replace(scope, nesting=0), 1)
        return random_literal(self.random, type)

    def _in_list(self, needle: Phrase, scope: Scope) -> Phrase:
        assert isinstance(needle.kind, Type)
        # Engines treat short and long lists differently.
        items = [
            self._leaf(needle.kind, scope if self.chance(0.1) else Scope())
            for _ in range(self.random.choice([1, 2, 3, 4, 6]))
        ]
        if self.chance(0.25):
            items.insert(self.random.randint(0, len(items)), fragment("NULL"))
        no = self.random.choice(["", "NOT "])
        return Form(Type.BOOLEAN, f"{{0}} {no}IN ({{1}})", Binding.MEMBERSHIP)(
            needle, series(items)
        )

    def _prunable(self, column: Phrase, columns: list[Phrase], depth: int) -> Phrase:
        """Tests of columns against constants, which partitions and statistics can judge.

        They tend to be on one column, so that an optimiser has some to merge.
        """
        assert isinstance(column.kind, Type)
        if depth:
            other = column if self.chance(0.6) else self.random.choice(columns)
            left, right = (self._prunable(side, columns, depth - 1) for side in (column, other))
            both = self.connect(left, right, or_share=0.6)
            return Form(Type.BOOLEAN, "NOT {0}", Binding.NOT)(both) if self.chance(0.2) else both
        if self.chance(0.3):
            return self._in_list(column, Scope())
        if self.chance(0.15):
            test = self.random.choice(["{0} IS NULL", "{0} IS NOT NULL"])
            return Form(Type.BOOLEAN, test, Binding.IS)(column)
        form = Form(
            Type.BOOLEAN, f"{{0}} {self.random.choice(COMPARISONS)} {{1}}", Binding.COMPARISON
        )
        return form(column, random_literal(self.random, column.kind))

    def _enclosed(self, phrase: Phrase) -> Phrase:
        if phrase.form.binding < Binding.CALL and self.chance(self._needless_parentheses):
            return Form(phrase.kind, "({0})")(phrase)
        return phrase


def _unless_constant(phrase: Phrase, scope: Scope) -> Phrase:
    """Disguises a constant, as a bare number may mean a position, and a bare string has no type."""
    if any(node in scope.columns for node in walk(phrase)):
        return phrase
    # PostgreSQL cannot work this out as it plans, so it takes it for a key like any other. The
    # number keeps two spellings of one value apart.
    number = 1 + zlib.crc32(Writer().write(phrase).encode())
    late = f"(CASE WHEN random() < {number} THEN {{0}} END)"
    adaptation = Adaptation("A constant as a grouping key", postgres=late)
    return Form(phrase.kind, "coalesce({0}, NULL)", adaptation=adaptation)(phrase)


def _comparable(columns: tuple[Phrase, ...]) -> list[Phrase]:
    return [column for column in columns if column.kind in COMPARABLE]

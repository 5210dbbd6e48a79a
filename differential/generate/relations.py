"""Random FROM clauses: tables, derived tables, and joins of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

from differential.dialect import Adaptation
from differential.generate.columns import ID
from differential.generate.expressions import Expressions, Scope
from differential.generate.literals import random_literal
from differential.generate.scalars import COMPARABLE, duckdbs
from differential.generate.tables import Database
from differential.tree import Form, Phrase, Role, Type, fragment, name, series

# The names and types of a query's columns.
Heading = dict[str, Type]

_JOINS = {"JOIN": 4, "LEFT JOIN": 4, "RIGHT JOIN": 2, "FULL JOIN": 2}
# An equality that always holds, which PostgreSQL can hash.
_ANY_FULL_JOIN = Adaptation(
    "FULL JOIN", postgres="{0} FULL JOIN {1} ON num_nulls({3}) * 0 = num_nulls({4}) * 0 AND {2}"
)


@dataclass(frozen=True)
class Relation:
    sql: Phrase
    columns: tuple[Phrase, ...]
    unique_key: tuple[Phrase, ...] | None = None


class Relations:
    def __init__(
        self, make: Expressions, database: Database, query: Callable[[Heading, Scope], Phrase]
    ) -> None:
        self._make, self._database, self._query = make, database, query
        self._numbers = count(1)
        self.common_tables: dict[str, Heading] = {}

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def heading(self, size: int) -> Heading:
        return {self.fresh("c"): self._make.weighted(COMPARABLE) for _ in range(size)}

    def any(self, around: Scope) -> Relation:
        make = self._make
        if around.nesting and make.chance(0.07):
            return self.merging_join(around)
        relation = self._single(around)
        is_top = around.nesting and not around.outer
        for _ in range(make.weighted({0: 13, 1: 6, 2: 1} if is_top else {0: 9, 1: 1})):
            relation = self._join(relation, around)
        return relation

    def table(self) -> Relation:
        tables = self._database.tables
        [table] = self._make.random.choices(tables, [8, 6, 5, 1])
        alias = self.fresh("r")
        columns = tuple(name(column.type, f"{alias}.{column.name}") for column in table.columns)
        key = (name(ID.type, f"{alias}.{ID.name}"),)
        return Relation(Form(Role.RELATION, f"{table.name} AS {alias}")(), columns, key)

    def merging_join(self, around: Scope) -> Relation:
        """A join with USING or NATURAL, whose keys can be named without a table."""
        make = self._make
        join = make.weighted(_JOINS)
        if make.chance(0.4):
            left, right = self.table(), self.table()
            shared = {key: Type.INTEGER for key in make.random.choice([["k"], ["id"], ["k", "id"]])}
            is_natural = False
        else:
            shared = self.heading(make.random.choice([1, 1, 2]))
            left = self._derived(self.heading(1) | shared, replace(around, outer=()))
            right = self._derived(shared | self.heading(1), replace(around, outer=()))
            is_natural = make.chance(0.5)
        using = f"{{0}} {join} {{1}} USING ({', '.join(shared)})"
        form = Form(Role.RELATION, f"{{0}} NATURAL {join} {{1}}" if is_natural else using)
        # Named twice, to be picked more often than the other columns.
        merged = [name(type, key) for key, type in shared.items()] * 2
        return Relation(form(left.sql, right.sql), (*merged, *left.columns, *right.columns))

    def _single(self, around: Scope) -> Relation:
        make = self._make
        if self.common_tables and make.chance(0.6):
            table = make.random.choice(list(self.common_tables))
            return self._aliased(table, self.common_tables[table])
        if around.nesting and make.chance(0.18):
            heading = self.heading(make.random.randint(2, 4))
            return self._derived(heading, around if make.chance(0.2) else replace(around, outer=()))
        if make.chance(0.03):
            return self._values()
        if make.chance(0.04):
            return make.random.choice(
                [self._pivot, self._unpivot, self._asof_join, self._summary]
            )()
        return self._unnested() if make.chance(0.02) else self.table()

    def _aliased(self, template: str, heading: Heading, *parts: Phrase) -> Relation:
        alias = self.fresh("r")
        columns = tuple(name(type, f"{alias}.{column}") for column, type in heading.items())
        return Relation(Form(Role.RELATION, f"{template} AS {alias}")(*parts), columns)

    def _with_column_names(self, template: str, heading: Heading, *parts: Phrase) -> Relation:
        relation = self._aliased(template, heading, *parts)
        form = relation.sql.form
        named = replace(form, template=f"{form.template}({', '.join(heading)})")
        return replace(relation, sql=named(*parts))

    def _derived(self, heading: Heading, around: Scope, keyword: str = "") -> Relation:
        query = self._query(heading, Scope(outer=around.outer, nesting=around.nesting - 1))
        return self._aliased(keyword + "({0})", heading, query)

    def _values(self) -> Relation:
        random, heading = self._make.random, self.heading(2)
        rows = (
            fragment("({0}, {1})", *(random_literal(random, type) for type in heading.values()))
            for _ in range(random.randint(1, 4))
        )
        return self._with_column_names("({0})", heading, fragment("VALUES {0}", series(rows)))

    def _unnested(self) -> Relation:
        table = self.table()
        items = self._make.of(Type.LIST, Scope(table.columns), 0)
        element, row = self.fresh("c"), self.fresh("c")
        template = f"(SELECT unnest({{0}}) AS {element}, {{1}} AS {row} FROM {{2}})"
        heading = {element: Type.INTEGER, row: Type.INTEGER}
        return self._aliased(template, heading, items, table.columns[0], table.sql)

    def _reshaped(self, template: str, postgres: str, width: int, *parts: Phrase) -> Relation:
        """A derived table of integers, which PostgreSQL makes in another way."""
        heading = {self.fresh("c"): Type.INTEGER for _ in range(width)}
        sql = Form(Role.FRAGMENT, template, adaptation=duckdbs(postgres))(*parts)
        return self._with_column_names("({0})", heading, sql)

    def _integers(self, names: str) -> Phrase:
        """A query whose columns have these letters for names."""
        table = self.table()
        values = [self._make.of(Type.SMALL, Scope(table.columns), 1) for _ in names]
        items = (fragment(f"{{0}} AS {letter}", value) for letter, value in zip(names, values))
        slots = ", ".join(f"{{{index + 1}}}" for index in range(len(names)))
        return fragment(f"(SELECT {slots} FROM {{0}})", table.sql, *items)

    def _pivot(self) -> Relation:
        return self._reshaped(
            "SELECT * FROM {0} AS p PIVOT (max(v) FOR n IN (0, 1))",
            "SELECT g, max(v) FILTER (WHERE n = 0), max(v) FILTER (WHERE n = 1) FROM {0} AS p GROUP BY g",
            3,
            self._integers("gnv"),
        )

    def _unpivot(self) -> Relation:
        return self._reshaped(
            "SELECT g, ascii(n), v FROM {0} AS p UNPIVOT (v FOR n IN (a, b))",
            "SELECT g, n, v FROM {0} AS p, LATERAL (VALUES (97, a), (98, b)) AS u(n, v) WHERE v IS NOT NULL",
            3,
            self._integers("gab"),
        )

    def _summary(self) -> Relation:
        totals = "SELECT {0}, min({1}), max({1}), count(*) FROM {{0}} AS p"
        return self._reshaped(
            "SELECT ascii(column_name), CAST(min AS BIGINT), CAST(max AS BIGINT), count FROM (SUMMARIZE {0})",
            " UNION ALL ".join(totals.format(ord(column), column) for column in "ab"),
            4,
            self._integers("ab"),
        )

    def _asof_join(self) -> Relation:
        sign = self._make.random.choice(["<", "<=", ">", ">="])
        on, nearest = f"a.g = b.g AND a.t {sign} b.t", "min" if "<" in sign else "max"
        return self._reshaped(
            f"SELECT a.g, a.t, b.t FROM {{0}} AS a ASOF LEFT JOIN {{1}} AS b ON {on}",
            f"SELECT g, t, (SELECT {nearest}(b.t) FROM {{1}} AS b WHERE {on}) FROM {{0}} AS a",
            3,
            self._integers("gt"),
            self._integers("gt"),
        )

    def _join(self, left: Relation, around: Scope) -> Relation:
        make = self._make
        if around.nesting and make.chance(0.1):
            return self._lateral_join(left, around)
        right = self._single(around)
        columns = left.columns + right.columns
        key = left.unique_key + right.unique_key if left.unique_key and right.unique_key else None
        if make.chance(0.08):
            sql = Form(Role.RELATION, "{0} CROSS JOIN {1}")(left.sql, right.sql)
            return Relation(sql, columns, key)
        scope = Scope(columns, nesting=int(around.nesting > 0 and make.chance(0.1)))
        on = make.link(left.columns, right.columns) if make.chance(0.92) else make.condition(scope)
        if make.chance(0.35):
            is_link = make.chance(0.3)
            more = make.link(left.columns, right.columns) if is_link else make.condition(scope)
            on = make.connect(on, more, or_share=0.2)
        join = make.weighted(_JOINS)
        form = Form(Role.RELATION, f"{{0}} {join} {{1}} ON {{2}}")
        if join == "FULL JOIN":
            form = replace(form, adaptation=_ANY_FULL_JOIN)
        sql = form(left.sql, right.sql, on, left.columns[0], right.columns[0])
        return Relation(sql, columns, key)

    def _lateral_join(self, left: Relation, around: Scope) -> Relation:
        make = self._make
        if make.chance(0.3):
            items = make.of(Type.LIST, Scope(left.columns), 0)
            right = self._with_column_names("unnest({0})", {self.fresh("c"): Type.INTEGER}, items)
        else:
            right = self._derived(self.heading(2), replace(around, outer=left.columns), "LATERAL ")
        template = make.random.choice(["{0} CROSS JOIN {1}", "{0} LEFT JOIN {1} ON true"])
        sql = Form(Role.RELATION, template)(left.sql, right.sql)
        return Relation(sql, left.columns + right.columns)

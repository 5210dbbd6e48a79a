"""Random queries, each of which has just one right answer."""

from dataclasses import replace
from random import Random

from differential.generate.expressions import Expressions, Scope
from differential.generate.relations import Heading, Relations
from differential.generate.scalars import COMPARABLE, COMPARISONS
from differential.generate.tables import Database
from differential.generate.windows import total_order, window
from differential.tree import Binding, Form, Node, Phrase, Series, Type, clause, fragment, series

# These are returned, but never sorted or compared.
_SHOWN = {Type.INEXACT: 6, Type.POINT: 1, Type.LIST: 1, Type.STRUCT: 1}
_SET_OPERATIONS = {"UNION ALL": 3, "UNION": 2} | dict.fromkeys(
    ["INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"], 1
)


class Queries:
    def __init__(self, random: Random, database: Database) -> None:
        self._random = random
        self._make = Expressions(random, self._subquery)
        self._relations = Relations(self._make, database, self._query)

    def statement(self) -> Phrase:
        make, relations = self._make, self._relations
        around = Scope(nesting=make.weighted({0: 2, 1: 6, 2: 2}))
        definitions = []
        for _ in range(make.weighted({0: 22, 1: 2, 2: 1})):
            table, heading = relations.fresh("w"), relations.heading(3)
            definitions.append(fragment(table + " AS ({0})", self._query(heading, Scope())))
            relations.common_tables[table] = heading
        if make.chance(0.04):
            source = (
                relations.merging_join(Scope(nesting=1)) if make.chance(0.5) else relations.table()
            )
            where = self._where(Scope(source.columns, nesting=around.nesting))
            body = Form((), "SELECT * FROM {0}{1}")(source.sql, where)
        else:
            heading = relations.heading(self._random.randint(1, 3))
            if make.chance(0.25):
                heading[relations.fresh("c")] = make.weighted(_SHOWN)
            body = self._query(heading, around, is_statement=True)
        if not definitions:
            return body
        form = Form(body.kind, "{0}{1}", is_ordered=body.form.is_ordered)
        return form(clause("WITH ", definitions, " "), body)

    def _query(self, heading: Heading, around: Scope, is_statement: bool = False) -> Phrase:
        make = self._make
        is_comparable = all(type in COMPARABLE for type in heading.values())
        if is_comparable and make.chance(0.03):
            return self._distinct_on(heading, around)
        if make.chance(0.05):
            return self._top_rows(heading, around)
        if is_comparable and make.chance(0.12 if is_statement else 0.06):
            body = self._set_operation(heading, around)
        else:
            body = self._select(heading, around, is_distinct=is_comparable and make.chance(0.1))
        if not is_comparable or not make.chance(0.3 if is_statement else 0.12):
            return body
        limits = [] if is_statement and make.chance(0.5) else [self._limit()]
        return self._sorted(body, heading, limits)

    def _select(self, heading: Heading, around: Scope, is_distinct: bool = False) -> Phrase:
        make = self._make
        source, scope = self._from_where(around)
        grouping: Node = fragment("")
        if make.chance(0.3):
            grouping, scope = self._group_by(scope)
        window_share = 0.6 if make.chance(0.07 if around.outer else 0.18) else 0
        values = [
            window(make, type, scope) if make.chance(window_share) else make.some(type, scope)
            for type in heading.values()
        ]
        distinct = clause("", [fragment("DISTINCT ")] if is_distinct else [])
        form = Form(tuple(heading.values()), "SELECT {0}{1}{2}{3}")
        return form(distinct, _items(heading, values), source, grouping)

    def _from_where(self, around: Scope) -> tuple[Phrase, Scope]:
        relation = self._relations.any(around)
        scope = Scope(relation.columns, around.outer, relation.unique_key, nesting=around.nesting)
        return fragment(" FROM {0}{1}", relation.sql, self._where(scope)), scope

    def _where(self, scope: Scope) -> Series:
        make = self._make
        if not scope.outer:
            return clause(" WHERE ", [make.condition(scope)] if make.chance(0.5) else [])
        condition = make.link(scope.columns, scope.outer)
        if make.chance(0.35):
            condition = make.connect(condition, make.condition(scope), or_share=0.15)
        return clause(" WHERE ", [condition])

    def _group_by(self, rows: Scope) -> tuple[Phrase, Scope]:
        make = self._make
        keys = tuple(make.key(rows) for _ in range(make.weighted({0: 2, 1: 5, 2: 3, 3: 0.5})))
        scope = Scope(keys, rows.outer, unique_key=keys, ungrouped=rows, nesting=rows.nesting)
        sets: Node = clause(" GROUP BY ", keys)
        if keys and make.chance(0.2):
            # A null may now be a value or a total, so the keys no longer tell rows apart.
            marker = Form(Type.INTEGER, "grouping({0})")(keys[0])
            scope = replace(scope, columns=(*keys, marker), unique_key=None)
            sets = fragment(" GROUP BY {0}", self._grouping_sets(keys))
        conditions = [make.of(Type.BOOLEAN, scope, make.weighted({1: 3, 2: 1}))]
        having = clause(" HAVING ", conditions if make.chance(0.25) else [])
        return fragment("{0}{1}", sets, having), scope

    def _grouping_sets(self, keys: tuple[Phrase, ...]) -> Phrase:
        random = self._random
        if random.random() < 0.65:
            return fragment(random.choice(["ROLLUP ({0})", "CUBE ({0})"]), series(keys))
        sets = [keys, *(random.sample(keys, random.randint(0, len(keys))) for _ in range(2))]
        return fragment("GROUPING SETS ({0})", series(fragment("({0})", series(s)) for s in sets))

    def _set_operation(self, heading: Heading, around: Scope) -> Phrase:
        make, kind = self._make, tuple(heading.values())
        query = self._select(heading, around)
        for _ in range(make.weighted({1: 4, 2: 1})):
            # With no parentheses, INTERSECT binds tighter than the others.
            is_enclosed = make.chance(0.2)
            right = self._query(heading, around) if is_enclosed else self._select(heading, around)
            operand = "({1})" if is_enclosed else "{1}"
            query = Form(kind, f"{{0}} {make.weighted(_SET_OPERATIONS)} {operand}")(query, right)
        return query

    def _sorted(self, body: Phrase, heading: Heading, limits: list[Phrase]) -> Phrase:
        """Sorts by every column, so that rows which tie are the same."""
        keys = self._sort_keys(self._random.sample(list(heading), len(heading)))
        form = Form(body.kind, "{0} ORDER BY {1}{2}", is_ordered=True)
        return form(body, keys, clause(" ", limits))

    def _sort_keys(self, columns: list[str]) -> Series:
        return series(self._make.sort_key(fragment(column), column) for column in columns)

    def _top_rows(self, heading: Heading, around: Scope, limit: Phrase | None = None) -> Phrase:
        """Sorts a table by columns that it need not return."""
        table = self._relations.table()
        scope = Scope(table.columns, around.outer, table.unique_key, nesting=around.nesting)
        items = _items(heading, [self._make.some(type, scope) for type in heading.values()])
        form = Form(tuple(heading.values()), "SELECT {0} FROM {1}{2} {3} {4}", is_ordered=True)
        order = total_order(self._make, scope)
        return form(items, table.sql, self._where(scope), order, limit or self._limit())

    def _distinct_on(self, heading: Heading, around: Scope) -> Phrase:
        source, scope = self._from_where(around)
        (first, first_type), *others = heading.items()
        key = self._make.key(scope, first_type)
        items = _items(heading, [key, *(self._make.some(type, scope) for _, type in others)])
        on = clause("DISTINCT ON (", [fragment("{0}", key, label=first)], ") ")
        form = Form(tuple(heading.values()), "SELECT {0}{1}{2} ORDER BY {3}", is_ordered=True)
        return form(on, items, source, self._sort_keys(list(heading)))

    def _limit(self) -> Phrase:
        count, skipped = self._random.choice([0, *[1, 2, 3, 5] * 4]), self._random.randint(0, 3)
        spellings = {
            f"LIMIT {count}": 6,
            f"LIMIT {count} OFFSET {skipped}": 3,
            f"OFFSET {skipped}": 1,
            f"FETCH FIRST {count} ROWS ONLY": 0.5,
            f"OFFSET {skipped} ROWS FETCH NEXT {count} ROWS ONLY": 0.5,
        }
        return fragment(self._make.weighted(spellings))

    def _subquery(self, type: Type, scope: Scope) -> Phrase:
        make = self._make
        outer = scope.visible_inside() if make.chance(0.6) else ()
        around = Scope(outer=outer, nesting=scope.nesting - 1)
        if type is not Type.BOOLEAN:
            return Form(type, "({0})")(self._one_value(type, around))
        no, sign = self._random.choice(["", "NOT "]), self._random.choice(COMPARISONS)
        shape = make.weighted({"exists": 6, "in": 6, "row in": 1, "quantified": 2, "scalar": 3})
        heading = self._relations.heading(2 if shape == "row in" else 1)
        if shape == "exists":
            binding = Binding.NOT if no else Binding.CALL
            return Form(type, no + "EXISTS ({0})", binding)(self._query(heading, around))
        needles = [make.of(kind, scope, int(make.chance(0.2))) for kind in heading.values()]
        if shape == "scalar":
            [kind] = heading.values()
            value = Form(kind, "({0})")(self._one_value(kind, around))
            return Form(type, f"{{0}} {sign} {{1}}", Binding.COMPARISON)(*needles, value)
        template, binding = {
            "in": (f"{{0}} {no}IN ({{1}})", Binding.MEMBERSHIP),
            "row in": (f"({{0}}, {{1}}) {no}IN ({{2}})", Binding.MEMBERSHIP),
            "quantified": (f"{{0}} {sign} {'ALL' if no else 'ANY'} ({{1}})", Binding.COMPARISON),
        }[shape]
        return Form(type, template, binding)(*needles, self._query(heading, around))

    def _one_value(self, type: Type, around: Scope) -> Phrase:
        make, heading = self._make, {self._relations.fresh("c"): type}
        if make.chance(0.25):
            limit = fragment(make.weighted({"LIMIT 1": 4, "LIMIT 1 OFFSET 1": 1}))
            return self._top_rows(heading, around, limit)
        if make.chance(0.15):
            table = self._relations.table()
            value = make.some(type, Scope(table.columns, around.outer))
            wanted = make.of(Type.INTEGER, Scope(around.outer), 0)
            lookup = Form((type,), "SELECT {0} FROM {1} WHERE {2} = {3}")
            return lookup(value, table.sql, table.columns[0], wanted)
        source, rows = self._from_where(around)
        value = make.aggregate(type, rows)
        if make.chance(0.2):
            value = Form(type, "coalesce({0}, {1})")(value, make.of(type, Scope(), 0))
        return Form((type,), "SELECT {0}{1}")(value, source)


def _items(heading: Heading, values: list[Phrase]) -> Series:
    return series(
        fragment("{0} AS " + column, value, label=column)
        for column, value in zip(heading, values, strict=True)
    )

"""Random window functions, whose answers never depend on how ties are broken."""

from dataclasses import replace

from differential.generate.aggregates import POSITIONAL, RANKS, WINDOW_AGGREGATES
from differential.generate.expressions import Expressions, Scope
from differential.tree import Node, Phrase, Series, Type, clause, fragment

_COUNTS = ["0", "1", "2", "3", "100"]
_DAYS = ["INTERVAL '1 day'", "INTERVAL '30 days'", "INTERVAL '1 year'"]
_RANGE_OFFSETS = {
    Type.INTEGER: _COUNTS,
    Type.DECIMAL: ["0.25", "1", "2.5"],
    Type.DOUBLE: ["0.5", "1", "2"],
    Type.DATE: _DAYS,
    Type.TIMESTAMP: _DAYS,
}


def window(make: Expressions, type: Type, scope: Scope) -> Phrase:
    scope = replace(scope, outer=(), nesting=0)
    catalogs = [WINDOW_AGGREGATES, RANKS, *([POSITIONAL] if scope.unique_key else [])]
    catalogs = [catalog for catalog in catalogs if type in catalog]
    if not catalogs:
        return make.some(type, scope)
    catalog = make.random.choice(catalogs)
    operation = catalog.choose(make.random, type)
    arguments = [make.argument(kind, scope) for kind in operation.arguments]
    is_filtered = catalog is WINDOW_AGGREGATES and not scope.ungrouped and make.chance(0.1)
    conditions = [make.condition(scope)] if is_filtered else []
    partitions = [make.key(scope) for _ in range(make.random.choice([0, 0, 1, 1, 2]))]

    if catalog is POSITIONAL:
        has_frame = "_value" in operation.form.template and make.chance(0.7)
        units = make.weighted({"ROWS": 4, "GROUPS": 1}) if has_frame else None
        order = fragment("{0}{1}", total_order(make, scope), _frame(make, units, _COUNTS))
    elif catalog is RANKS:
        order = fragment("{0}", _order_with_ties(make, scope))
    else:
        order = _aggregate_order(make, scope)
    over = fragment(
        "{0} OVER ({1}{2})",
        clause(" FILTER (WHERE ", conditions, ")"),
        clause("PARTITION BY ", partitions, " "),
        order,
    )
    return operation.form(*arguments, over)


def total_order(make: Expressions, scope: Scope) -> Phrase:
    assert scope.unique_key
    leading = [make.sort_key(make.key(scope)) for _ in range(make.random.randint(0, 2))]
    tie_breakers = tuple(make.sort_key(column) for column in scope.unique_key)
    whole = Series(tie_breakers, least=len(tie_breakers))
    return fragment("ORDER BY {0}{1}", clause("", leading, ", "), whole)


def _order_with_ties(make: Expressions, scope: Scope) -> Series:
    keys = (make.sort_key(make.key(scope)) for _ in range(make.random.randint(1, 2)))
    return Series(tuple(keys), before="ORDER BY ")


def _aggregate_order(make: Expressions, scope: Scope) -> Phrase:
    units = make.weighted({"": 3, "ROWS": 5 if scope.unique_key else 0, "RANGE": 3, "GROUPS": 2})
    order: Node
    offsets = _COUNTS
    if units == "ROWS":
        order = total_order(make, scope)
    elif units == "RANGE":
        type = make.random.choice([Type.INTEGER, *_RANGE_OFFSETS])
        order = fragment("ORDER BY {0}", make.sort_key(make.key(scope, type)))
        offsets = _RANGE_OFFSETS[type]
    elif units or make.chance(0.5):
        order = _order_with_ties(make, scope)
    else:
        order = fragment("")
    return fragment("{0}{1}", order, _frame(make, units, offsets))


def _frame(make: Expressions, units: str | None, offsets: list[str]) -> Series:
    if not units:
        return clause("", [])
    bounds = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING"]
    bounds.append("UNBOUNDED FOLLOWING")
    first = make.random.choice([0, 1, 1, 2, 3])
    last = make.random.randint(max(first, 1), 4)
    start, end = (bounds[at].format(make.random.choice(offsets)) for at in (first, last))
    extent = start if last == 2 and make.chance(0.5) else f"BETWEEN {start} AND {end}"
    if make.chance(0.02):
        extent += " EXCLUDE " + make.random.choice(["CURRENT ROW", "GROUP", "TIES"])
    return clause(" ", [fragment(f"{units} {extent}")])

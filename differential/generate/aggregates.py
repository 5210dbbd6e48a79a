"""The aggregates and the window functions.

Each takes one part more than its arguments, which is its FILTER and OVER clauses.
"""

from collections.abc import Iterator
from dataclasses import replace

from differential.dialect import Adaptation
from differential.generate.operations import Catalog, Operation, operation, slot
from differential.generate.scalars import COMPARABLE, duckdbs
from differential.tree import Type as T


def _call(
    result: T, signature: str, adaptation: Adaptation | None = None, weight: float = 1
) -> Operation:
    call = operation(result, signature, adaptation=adaptation, weight=weight)
    template = f"{call.form.template}{{{len(call.arguments)}}}"
    return replace(call, form=replace(call.form, template=template))


def _plain() -> Iterator[Operation]:
    yield _call(T.INTEGER, "count(*)", weight=4)
    # The sum of BIGINTs is a decimal in PostgreSQL, which would then divide as one.
    whole = Adaptation("Integers", postgres="CAST(sum({0}){1} AS BIGINT)")
    total = _call(T.INTEGER, "sum({INTEGER})", whole, weight=4)
    yield replace(total, form=replace(total.form, unbounded="sum({0}){1}"))
    yield _call(T.DECIMAL, "sum({DECIMAL})", weight=3)
    # Were huge floats of both signs to cancel, the order of the rows would decide the sum.
    yield _call(T.INEXACT, "sum(abs({DOUBLE}))", weight=2)
    yield _call(T.INEXACT, "sum(greatest({DOUBLE}, -10))")
    yield _call(T.INEXACT, "avg(abs({DOUBLE}))")
    yield _call(T.INEXACT, "avg({DECIMAL})")
    mean = Adaptation("Division and averages", postgres="((sum({0}){1})::float8 / count({0}){1})")
    yield _call(T.DOUBLE, "avg({INTEGER})", mean, weight=2)
    for function in ("stddev_samp", "var_pop"):
        yield _call(T.INEXACT, function + "({SMALL})", weight=0.4)
    for function in ("bool_and", "bool_or"):
        yield _call(T.BOOLEAN, function + "({BOOLEAN})")
    yield _call(T.INTEGER, "count_if({BOOLEAN})", duckdbs("(sum({0}::int){1})"), weight=0.5)
    # Their key is their value, since either of two rows that tie would do.
    for type in (T.INTEGER, T.TEXT, T.DATE):
        for extreme in ("min", "max"):
            plain = duckdbs(f"({extreme}({{0}}){{1}})")
            yield _call(type, f"arg_{extreme}({slot(type)}, {{0}})", plain, weight=0.2)
    for type, share in COMPARABLE.items():
        yield _call(T.INTEGER, f"count({slot(type)})", weight=share / 12)
        if type is not T.BOOLEAN:
            yield _call(type, f"min({slot(type)})")
            yield _call(type, f"max({slot(type)})")


def _distinct_or_ordered() -> Iterator[Operation]:
    for type, share in COMPARABLE.items():
        yield _call(T.INTEGER, f"count(DISTINCT {slot(type)})", weight=share / 10)
    yield _call(T.DECIMAL, "sum(DISTINCT {DECIMAL})")
    yield _call(T.INEXACT, "sum(DISTINCT {INTEGER})", weight=0.5)
    yield _call(T.INEXACT, "avg(DISTINCT {INTEGER})", weight=0.5)
    yield _call(T.INEXACT, "percentile_cont(0.5) WITHIN GROUP (ORDER BY {SMALL})", weight=0.4)
    yield _call(T.TEXT, "string_agg({TEXT}, ',' ORDER BY {0})")
    yield _call(T.LIST, "array_agg({INTEGER} ORDER BY {0} DESC)")
    yield _call(T.LIST, "list({INTEGER} ORDER BY {0})", duckdbs("(array_agg({0} ORDER BY {0}){1})"))
    for result, kind in ((T.INEXACT, "cont"), (T.INTEGER, "disc")):
        within = duckdbs(f"(percentile_{kind}(0.25) WITHIN GROUP (ORDER BY {{0}}){{1}})")
        yield _call(result, f"quantile_{kind}({{SMALL}}, 0.25)", within, weight=0.4)
    for function in ("mode", "any_value"):
        only = duckdbs("(min({0} * 0){1})")
        yield _call(T.INTEGER, function + "(({SMALL}) * 0)", only, weight=0.2)


def _ranks() -> Iterator[Operation]:
    yield _call(T.INTEGER, "rank()", weight=2)
    yield _call(T.INTEGER, "dense_rank()", weight=2)
    yield _call(T.INEXACT, "percent_rank()")
    yield _call(T.INEXACT, "cume_dist()")


def _positional() -> Iterator[Operation]:
    yield _call(T.INTEGER, "row_number()", weight=8)
    yield _call(T.INTEGER, "ntile(3)")
    present = "(array_remove(array_agg({0}){1}, NULL))"
    for type in COMPARABLE:
        x = slot(type)
        for call in (f"lag({x})", f"lead({x})", f"lag({x}, 2, {x})", f"lead({x}, 0)"):
            yield _call(type, call, weight=0.6)
        for call in (f"first_value({x})", f"last_value({x})", f"nth_value({x}, 2)"):
            yield _call(type, call, weight=0.6)
        for function, position in (("first_value", "1"), ("last_value", "count({0}){1}")):
            picked = Adaptation("IGNORE NULLS", postgres=f"({present}[{position}])")
            yield _call(type, f"{function}({x} IGNORE NULLS)", picked, weight=0.3)


AGGREGATES = Catalog(*_plain(), *_distinct_or_ordered())
WINDOW_AGGREGATES = Catalog(*_plain())
RANKS = Catalog(*_ranks())
# These tell tied rows apart, so they need a total order.
POSITIONAL = Catalog(*_positional())

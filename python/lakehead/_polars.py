"""A table as a Polars lazy frame."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from lakehead._filters import UNKNOWN, Filter
from lakehead._native import engine

COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
CONNECTIVES = {"And": "and", "LogicalAnd": "and", "Or": "or", "LogicalOr": "or"}
BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}


def scan(table: Callable[[], engine.Table]) -> pl.LazyFrame:
    fixed = table().schema(True)

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = [name for name, _ in fixed.columns] if columns is None else columns
        needed = {*wanted, *(() if predicate is None else predicate.meta.root_names())}
        # A limit counts rows before the filter does, so the two cannot both be pushed down.
        pushed = UNKNOWN if predicate is None or limit is not None else translate(predicate, fixed)
        ordered = [name for name, _ in fixed.columns if name in needed]
        for batch in table().scan(fixed, ordered, pushed, limit):
            frame = pl.DataFrame(batch)
            if limit is not None:
                frame, limit = frame.head(limit), max(limit - frame.height, 0)
            yield (frame if predicate is None else frame.filter(predicate)).select(wanted)
            if limit == 0:
                return

    return register_io_source(read, schema=pl.Schema(fixed))


def translate(predicate: pl.Expr, table: engine.Schema) -> Filter:
    """What is on keys alone is evaluated by Polars itself, so any such expression prunes."""
    names = sorted(set(predicate.meta.root_names()))
    if names and set(names) <= set(table.keys):
        return ("keys", names, lambda keys: pl.DataFrame(keys).select(predicate))
    operands = predicate.meta.pop()[::-1]
    match describe(predicate):
        case {"BinaryExpr": {"op": op}} if op in CONNECTIVES:
            return (CONNECTIVES[op], *(translate(operand, table) for operand in operands))
        case {"Function": {"function": {"Boolean": "Not"}}}:
            return ("not", translate(operands[0], table))
        case {"BinaryExpr": {"op": op}} if op in COMPARISONS:
            return test(COMPARISONS[op], *operands)
        case {"Function": {"function": function, "input": [{"Column": column}, *_]}}:
            return call(function, column, operands)
    return UNKNOWN


def call(function: object, column: str, operands: list[pl.Expr]) -> Filter:
    match function:
        case {"Boolean": "IsNull"}:
            return ("null", column)
        case {"Boolean": "IsNotNull"}:
            return ("not", ("null", column))
        case {"Boolean": {"IsBetween": {"closed": closed}}} if closed in BOUNDS:
            bounds = zip(BOUNDS[closed], operands[1:], strict=True)
            return ("and", *(test(op, operands[0], bound) for op, bound in bounds))
        case {"Boolean": {"IsIn": {"nulls_equal": False}}} if is_constant(operands[1]):
            return ("in", column, pl.select(operands[1].explode()))
        case {"StringExpr": "StartsWith"} if is_constant(operands[1]):
            prefix = pl.select(operands[1]).item()
            return ("prefix", column, prefix) if isinstance(prefix, str) else UNKNOWN
    return UNKNOWN


def test(operator: str, column: pl.Expr, value: pl.Expr) -> Filter:
    if not column.meta.is_column() or not is_constant(value):
        return UNKNOWN
    return (operator, column.meta.output_name(), pl.select(value))


def is_constant(expression: pl.Expr) -> bool:
    return expression.meta.is_literal()


def describe(expression: pl.Expr) -> Any:
    """Polars promises no shape for this. One that is not recognised only prunes less."""
    try:
        return json.loads(expression.meta.serialize(format="json"))
    except pl.exceptions.PolarsError:
        return None

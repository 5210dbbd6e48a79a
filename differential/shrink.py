"""Makes a query and its tables as small as they can be while the verdict stays the same."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import monotonic

from differential.generate.literals import plain_literals
from differential.generate.tables import Database, Table
from differential.render import Writer
from differential.tree import Form, Node, Phrase, Role, Series, Type, clause, fragment, walk
from differential.verdict import Judge, Outcome, Verdict


@dataclass(frozen=True)
class Case:
    database: Database
    query: Phrase
    # Whether the tables are written into the statement, and not stored.
    is_inline: bool = False

    def statement(self) -> Phrase:
        if not self.is_inline or not self.database.tables:
            return self.query
        definitions: list[Node] = [
            fragment(table.name + " AS ({0})", table.as_query()) for table in self.database.tables
        ]
        body: Node = self.query
        match self.query.parts:
            case (Series(before="WITH ") as own, body):
                definitions += own.parts
        form = Form(self.query.kind, "{0}{1}", is_ordered=self.query.form.is_ordered)
        return form(clause("WITH ", definitions, " "), body)


class Shrinker:
    def __init__(self, judge: Judge, case: Case, seconds: float) -> None:
        self._judge, self._case = judge, case
        self._no_tables = replace(case.database, tables=())
        self._verdict = self._try(case)
        self._deadline = monotonic() + seconds

    def shrink(self) -> tuple[Case, Verdict]:
        self._reduce(_smaller_queries)
        # These two are worth their time even after the deadline.
        self._adopt(_without_unnamed(self._case))
        self._adopt(replace(self._case, is_inline=True))
        while self._reduce(_smaller_tables) and self._reduce(_smaller_queries):
            self._adopt(_without_unnamed(self._case))
        return self._case, self._verdict

    def _reduce(self, candidates: Callable[[Case], Iterator[Case]]) -> bool:
        """Adopts candidates until none will do, and says whether any did."""
        start, position = self._case, 0
        while untried := list(candidates(self._case)):
            # It goes on from where it was, as what failed before will mostly fail again.
            for step in range(len(untried)):
                if monotonic() > self._deadline:
                    return False
                if self._adopt(untried[(position + step) % len(untried)]):
                    position = (position + step) % len(untried)
                    break
            else:
                break
        return self._case is not start

    def _adopt(self, case: Case) -> bool:
        old, new = self._verdict, self._try(case)
        if (new.outcome, new.detail) != (old.outcome, old.detail):
            return False
        # A query that a peer no longer takes may be invalid, or have many right answers.
        if new.answering_peers < old.answering_peers and new.outcome is not Outcome.CRASH:
            return False
        self._case, self._verdict = case, new
        return True

    def _try(self, case: Case) -> Verdict:
        database = self._no_tables if case.is_inline else case.database
        return self._judge.judge(database, case.statement())


def _smaller_queries(case: Case) -> Iterator[Case]:
    size = len(Writer().write(case.query))
    seen = set()
    for query in _variations(case.query):
        assert isinstance(query, Phrase)
        sql = Writer().write(query)
        if len(sql) < size and sql not in seen:
            seen.add(sql)
            yield replace(case, query=query)


def _variations(query: Phrase) -> Iterator[Node]:
    phrases = [node for node in walk(query) if isinstance(node, Phrase)]
    yield from (phrase for phrase in phrases if isinstance(phrase.kind, tuple))
    for label in dict.fromkeys(phrase.label for phrase in phrases if phrase.label):
        yield _without_label(query, label)
    for node in walk(query):
        for smaller in _replacements(node):
            yield _replaced(query, node, smaller)


def _replacements(node: Node) -> Iterator[Node]:
    if isinstance(node, Series):
        if len(node.parts) > node.least:
            for at, part in enumerate(node.parts):
                if not (isinstance(part, Phrase) and part.label):
                    yield replace(node, parts=node.parts[:at] + node.parts[at + 1 :])
    elif node.parts and node.kind is not Role.FRAGMENT:
        _itself, *inner = walk(node)
        yield from (part for part in inner if isinstance(part, Phrase) and part.kind == node.kind)
        if isinstance(node.kind, Type):
            yield from plain_literals(node.kind)


def _replaced(node: Node, old: Node, new: Node) -> Node:
    """Replaces every copy, so that an expression still matches its twin in GROUP BY."""
    if node == old:
        return new
    parts = tuple(_replaced(part, old, new) for part in node.parts)
    return node if parts == node.parts else replace(node, parts=parts)


def _without_label(node: Node, label: str) -> Node:
    parts = [part for part in node.parts if not (isinstance(part, Phrase) and part.label == label)]
    if isinstance(node, Series) and len(parts) < node.least:
        return node
    return replace(node, parts=tuple(_without_label(part, label) for part in parts))


def _without_unnamed(case: Case) -> Case:
    words = set(re.findall(r"\w+", Writer().write(case.query)))
    tables = tuple(_narrowed(table, words) for table in case.database.tables if table.name in words)
    return replace(case, database=replace(case.database, tables=tables))


def _narrowed(table: Table, names: set[str]) -> Table:
    # A file needs a column that is not a partition column, and the first never is one.
    first = table.columns[0]
    columns = [column for column in table.columns if column.name in names]
    if all(column.name in table.partition_by for column in columns):
        columns.insert(0, first)
    partition_by = tuple(name for name in table.partition_by if name in names)
    return replace(table, columns=tuple(columns), partition_by=partition_by)


def _smaller_tables(case: Case) -> Iterator[Case]:
    tables = case.database.tables
    for at, table in enumerate(tables):
        for smaller in _with_fewer_rows(table):
            database = replace(case.database, tables=(*tables[:at], smaller, *tables[at + 1 :]))
            yield replace(case, database=database)


def _with_fewer_rows(table: Table) -> Iterator[Table]:
    rows = table.rows
    for count in sorted({len(rows) // 2, len(rows) // 4, 1} - {0}, reverse=True):
        for start in range(0, len(rows), count):
            dropped_tiered = min(count, max(0, table.tiered_rows - start))
            yield replace(
                table,
                rows=rows[:start] + rows[start + count :],
                tiered_rows=table.tiered_rows - dropped_tiered,
            )

"""Writes a tree out as SQL, with only the parentheses that the grammar needs."""

from differential.dialect import excuses
from differential.tree import LEFT_ASSOCIATIVE, Binding, Form, Node, Phrase, Series, Type


class Writer:
    """Writes Lakehead's SQL."""

    def write(self, node: Node) -> str:
        if isinstance(node, Series):
            parts = node.between.join(map(self.write, node.parts))
            return node.before + parts + node.after if parts else ""
        if template := self.respelling(node.form):
            sql = template.format(*(self._operand(part, Binding.NAME) for part in node.parts))
            return sql if node.form.binding >= Binding.CALL else f"({sql})"
        return node.form.template.format(*self._parts(node))

    def respelling(self, form: Form) -> str | None:
        return None

    def _parts(self, phrase: Phrase) -> list[str]:
        binding = phrase.form.binding
        if binding is Binding.CALL:
            return [self.write(part) for part in phrase.parts]
        return [
            self._operand(part, binding if at == 0 and binding in LEFT_ASSOCIATIVE else binding + 1)
            for at, part in enumerate(phrase.parts)
        ]

    def _operand(self, part: Node, least: int) -> str:
        if isinstance(part, Phrase) and isinstance(part.kind, Type) and part.form.binding < least:
            return f"({self.write(part)})"
        return self.write(part)


class DuckDBWriter(Writer):
    def respelling(self, form: Form) -> str | None:
        return form.adaptation.duckdb if form.adaptation else None


class PostgresWriter(Writer):
    def respelling(self, form: Form) -> str | None:
        return form.adaptation.postgres if form.adaptation else None


class LenientWriter(PostgresWriter):
    """Writes a query for PostgreSQL that no value makes fail.

    Numbers have no bounds, and an operation that fails all the same gives `stand_in`.
    """

    def __init__(self, stand_in: int) -> None:
        self._stand_in = stand_in

    @excuses("Errors in the data")
    def respelling(self, form: Form) -> str | None:
        template = form.unbounded or super().respelling(form)
        if not form.is_fallible:
            return template
        template = template or form.template
        formula = template.format("$1", "$2").replace("'", "''")
        type = "float8" if form.kind in (Type.REAL, Type.DOUBLE, Type.INEXACT) else "numeric"
        # coalesce gives a bare string a type.
        operands = "coalesce({0}), " + ("{1}" if "{1}" in template else "0")
        return f"attempt('{formula}', {self._stand_in}::{type}, {operands})"

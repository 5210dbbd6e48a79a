"""Lakehead and its peers, behind one interface."""

from typing import Protocol

from differential.answers import Answer
from differential.generate.tables import Database


class Engine(Protocol):
    def load(self, database: Database) -> None:
        """Replaces all tables, and sets the time zone."""

    def ask(self, sql: str, variant: str | None = None) -> Answer:
        """Runs a query, under other settings or on other storage if `variant` names some."""

"""Asks every engine, and decides whether Lakehead is right."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from differential.answers import Answer, Cause, Error, agree
from differential.engines import Engine
from differential.generate.tables import Database
from differential.render import DuckDBWriter, LenientWriter, PostgresWriter, Writer
from differential.tree import Phrase

LAKEHEAD, DUCKDB, POSTGRES = "Lakehead", "DuckDB", "PostgreSQL"
# They differ in sign and size, so that whatever uses one is likely to show it.
_STAND_INS = (37, -1234)
_INTERNALS = re.compile(
    r"Internal error|DataFusion|Arrow error|Optimizer rule|panic|caused by|Some\(|\w+ \{ \w+:"
    r"|\b(Utf8|LargeUtf8|U?Int(8|16|32|64)|Float(32|64)|Decimal(32|64|128|256)|Date(32|64))"
    r"|\b(Timestamp|Duration|Interval|List|Struct|Column|Literal)\(|type_coercion|__\w+_\d"
    r"|(Schema|Execution|External|Cast|Compute) error|Error during planning|[Pp]hysical plan"
)


class Outcome(Enum):
    RIGHT = "right"
    UNJUDGED = "no peer can tell"
    REFUSED = "refused"
    WRONG = "differs from the peers"
    MISSED_ERROR = "answers where it must fail"
    INCONSISTENT = "differs from itself"
    LEAK = "shows internals in an error"
    CRASH = "crashes or hangs"

    @property
    def is_failure(self) -> bool:
        return self not in (Outcome.RIGHT, Outcome.UNJUDGED, Outcome.REFUSED)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    # What sets this apart from others of its outcome: a masked message, or a variant's name.
    detail: str
    answers: dict[str, Answer]

    @property
    def answering_peers(self) -> int:
        return sum(not isinstance(self.answers[peer], Error) for peer in (DUCKDB, POSTGRES))


class Judge:
    def __init__(
        self, lakehead: Engine, variants: Iterable[str], duckdb: Engine, postgres: Engine
    ) -> None:
        self._lakehead, self._duckdb, self._postgres = lakehead, duckdb, postgres
        self._variants = {LAKEHEAD: None} | {f"{LAKEHEAD}, {name}": name for name in variants}
        self._loaded: Database | None = None

    def judge(self, database: Database, query: Phrase) -> Verdict:
        if database is not self._loaded:
            for engine in (self._lakehead, self._duckdb, self._postgres):
                engine.load(database)
            self._loaded = database
        sql = Writer().write(query)
        ours = {name: self._lakehead.ask(sql, variant) for name, variant in self._variants.items()}
        # PostgreSQL is cheap, and the share of refusals needs to know what both peers answer.
        peers = {
            DUCKDB: self._duckdb.ask(DuckDBWriter().write(query)),
            POSTGRES: self._postgres.ask(PostgresWriter().write(query)),
        }
        outcome, detail = self._decide(query, ours, peers)
        return Verdict(outcome, detail, ours | peers)

    def _decide(
        self, query: Phrase, ours: dict[str, Answer], peers: dict[str, Answer]
    ) -> tuple[Outcome, str]:
        errors = {name: answer for name, answer in ours.items() if isinstance(answer, Error)}
        for error in errors.values():
            if error.cause is Cause.CRASH:
                return Outcome.CRASH, masked(error.message)
        outcome = Outcome.UNJUDGED
        if answered := [name for name in ours if name not in errors]:
            first, *others = answered
            outcome = self._against_peers(query, ours[first], peers)
            if outcome.is_failure:
                return outcome, "" if first == LAKEHEAD else first
            for other in others:
                if not agree(ours[other], ours[first], query.form.is_ordered):
                    return Outcome.INCONSISTENT, other
        for error in errors.values():
            if _INTERNALS.search(error.message):
                return Outcome.LEAK, masked(error.message)
        # A variant may fail alone, since it may compute a value that the others never need.
        if LAKEHEAD in errors:
            return Outcome.REFUSED, masked(errors[LAKEHEAD].message)
        return outcome, ""

    def _against_peers(self, query: Phrase, ours: Answer, peers: dict[str, Answer]) -> Outcome:
        """Adds to `peers` what else it has to ask."""
        is_ordered = query.form.is_ordered
        if any(agree(ours, theirs, is_ordered) for theirs in peers.values()):
            return Outcome.RIGHT
        is_answered = any(not isinstance(theirs, Error) for theirs in peers.values())
        postgres = peers[POSTGRES]
        if isinstance(postgres, Error) and postgres.cause is Cause.DATA:
            # Lakehead may have had a wider type, or no need of the value that failed. Then its
            # answer is that of unbounded arithmetic, whatever stands in for the failed value.
            lenient = {
                f"{POSTGRES}, with {stand_in} for an error": self._postgres.ask(
                    LenientWriter(stand_in).write(query)
                )
                for stand_in in _STAND_INS
            }
            peers |= lenient
            if all(agree(ours, theirs, is_ordered) for theirs in lenient.values()):
                return Outcome.RIGHT
            if not is_answered and not any(
                isinstance(answer, Error) for answer in lenient.values()
            ):
                return Outcome.MISSED_ERROR
        return Outcome.WRONG if is_answered else Outcome.UNJUDGED


def masked(message: str) -> str:
    """The start of a message, without what varies from query to query."""
    message = " ".join(message.split())
    message = re.sub(r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|\b[rtwc]\d+(\.\w+)?""", "_", message)
    return re.sub(r"-?\b\d[\d.:e+-]*", "N", message).partition("(")[0][:110].strip()

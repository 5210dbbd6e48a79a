"""What a run prints."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest

from differential.answers import Answer, Error
from differential.render import Writer
from differential.shrink import Case
from differential.verdict import Outcome, Verdict

REFUSAL_LIMIT = 0.02
_ROWS_SHOWN = 12


@dataclass(frozen=True)
class Record:
    """The little that is kept of each query."""

    seed: int
    index: int
    sql: str
    outcome: Outcome
    detail: str
    both_peers_answer: bool
    peers_disagree: bool
    is_refused: bool

    @property
    def address(self) -> str:
        return f"{self.seed}:{self.index}"


class Tally:
    def __init__(self) -> None:
        self.queries = self._answered_by_both = self._peers_disagree = self._refused = 0
        self._outcomes: Counter[Outcome] = Counter()
        self._kinds: dict[tuple[Outcome, str], list[Record]] = defaultdict(list)

    def add(self, record: Record) -> None:
        self.queries += 1
        self._outcomes[record.outcome] += 1
        self._answered_by_both += record.both_peers_answer
        self._peers_disagree += record.peers_disagree
        self._refused += record.both_peers_answer and record.is_refused
        is_refusal = record.outcome is Outcome.REFUSED and record.both_peers_answer
        if is_refusal or record.outcome.is_failure:
            self._kinds[record.outcome, record.detail].append(record)

    @property
    def failed(self) -> int:
        return sum(count for outcome, count in self._outcomes.items() if outcome.is_failure)

    @property
    def refuses_too_much(self) -> bool:
        return self._refused > 0 and self._refused >= REFUSAL_LIMIT * self._answered_by_both

    def failures(self) -> list[Record]:
        """The shortest of each kind, then the second shortest of each, and so on."""
        rounds = zip_longest(*self._groups(of_failures=True))
        return [record for record in chain(*rounds) if record]

    def refusals(self) -> list[Record]:
        """The shortest of each kind."""
        return [records[0] for records in self._groups(of_failures=False)]

    def summary(self) -> str:
        lines = []
        for title, of_failures in (("Refusals", False), ("Failures", True)):
            if groups := self._groups(of_failures):
                lines += [title, *chain(*map(_group, groups)), ""]
        both = self._answered_by_both
        lines += [
            f"{self.queries:7} queries",
            f"{both:7} answered by both peers, of which",
            f"{self._peers_disagree:7}   they disagree on ({self._peers_disagree / (both or 1):.2%})",
            f"{self._refused:7}   Lakehead refuses ({self._refused / (both or 1):.2%})",
            f"{self._outcomes[Outcome.UNJUDGED]:7} answered by Lakehead alone, and not judged",
        ]
        if self.refuses_too_much:
            lines.append(
                f"Fewer than {REFUSAL_LIMIT:.0%} may be refused. That is one more failure."
            )
        failed = self.failed + self.refuses_too_much
        return "\n".join([*lines, f"{self.queries - self.failed} passed, {failed} failed"])

    def _groups(self, of_failures: bool) -> list[list[Record]]:
        groups = [
            sorted(records, key=lambda record: len(record.sql))
            for (outcome, _), records in self._kinds.items()
            if outcome.is_failure == of_failures
        ]
        return sorted(groups, key=len, reverse=True)


def _group(records: list[Record]) -> list[str]:
    first = records[0]
    addresses = " ".join(record.address for record in records[:8])
    heading = f"{len(records):7} {_title(first.outcome, first.detail)}"
    return [heading, f"{'':10}{first.sql}", f"{'':10}--replay {addresses}"]


def describe(address: str, case: Case, verdict: Verdict) -> str:
    lines = [f"-- {address} {_title(verdict.outcome, verdict.detail)}"]
    if case.database.zone != "UTC":
        lines.append(f"SET TIME ZONE '{case.database.zone}';")
    sql = Writer().write(case.statement())
    for table in () if case.is_inline else case.database.tables:
        if table.name in sql:
            lines.append(
                f"-- {table.name} is partitioned by ({', '.join(table.partition_by)}), with"
                f" {table.rows_per_file} rows to a file, {table.rows_per_group} to a row group"
                f" and {table.tiered_rows} tiered: ({', '.join(c.name for c in table.columns)})"
            )
            for row in table.rows:
                lines.append("--   " + " | ".join(str(row[c.name]) for c in table.columns))
    lines.append(f"{sql};")
    engines = defaultdict(list)
    for engine, answer in verdict.answers.items():
        engines[_answer(answer, case.query.form.is_ordered)].append(engine)
    for shown, names in engines.items():
        lines += [f"-- {'; '.join(names)}", f"--   {shown}"]
    return "\n".join(lines) + "\n"


def _title(outcome: Outcome, detail: str) -> str:
    return f"{outcome.value}: {detail}" if detail else outcome.value


def _answer(answer: Answer, is_ordered: bool) -> str:
    if isinstance(answer, Error):
        return "error: " + " ".join(answer.message.split())[:400]
    rows = [f"({', '.join(map(repr, row))})" for row in answer]
    shown = " ".join((rows if is_ordered else sorted(rows))[:_ROWS_SHOWN])
    return f"{shown} … {len(rows)} rows" if len(rows) > _ROWS_SHOWN else shown or "no rows"

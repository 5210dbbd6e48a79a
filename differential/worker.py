"""The jobs that a worker process does. Each has engines of its own, which it keeps between jobs."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from differential import generate
from differential.answers import Error, agree
from differential.engines.duckdb import DuckDB
from differential.engines.isolated import Isolated
from differential.engines.lakehead import VARIANTS, Lakehead
from differential.engines.postgres import Postgres
from differential.render import Writer
from differential.report import Record, describe
from differential.shrink import Case, Shrinker
from differential.tree import verbatim
from differential.verdict import DUCKDB, LAKEHEAD, POSTGRES, Judge, Outcome


@dataclass(frozen=True)
class Worker:
    postgres: str
    scratch: Path
    seconds_to_answer: float
    seconds_to_shrink: float

    def check(self, seed: int, count: int) -> list[Record]:
        database, records = generate.database(seed), []
        for index in range(count):
            query = generate.query(database, seed, index)
            verdict = _judge(self).judge(database, query)
            answers, both = verdict.answers, verdict.answering_peers == 2
            peers_agree = agree(answers[DUCKDB], answers[POSTGRES], query.form.is_ordered)
            record = Record(
                seed,
                index,
                Writer().write(query),
                verdict.outcome,
                verdict.detail,
                both_peers_answer=both,
                peers_disagree=both and not peers_agree,
                is_refused=isinstance(answers[LAKEHEAD], Error),
            )
            records.append(record)
        return records

    def replay(self, seed: int, index: int) -> tuple[str, Outcome]:
        """Describes one query, shrunk if Lakehead fails or refuses it."""
        database = generate.database(seed)
        case = Case(database, generate.query(database, seed, index))
        verdict = _judge(self).judge(database, case.query)
        if self.seconds_to_shrink and verdict.outcome not in (Outcome.RIGHT, Outcome.UNJUDGED):
            case, verdict = Shrinker(_judge(self), case, self.seconds_to_shrink).shrink()
        return describe(f"{seed}:{index}", case, verdict), verdict.outcome

    def run_sql(self, seed: int, sql: str) -> tuple[str, Outcome]:
        """Every engine gets the same text, and rows may come in any order."""
        case = Case(generate.database(seed), verbatim(sql))
        verdict = _judge(self).judge(case.database, case.query)
        return describe(str(seed), case, verdict), verdict.outcome


@cache
def _judge(worker: Worker) -> Judge:
    lakehead = Isolated(partial(Lakehead, worker.scratch), worker.seconds_to_answer)
    duckdb = Isolated(DuckDB, worker.seconds_to_answer)
    return Judge(lakehead, VARIANTS, duckdb, Postgres(worker.postgres))

"""The differential tester finds faults that are planted for it, and no others."""

import os
import sys
import time

import pytest
from manual import ROOT

sys.path.append(str(ROOT))

from differential import generate
from differential.answers import Cause, Error
from differential.dialect import Adaptation
from differential.engines.duckdb import DuckDB
from differential.engines.isolated import Isolated
from differential.engines.postgres import Postgres
from differential.engines.postgres_server import postgres_server
from differential.generate.scalars import SCALARS
from differential.generate.tables import Database
from differential.render import Writer
from differential.shrink import Case, Shrinker
from differential.tree import Form, Type, name, verbatim
from differential.verdict import Judge, Outcome

NO_TABLES = Database("UTC", ())


class Says:
    """Gives one answer to every query, or another in its variants."""

    def __init__(self, answer, in_variants=None):
        self.answer, self.in_variants = answer, in_variants or answer

    def load(self, database):
        pass

    def ask(self, sql, variant=None):
        return self.in_variants if variant else self.answer


class LosesUnmatchedRows(DuckDB):
    def ask(self, sql, variant=None):
        return super().ask(sql.replace("RIGHT JOIN", "JOIN"))


class Fragile(Says):
    def __init__(self):
        super().__init__([(1,)])

    def ask(self, sql, variant=None):
        if sql == "die":
            os._exit(1)
        if sql == "hang":
            time.sleep(60)
        return super().ask(sql)


@pytest.fixture(scope="module")
def judge_of():
    with postgres_server() as address:
        yield lambda subject: Judge(subject, ["variant"], DuckDB(), Postgres(address))


def arithmetic(left, sign, right):
    forms = (operation.form for operation in SCALARS.giving(Type.INTEGER))
    form = next(form for form in forms if form.template == f"{{0}} {sign} {{1}}")
    return form(name(Type.INTEGER, str(left)), name(Type.INTEGER, str(right)))


def test_seed_and_index_give_the_same_query():
    first, second = (generate.query(generate.database(7), 7, 3) for _ in range(2))
    assert Writer().write(first) == Writer().write(second)


def test_planted_fault_is_found_and_shrunk(judge_of):
    sound, faulty = judge_of(DuckDB()), judge_of(LosesUnmatchedRows())
    database = generate.database(1)
    query = next(
        query
        for query in (generate.query(database, 1, index) for index in range(1000))
        if "RIGHT JOIN" in Writer().write(query)
        and faulty.judge(database, query).outcome is Outcome.WRONG
        and sound.judge(database, query).outcome is Outcome.RIGHT
    )
    case, verdict = Shrinker(faulty, Case(database, query), seconds=120).shrink()
    assert verdict.outcome is Outcome.WRONG
    assert case.is_inline
    assert sum(len(table.rows) for table in case.database.tables) <= 2
    assert len(Writer().write(case.query)) < len(Writer().write(query)) / 2


@pytest.mark.parametrize(
    ("template", "operation", "answer", "outcome"),
    [
        ("SELECT {0}", (2**31 - 1, "+", 1), 2**31, Outcome.RIGHT),
        ("SELECT {0}", (2**31 - 1, "+", 1), -(2**31), Outcome.MISSED_ERROR),
        ("SELECT {0}", (2**63 - 1, "+", 1), -(2**63), Outcome.MISSED_ERROR),
        ("SELECT {0}", (1, "/", 0), None, Outcome.MISSED_ERROR),
        ("SELECT {0} * 0", (1, "/", 0), 0, Outcome.RIGHT),
    ],
)
def test_answer_where_peers_fail_must_not_rest_on_the_failed_value(
    judge_of, template, operation, answer, outcome
):
    query = Form((), template)(arithmetic(*operation))
    assert judge_of(Says([(answer,)])).judge(NO_TABLES, query).outcome is outcome


@pytest.mark.parametrize(
    ("subject", "outcome"),
    [
        (Says([(1,)]), Outcome.RIGHT),
        (Says([(1,), (1,)]), Outcome.WRONG),
        (Says([(1,)], in_variants=[(2,)]), Outcome.INCONSISTENT),
        (Says(Error(Cause.OTHER, "that is not supported")), Outcome.REFUSED),
        (Says(Error(Cause.OTHER, "cannot compare Utf8 with Int64")), Outcome.LEAK),
    ],
)
def test_each_kind_of_answer_gets_its_verdict(judge_of, subject, outcome):
    assert judge_of(subject).judge(NO_TABLES, verbatim("SELECT 1")).outcome is outcome


@pytest.mark.parametrize("mishap", ["die", "hang"])
def test_engine_is_restarted_after_a_crash(mishap):
    engine = Isolated(Fragile, timeout=2)
    engine.load(NO_TABLES)
    assert engine.ask(mishap).cause is Cause.CRASH
    assert engine.ask("SELECT 1") == [(1,)]


def test_exception_that_the_manual_lacks_is_refused():
    with pytest.raises(LookupError, match="no row 'Secrets'"):
        Adaptation("Secrets", duckdb="1")

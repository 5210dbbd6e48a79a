"""Makes tables and queries from a seed."""

from random import Random

from differential.generate.queries import Queries
from differential.generate.tables import Database, random_database
from differential.tree import Phrase

QUERIES_PER_SEED = 200


def database(seed: int) -> Database:
    return random_database(Random(seed))


def query(database: Database, seed: int, index: int) -> Phrase:
    return Queries(Random(f"{seed}:{index}"), database).statement()

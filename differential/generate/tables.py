"""Small random tables."""

from dataclasses import dataclass
from random import Random
from typing import Any

from differential.generate.columns import DATA, ID, LINK, PARTITION_COLUMNS, Column
from differential.tree import Phrase, fragment, series

ZONES = ["America/New_York", "Europe/Berlin", "Asia/Kolkata"]


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    partition_by: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]
    rows_per_file: int
    rows_per_group: int
    # The live table has this many rows in its history, and the others in its log.
    tiered_rows: int
    # Whether Lakehead is told the columns, or has to infer them.
    is_declared: bool
    exported_as: str

    def as_query(self) -> Phrase:
        rows = [
            fragment(
                "({0})", series(column.literal(row.get(column.name)) for column in self.columns)
            )
            for row in self.rows or [{}]
        ]
        names = ", ".join(column.name for column in self.columns)
        nothing = "" if self.rows else " WHERE false"
        return fragment(f"SELECT * FROM (VALUES {{0}}) AS v({names}){nothing}", series(rows))


@dataclass(frozen=True)
class Database:
    zone: str
    tables: tuple[Table, ...]


def random_database(random: Random) -> Database:
    zone = "UTC" if random.random() < 0.7 else random.choice(ZONES)
    sizes = [random.randint(6, 14), random.randint(4, 10), random.randint(3, 8)]
    sizes.append(random.choice([0, 0, 1, 2, 20]))
    return Database(zone, tuple(_table(random, f"t{at}", size) for at, size in enumerate(sizes)))


def _table(random: Random, name: str, size: int) -> Table:
    partition_columns = random.sample(PARTITION_COLUMNS, random.choice([0, 1, 1, 2]))
    columns = [LINK, *(column for column in DATA if random.random() < 0.8), *partition_columns]
    has_extremes = random.random() < 0.35
    values = {column.name: _values(random, column, size, has_extremes) for column in columns}
    rows = []
    for at in range(size):
        # Some rows repeat another in all but `id`, which is unique so that an order can be total.
        source = random.randint(0, at) if random.random() < 0.2 else at
        rows.append({ID.name: at} | {name: column[source] for name, column in values.items()})
    if random.random() < 0.5:
        random.shuffle(rows)
    return Table(
        name,
        (ID, *columns),
        tuple(column.name for column in partition_columns),
        tuple(rows),
        rows_per_file=random.choice([3, 5, 100]),
        rows_per_group=random.choice([1, 2, 100]),
        tiered_rows=random.randint(0, size),
        is_declared=random.random() < 0.5,
        exported_as=random.choice(["parquet", "json", "csv"]),
    )


def _values(random: Random, column: Column, size: int, has_extremes: bool) -> list[Any]:
    [null_share] = random.choices([0, 0.15, 0.5, 1], weights=[6, 10, 3, 1])
    pool = column.ordinary + (column.extreme if has_extremes and random.random() < 0.6 else [])
    return [None if random.random() < null_share else random.choice(pool) for _ in range(size)]

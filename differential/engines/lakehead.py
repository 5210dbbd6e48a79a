"""Lakehead, with each table stored both as a folder of Parquet and as a live table."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal
from urllib.parse import quote

import pyarrow as pa
from pyarrow import parquet

import lakehead
from differential.answers import Answer, Cause, Error
from differential.engines import arrow
from differential.generate.columns import Column
from differential.generate.tables import Database, Table


@dataclass(frozen=True)
class Setup:
    storage: str
    settings: tuple[str, ...] = ()
    # Whether each table is read through a view: of its folder, or of two files that COPY has made.
    views: Literal["folder", "files"] | None = None


# Each variant changes several things, which keeps a query to three runs.
VARIANTS = {
    "exported files, no optimiser, 1 thread": Setup(
        "parquet", ("lakehead.optimizer = 'off'", "lakehead.threads = 1"), views="files"
    ),
    "views of live tables, 4 threads": Setup("live", ("lakehead.threads = 4",), views="folder"),
}


class Lakehead:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folder: Path | None = None
        self._sessions: dict[str | None, lakehead.Session] = {}

    def load(self, database: Database) -> None:
        self._sessions.clear()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        # A new path each time, so that nothing cached can pass for the new tables.
        self._folder = folder = Path(mkdtemp(dir=self._scratch))
        for storage, store in (("parquet", _store_as_parquet), ("live", _store_as_live)):
            session = lakehead.Session(catalog=folder / f"{storage}.db")
            for table in database.tables:
                store(session, table, folder / storage / table.name)
        for variant, setup in [(None, Setup("parquet")), *VARIANTS.items()]:
            session = lakehead.Session(catalog=folder / f"{setup.storage}.db")
            for setting in (f"TIME ZONE '{database.zone}'", *setup.settings):
                session.sql(f"SET {setting}")
            for table in database.tables if setup.views else ():
                source = f"'{folder / setup.storage / table.name}/'"
                if setup.views == "files":
                    source = _exported(session, table, folder)
                session.sql(f"CREATE TEMP VIEW {table.name} AS FROM {source}")
            self._sessions[variant] = session

    def ask(self, sql: str, variant: str | None = None) -> Answer:
        try:
            table = self._sessions[variant].sql(sql).to_arrow()
        except lakehead.Error as error:
            is_panic = str(error).startswith("Lakehead has a bug")
            return Error(Cause.CRASH if is_panic else Cause.OTHER, str(error))
        except (KeyboardInterrupt, SystemExit):
            raise
        # A panic in Rust is not an Exception.
        except BaseException as error:  # noqa: BLE001
            return Error(Cause.CRASH, f"{type(error).__name__}: {error}")
        return arrow.rows(table)


def _store_as_parquet(session: lakehead.Session, table: Table, location: Path) -> None:
    location.mkdir(parents=True)
    partitions = defaultdict(list)
    for row in table.rows:
        folders = (f"{name}={_folder_value(row[name])}" for name in table.partition_by)
        partitions[location.joinpath(*folders)].append(row)
    stored = [column for column in table.columns if column.name not in table.partition_by]
    for folder, rows in partitions.items():
        folder.mkdir(parents=True, exist_ok=True)
        for start in range(0, len(rows), table.rows_per_file):
            data = pa.Table.from_pylist(rows[start : start + table.rows_per_file], _schema(stored))
            parquet.write_table(
                data, folder / f"{start}.parquet", row_group_size=table.rows_per_group
            )

    statement = f"CREATE EXTERNAL TABLE {table.name}"
    if table.is_declared or not table.rows:
        statement += f" ({_declared(stored)})"
    statement += " STORED AS PARQUET"
    if table.partition_by:
        statement += f" PARTITIONED BY ({_declared([c for c in table.columns if c not in stored])})"
    session.sql(f"{statement} LOCATION '{location}/'")


def _exported(session: lakehead.Session, table: Table, folder: Path) -> str:
    """A query that reads the table from two files. In CSV, a nested value is JSON."""
    kind = table.exported_as
    written, declared, read = [], [], []
    for column in table.columns:
        name, as_json = column.name, kind == "csv" and pa.types.is_nested(column.arrow)
        written.append(f"to_json({name}) AS {name}" if as_json else name)
        declared.append(f"'{name}': '{'VARCHAR' if as_json else column.sql}'")
        read.append(f"from_json({name}, '{column.sql}') AS {name}" if as_json else name)
    paths = [f"'{folder}/{table.name}-{half}.{kind}'" for half in range(2)]
    # Shrinking may have taken the column away.
    number = "id" if any(column.name == "id" for column in table.columns) else "0"
    for half, path in enumerate(paths):
        rows = f"SELECT {', '.join(written)} FROM {table.name} WHERE {number} % 2 = {half}"
        session.sql(f"COPY ({rows}) TO {path}")
    columns = f", columns = {{{', '.join(declared)}}}"
    options = {"parquet": "", "json": columns, "csv": f"{columns}, header = true"}[kind]
    return f"(SELECT {', '.join(read)} FROM read_{kind}([{', '.join(paths)}]{options}))"


def _store_as_live(session: lakehead.Session, table: Table, location: Path) -> None:
    schema = _schema(list(table.columns))
    data = pa.Table.from_pylist(list(table.rows), schema)
    # It is not closed, because that would tier the rows that are meant to stay in the log.
    live = session.create(location, schema, table.partition_by, options={"tier_age": "24h"})
    live.append(data[: table.tiered_rows])
    live.tier()
    for batch in data[table.tiered_rows :].to_batches(table.rows_per_file):
        live.append(batch)
    session.sql(f"CREATE EXTERNAL TABLE {table.name} STORED AS LIVE LOCATION '{location}/'")


def _folder_value(value: Any) -> str:
    if value is None:
        return "__HIVE_DEFAULT_PARTITION__"
    return str(value).lower() if isinstance(value, bool) else quote(str(value), safe="")


def _schema(columns: list[Column]) -> pa.Schema:
    return pa.schema([(column.name, column.arrow) for column in columns])


def _declared(columns: list[Column]) -> str:
    return ", ".join(f"{column.name} {column.sql}" for column in columns)

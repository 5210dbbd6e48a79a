"""DuckDB, in memory and on one thread."""

import duckdb

from differential.answers import Answer, Cause, Error
from differential.dialect import Adaptation
from differential.engines import arrow
from differential.generate.tables import Database
from differential.render import DuckDBWriter

_SETTINGS = [
    Adaptation("Division and averages", duckdb="SET integer_division = true"),
    Adaptation("Errors in the data", duckdb="SET ieee_floating_point_ops = false"),
    Adaptation("Order", duckdb="SET default_null_order = 'nulls_last_on_asc_first_on_desc'"),
]


class DuckDB:
    def load(self, database: Database) -> None:
        self._database = database
        config = {"threads": "1", "memory_limit": "1GB", "autoinstall_known_extensions": "false"}
        self._connection = duckdb.connect(config=dict(config))
        for setting in _SETTINGS:
            self._connection.execute(str(setting.duckdb))
        self._connection.execute(f"SET TimeZone = '{database.zone}'")
        for table in database.tables:
            rows = DuckDBWriter().write(table.as_query())
            self._connection.execute(f"CREATE TABLE {table.name} AS {rows}")

    def ask(self, sql: str, variant: str | None = None) -> Answer:
        try:
            return arrow.rows(self._connection.sql(sql).to_arrow_table())
        except (duckdb.Error, OSError) as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                # These leave the database unusable.
                self.load(self._database)
            return Error(Cause.OTHER, str(error).partition("\n")[0])

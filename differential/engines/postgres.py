"""A connection to PostgreSQL, with a schema of its own, so that workers can share a server."""

import struct

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types.composite import CompositeInfo, register_composite

from differential.answers import (
    MICROSECONDS_PER_DAY,
    Answer,
    Cause,
    Error,
    Time,
    comparable,
    interval,
)
from differential.generate.tables import Database
from differential.render import PostgresWriter

# PostgreSQL counts from the year 2000.
_EPOCH = 10_957 * MICROSECONDS_PER_DAY
# `attempt` is what a lenient query calls in place of an operation that may fail.
_ATTEMPT = """
    CREATE FUNCTION attempt(formula text, stand_in {type}, a anyelement, b anycompatible)
    RETURNS {type} STABLE LANGUAGE plpgsql AS $$
    DECLARE result {type};
    BEGIN
        EXECUTE 'SELECT CAST(' || formula || ' AS {type})' INTO result USING a, b;
        RETURN result;
    EXCEPTION WHEN data_exception THEN RETURN stand_in;
    END $$"""


class Postgres:
    def __init__(self, address: str) -> None:
        self._connection = connection = psycopg.connect(
            address, autocommit=True, prepare_threshold=None
        )
        schema = f"worker_{connection.info.backend_pid}"
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        connection.execute("CREATE TYPE pair AS (n INT, w VARCHAR)")
        for name in ("numeric", "float8"):
            connection.execute(_ATTEMPT.format(type=name))
        pair = CompositeInfo.fetch(connection, "pair")
        assert pair
        register_composite(pair, connection)
        loaders: dict[str, type[Loader]] = {
            "date": _Date,
            "timestamp": _Timestamp,
            "timestamptz": _Instant,
            "interval": _Interval,
        }
        for name, loader in loaders.items():
            connection.adapters.register_loader(name, loader)

    def load(self, database: Database) -> None:
        self._connection.execute(f"DISCARD TEMP; SET TIME ZONE '{database.zone}'")
        for table in database.tables:
            rows = PostgresWriter().write(table.as_query())
            self._connection.execute(f"CREATE TEMP TABLE {table.name} AS {rows}")

    def ask(self, sql: str, variant: str | None = None) -> Answer:
        try:
            rows = self._connection.execute(sql, binary=True).fetchall()
        except psycopg.Error as error:
            if self._connection.broken:
                raise
            cause = Cause.DATA if isinstance(error, psycopg.DataError) else Cause.OTHER
            return Error(cause, str(error).partition("\n")[0])
        return [tuple(map(comparable, row)) for row in rows]


class _Binary(Loader):
    format = Format.BINARY


class _Date(_Binary):
    def load(self, data: Buffer) -> Time:
        return Time("DATE", _EPOCH + struct.unpack("!i", data)[0] * MICROSECONDS_PER_DAY)


class _Timestamp(_Binary):
    def load(self, data: Buffer) -> Time:
        return Time("TIMESTAMP", _EPOCH + struct.unpack("!q", data)[0])


class _Instant(_Binary):
    def load(self, data: Buffer) -> Time:
        return Time("TIMESTAMPTZ", _EPOCH + struct.unpack("!q", data)[0])


class _Interval(_Binary):
    def load(self, data: Buffer) -> Time:
        microseconds, days, months = struct.unpack("!qii", data)
        return interval(months, days, microseconds)

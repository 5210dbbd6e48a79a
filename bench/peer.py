"""peer.py FUNCTION ARGUMENTS: prints the seconds that a peer's work takes, and its answer.

Each function does its imports and its setting up, and returns the work. A query's table is `t`.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import quoted

Work = Callable[[], object]

PARTITIONED = "/*/*/*/*.parquet"
EVENT_TYPES = {
    "id": "bigint",
    "ts": "timestamp",
    "day": "date",
    "region": "string",
    "user_id": "bigint",
    "kind": "string",
    "amount": "double",
    "url": "string",
}


def tuples(batches: Any) -> list[list[object]]:
    """By position, since two columns may have one name."""
    columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
    return [list(row) for batch in columns for row in zip(*batch, strict=True)]


def polars(table: str, sql: str) -> Work:
    import polars as pl

    def query() -> object:
        frame = pl.scan_parquet(table + "/", hive_partitioning=True)
        return [pl.SQLContext(t=frame).execute(sql).collect().rows()]

    return query


def polars_on_delta(table: str, sql: str) -> Work:
    import deltalake  # noqa: F401 - Polars would import it while it is timed.
    import polars as pl

    return lambda: [pl.SQLContext(t=pl.scan_delta(table)).execute(sql).collect().rows()]


def latest_metadata(table: str) -> str:
    folder = Path(table, "metadata")
    return str(folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json")


def polars_on_iceberg(table: str, sql: str) -> Work:
    """With its native planner. It and pyiceberg would be imported while it is timed."""
    import polars as pl
    import polars_iceberg  # noqa: F401
    import pyiceberg.io.pyarrow  # noqa: F401

    path = latest_metadata(table)
    return lambda: [pl.SQLContext(t=pl.scan_iceberg(path)).execute(sql).collect().rows()]


def pyiceberg_query(table: str, sql: str) -> Work:
    """It takes the query's condition, and has no aggregates of its own."""
    import pyarrow.compute as pc
    import pyiceberg.io.pyarrow  # noqa: F401 - It would be imported while it is timed.
    from pyiceberg.table import StaticTable

    def query() -> object:
        scan = StaticTable.from_metadata(latest_metadata(table)).scan
        amounts = scan(sql.partition("WHERE")[2], selected_fields=("amount",)).to_arrow()["amount"]
        return [[[len(amounts), pc.sum(amounts).as_py()]]]

    return query


def deltalake_query(table: str, sql: str) -> Work:
    import pyarrow as pa
    from deltalake import DeltaTable, QueryBuilder

    def query() -> object:
        result = QueryBuilder().register("t", DeltaTable(table)).execute(sql)
        return [tuples(pa.table(result).to_batches())]

    return query


def connect_duckdb() -> Any:
    import duckdb
    import pyarrow  # noqa: F401 - DuckDB would import it while it is timed.

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def duckdb(table: str, sql: str) -> Work:
    connection = connect_duckdb()
    source = f"FROM read_parquet({quoted(table + PARTITIONED)}, hive_partitioning = true)"
    return lambda: [connection.execute(sql.replace("FROM t", source)).fetchall()]


def datafusion(table: str, sql: str) -> Work:
    """With its columns declared and no statistics, which is its best case."""
    import datafusion
    from datafusion.object_store import AmazonS3

    settings = datafusion.SessionConfig({"datafusion.execution.collect_statistics": "false"})
    context = datafusion.SessionContext(settings)
    if table.startswith("s3://"):
        store = AmazonS3(
            table.split("/")[2],
            region=os.environ["AWS_REGION"],
            endpoint=os.environ["AWS_ENDPOINT_URL"],
            access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
            secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
            allow_http=True,
        )
        context.register_object_store("s3://", store)

    def query() -> object:
        context.sql(
            "CREATE EXTERNAL TABLE t (id BIGINT, amount BIGINT, day DATE, hour INT, region VARCHAR)"
            f" STORED AS PARQUET PARTITIONED BY (day, hour, region) LOCATION {quoted(table + '/')}"
        )
        return [tuples(context.sql(sql).collect())]

    return query


def chdb(table: str, sql: str) -> Work:
    from chdb.session import Session

    session = Session()
    session.query("SELECT 1")
    if table.endswith(".orc"):
        source = f"file({quoted(table)}, ORC)"
    elif table.startswith("s3://"):
        url = f"{os.environ['AWS_ENDPOINT_URL']}/{table.removeprefix('s3://')}{PARTITIONED}"
        keys = (os.environ[f"AWS_{it}"] for it in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))
        source = f"s3({', '.join(map(quoted, (url, *keys)))}, Parquet)"
    else:
        source = f"file({quoted(table + PARTITIONED)}, Parquet)"
    query = sql.replace("FROM t", f"FROM {source}") + " SETTINGS use_hive_partitioning = 1"
    return lambda: [json.loads(str(session.query(query, "JSONCompact")))["data"]]


def spark_session(**settings: str) -> Any:
    from pyspark.sql import SparkSession

    settings |= {"spark.driver.memory": "4g", "spark.log.level": "OFF"}
    settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    settings |= dict.fromkeys(("spark.ui.enabled", "spark.ui.showConsoleProgress"), "false")
    return SparkSession.builder.master("local[*]").config(map=dict(settings)).getOrCreate()


def spark_on_metastore(url: str, sql: str) -> Work:
    """It first runs the query on a small table, so that it does not pay for its start."""
    hive = {"spark.sql.catalogImplementation": "hive", "spark.hadoop.hive.metastore.uris": url}
    session = spark_session(**hive)
    session.sql(sql.replace("default.t", "default.small")).collect()
    return lambda: [[list(it) for it in session.sql(sql).collect()]]


def spark(table: str, sql: str, source: str) -> Work:
    """Both sources are first used on a small table, so that neither pays for Spark's start."""
    import lakehead

    session = spark_session()
    lakehead.spark.register(session)

    def query(path: str, text: str) -> object:
        reader = session.read.format(source)
        if source == "lakehead":
            reader = reader.option("where", text.partition(" WHERE ")[2])
        reader.load(path).createOrReplaceTempView("t")
        return [[list(it) for it in session.sql(text).collect()]]

    query(
        str(min(Path(table).iterdir()) / "hour=0"), "SELECT count(*) FROM t WHERE region = 'asia'"
    )
    return lambda: query(table, sql)


def each_timed(run: Callable[[str], Any], queries: str) -> object:
    """The seconds that each query in a JSON file takes, and its rows."""
    outcomes = []
    for query in json.loads(Path(queries).read_text()):
        started = time.perf_counter()
        rows = run(query)
        outcomes.append((time.perf_counter() - started, rows))
    return outcomes


def duckdb_suite(folder: str, queries: str) -> Work:
    connection = connect_duckdb()
    connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    connection.execute("SET integer_division = true")
    for file in Path(folder).glob("*.parquet"):
        connection.execute(f"CREATE VIEW {file.stem} AS FROM {quoted(file)}")
    return lambda: each_timed(lambda it: connection.sql(it).to_arrow_table(), queries)


def datafusion_suite(folder: str, queries: str) -> Work:
    import datafusion
    import pyarrow  # noqa: F401 - DataFusion would import it while it is timed.

    context = datafusion.SessionContext()
    for file in Path(folder).glob("*.parquet"):
        context.register_parquet(file.stem, str(file))
    return lambda: each_timed(lambda it: context.sql(it).to_arrow_table(), queries)


def duckdb_text(file: str, sql: str) -> Work:
    connection = connect_duckdb()
    return lambda: [connection.execute(sql.replace("FROM t", f"FROM {quoted(file)}")).fetchall()]


def polars_text(file: str, sql: str) -> Work:
    import polars as pl

    def query() -> object:
        frame = pl.scan_csv(file) if file.endswith(".csv") else pl.scan_ndjson(file)
        return [pl.SQLContext(t=frame).execute(sql).collect().rows()]

    return query


def duckdb_copy(source: str, out: str, keys: str) -> Work:
    connection = connect_duckdb()
    rows = quoted(source)
    if source.endswith(".jsonl"):
        rows = f"read_json({rows}, format = 'newline_delimited', columns = {EVENT_TYPES})"
    copy = f"COPY (FROM {rows}) TO {quoted(out)} (FORMAT parquet, PARTITION_BY ({keys}))"
    return lambda: connection.execute(copy).fetchall()


def deltalake_load(source: str, out: str, keys: str) -> Work:
    import pyarrow as pa
    from deltalake import write_deltalake
    from pyarrow import json as arrow_json

    known = {"bigint": pa.int64(), "timestamp": pa.timestamp("us", "UTC"), "double": pa.float64()}
    schema = pa.schema({name: known.get(it, pa.string()) for name, it in EVENT_TYPES.items()})

    def load() -> None:
        options = arrow_json.ParseOptions(explicit_schema=schema)
        rows = arrow_json.read_json(source, parse_options=options)
        rows = rows.set_column(2, "day", rows["day"].cast(pa.date32()))
        write_deltalake(out, rows, partition_by=keys.split(","))

    return load


def deltalake_count(table: str) -> Work:
    import pyarrow as pa
    import pyarrow.dataset
    from deltalake import DeltaTable, QueryBuilder

    def count() -> object:
        query = QueryBuilder().register("t", DeltaTable(table))
        return [pa.table(query.execute("SELECT count(*) FROM t").read_all())]

    return count


def written(folder: str) -> Work:
    """What pyarrow finds in the partitions: the rows, the distinct ids, and the sum of amounts."""
    from pyarrow import compute, dataset

    files = [it for it in Path(folder).glob("*=*/**/*.parquet")]
    rows = dataset.dataset(files).to_table(columns=["id", "amount"])
    totals = (compute.count_distinct(rows["id"]), compute.sum(rows["amount"]))
    return lambda: [len(rows), *(round(it.as_py()) for it in totals)]


def appends(engine: str, path: str, count: int) -> Work:
    import appenders

    return lambda: appenders.timed(engine, path, count)


def changer(function: str, *arguments: object) -> Work:
    import changers

    return lambda: getattr(changers, function)(*arguments)


def deltalake_delete(path: str, condition: str) -> Work:
    from deltalake import DeltaTable

    return lambda: DeltaTable(path).delete(condition)


def deltalake_merge(path: str, source: str) -> Work:
    from pyarrow import parquet

    import changers

    merge = changers.merger(path)
    return lambda: merge(parquet.read_table(source))


def plain(answer: Any) -> object:
    return tuples([answer]) if hasattr(answer, "to_pylist") else str(answer)


def main(function: str, arguments: str) -> None:
    work = globals()[function](*json.loads(arguments))
    started = time.perf_counter()
    answer = work()
    print(json.dumps([time.perf_counter() - started, answer], default=plain))


if __name__ == "__main__":
    main(*sys.argv[1:])

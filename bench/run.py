"""run.py BINARIES FOLDER [PART...]: times Lakehead beside its peers, and checks every answer.

It prints a table. A run that names no part also draws `docs/performance.svg`.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cdc
import changes
import chart
import growth
import iceberg
import live
import loads
import metastore
import partitions
import streams
import tenfold
import text
import tpcds
import tpch
from measure import HERE, Bench, Figure

PARTS = {
    "one": partitions.one,
    "delta": partitions.in_delta,
    "every": partitions.every,
    "s3": partitions.on_s3,
    "spark": partitions.in_spark,
    "metastore": metastore.one,
    "tpch": tpch.on_parquet,
    "tpch10": tpch.at_scale_ten,
    "tpcds": tpcds.on_parquet,
    "orc": tpch.on_orc,
    "text": text.aggregates,
    "ingest": loads.ingest,
    "repartition": loads.repartition,
    "appends": live.appends,
    "changes": changes.jobs,
    "iceberg": iceberg.jobs,
    "latency": streams.latency,
    "backlog": streams.backlog,
    "postgres": cdc.postgres,
    "avro": cdc.avro,
    "files": cdc.files,
    "soak": cdc.soak,
    "growth": growth.jobs,
    "tenfold": tenfold.jobs,
    "changes10": changes.at_ten_times,
}
# They take half an hour, or need 22 GB more.
ON_REQUEST = ("files", "soak", "growth", "tenfold", "changes10")


def measured(part: str, bench: Bench) -> list[Figure]:
    figures = []
    for figure in PARTS[part](bench):
        print(chart.row(figure), flush=True)
        figures.append(figure)
    return figures


def main(binaries: str, folder: str, *chosen: str) -> None:
    if unknown := set(chosen) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}. These are: {', '.join(PARTS)}.")
    bench, figures = Bench(Path(binaries).resolve(), Path(folder).resolve()), []
    print(chart.HEADER, flush=True)
    # Each part has a process of its own, since Linux counts a parent's memory towards its children's.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for part in chosen or (it for it in PARTS if it not in ON_REQUEST):
            figures += pool.submit(measured, part, bench).result()
    if not chosen:
        (HERE.parent / "docs" / "performance.svg").write_text(chart.svg(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

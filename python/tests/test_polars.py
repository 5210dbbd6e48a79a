from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from polars import col
from polars.testing import assert_frame_equal
from pyarrow import parquet

import lakehead

THIRD = date(2026, 1, 3)
QUERIES = [
    lambda it: it,
    lambda it: it.select("region", "id"),
    lambda it: it.select(pl.len()),
    lambda it: it.select("day").filter(col.day > date(2026, 1, 1)),
    lambda it: it.head(25),
    lambda it: it.head(0),
    lambda it: it.head(25).filter(col.region == "us"),
    lambda it: it.filter(col.region == "us").head(15),
    lambda it: it.filter(col.id > 205).select("item"),
    lambda it: it.filter(~((col.region == "eu") & (col.item == "item 1"))),
    lambda it: it.filter((col.region == "eu") | (col.id.abs() % 7 == 0)),
    lambda it: it.filter(col.item.is_in(["item 1", None], nulls_equal=True)),
    lambda it: it.filter(~col.item.is_in(["item 1", None])),
    lambda it: it.filter(~col.item.is_in([])),
    lambda it: it.filter(col.item.ne_missing("item 1"), col.id < 110.5),
    lambda it: it.filter(col.item.is_null() | col.item.str.starts_with("item 2")),
    lambda it: it.filter(col.id.is_between(110, 200, "right")),
    lambda it: it.filter(col.day == col.day.max()),
    lambda it: it.filter(col.region == "nowhere"),
    lambda it: it.filter(col.region.map_elements(str.isalpha, pl.Boolean)),
    lambda it: it.join(it.filter(col.id < 105), on="id").sort("id"),
]


@pytest.mark.filterwarnings("ignore::polars.exceptions.PolarsInefficientMapWarning")
@pytest.mark.parametrize("query", QUERIES)
def test_a_lazy_frame_gives_what_an_eager_one_does(sales, query):
    eager = pl.read_parquet(sales, hive_partitioning=True)
    assert_frame_equal(query(lakehead.table(sales).scan_polars()).collect(), query(eager))


@pytest.mark.parametrize(
    "condition",
    [
        col.day == THIRD,
        col.day.dt.weekday() == 6,
        col.day.is_in([THIRD]) & (col.id > 0),
        (col.day == THIRD) & (col.id.abs() > 0) | (col.day > THIRD),
    ],
)
def test_pruned_partitions_are_not_opened(sales, damage, condition):
    damage(sales, "day=2026-01-03")
    frame = lakehead.table(sales).scan_polars()
    assert frame.filter(condition).select(col.id.min(), pl.len()).collect().row(0) == (300, 20)
    with pytest.raises(Exception, match="day=2026-01-01"):
        frame.collect()


def test_a_limit_opens_only_the_first_files(sales, damage):
    damage(sales, "day=2026-01-01/region=eu")
    assert lakehead.table(sales).scan_polars().head(3).collect()["id"].to_list() == [100, 101, 102]


@pytest.mark.parametrize(
    "condition",
    [col.a < 3, col.a.is_in([0, 1, 2]), col.a.is_between(0, 2), col.b.str.starts_with("x")],
)
def test_columns_and_row_groups_that_are_not_needed_are_not_decoded(folder, condition):
    path, texts = folder / "t.parquet", ["x"] * 3 + ["y"] * 3
    parquet.write_table(pa.table({"a": range(6), "b": texts, "c": range(6)}), path, 3)
    footer, content = parquet.read_metadata(path), bytearray(path.read_bytes())
    for row_group, column in [(0, 2), (1, 0), (1, 1), (1, 2)]:
        start = footer.row_group(row_group).column(column).dictionary_page_offset
        content[start : start + 16] = b"\xff" * 16
    path.write_bytes(content)
    frame = lakehead.table(path).scan_polars()
    assert frame.filter(condition).select("a").collect()["a"].to_list() == [0, 1, 2]
    with pytest.raises(Exception, match="cannot be read"):
        frame.filter(condition).collect()


def test_a_literal_that_a_column_cannot_hold_loses_no_row(folder):
    noon = datetime(2026, 1, 1, 12)
    eager = pl.DataFrame(
        {"at": [noon], "small": [0.1], "price": [Decimal("1.25")]},
        {"at": pl.Datetime("ms"), "small": pl.Float32, "price": pl.Decimal(5, 2)},
    )
    eager.write_parquet("t.parquet")
    frame = lakehead.table("t.parquet").scan_polars()
    for condition in [
        col.at < noon.replace(microsecond=1),
        col.small == 0.1,
        col.small > pl.lit(0.1, pl.Float64),
        col.price < Decimal("1.251"),
    ]:
        assert_frame_equal(frame.filter(condition).collect(), eager.filter(condition))


def test_each_collect_sees_a_live_table_as_it_is_then():
    table = lakehead.create("t/", "id BIGINT, k INT", "k")
    frame = table.scan_polars().filter(col.k == 1)
    table.append([{"id": 1, "k": 1}, {"id": 2, "k": 2}])
    table.tier()
    table.append([{"id": 3, "k": 1, "new": "x"}])
    assert frame.sort("id").collect().rows() == [(1, 1), (3, 1)]

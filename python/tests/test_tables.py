import asyncio
import os
from datetime import date, datetime, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable

import lakehead


def rows_of(table):
    return lakehead.sql("FROM $1 ORDER BY 1", [table]).to_dicts()


def test_appended_rows_are_seen_at_once_and_closing_tiers_them():
    with lakehead.create("events/", "id BIGINT, day DATE", partition_by=["day"]) as table:
        assert (table.columns, table.partition_by) == ({"id": "BIGINT", "day": "DATE"}, ["day"])
        table.append([{"ID": 1, "day": "2026-01-01"}])
        table.append({"id": 2})
        table.append(pa.table({"id": pa.array([3], pa.int8()), "day": [date(2026, 1, 2)]}))
        table.append(pl.DataFrame({"day": [date(2026, 1, 2)], "id": [4], "none": [None]}))
        table.append(pd.DataFrame({"id": [5.0]}))
        table.append(it for it in [])
        assert [it["id"] for it in rows_of("events/")] == [1, 2, 3, 4, 5]
        assert DeltaTable("events/").file_uris() == []
    assert sorted(pl.read_delta("events/")["id"]) == [1, 2, 3, 4, 5]
    with pytest.raises(lakehead.InvalidError, match="is closed"):
        table.append({"id": 6})


def test_a_schema_may_be_arrows_and_values_take_its_types():
    schema = pa.schema(
        {
            "id": pa.int32(),
            "at": pa.timestamp("us", "UTC"),
            "price": pa.decimal128(8, 2),
            "tags": pa.map_(pa.string(), pa.float64()),
            "who": pa.struct({"name": pa.string(), "seen": pa.list_(pa.date32())}),
        }
    )
    noon = datetime(2026, 1, 1, 12, tzinfo=timezone.utc)
    table = lakehead.create("t/", schema)
    table.append(
        [
            {"id": np.int64(1), "at": noon, "price": Decimal("1.5"), "tags": {"a": 1, "b": 2.5}},
            {"id": 2, "at": "2026-01-01T14:00:00+02:00", "price": 0.1, "tags": {}},
            {
                "id": 3,
                "at": pd.NaT,
                "price": pd.NA,
                "who": {"name": UUID(int=1), "seen": ["2026-01-01"]},
            },
        ]
    )
    who = {"name": str(UUID(int=1)), "seen": [date(2026, 1, 1)]}
    assert rows_of("t/") == [
        {"id": 1, "at": noon, "price": Decimal("1.50"), "tags": {"a": 1, "b": 2.5}, "who": None},
        {"id": 2, "at": noon, "price": Decimal("0.10"), "tags": {}, "who": None},
        {"id": 3, "at": None, "price": None, "tags": None, "who": who},
    ]
    assert pa.schema(table).names == schema.names


def test_a_new_field_adds_a_column():
    table = lakehead.create("t/", "id BIGINT")
    table.append([{"id": 1, "score": 1}, {"id": 2, "score": 2.5}])
    assert table.columns == {"id": "BIGINT", "score": "DOUBLE"}


@pytest.mark.parametrize(
    ("rows", "error", "named"),
    [
        ([{"id": 1}, {"id": "seven"}], lakehead.InvalidError, "column id.*seven"),
        ([{"id": 1.5}], lakehead.InvalidError, "column id.*1.5"),
        ([{"id": 2**63}], lakehead.InvalidError, "column id"),
        ([{"id": 1, "day": 20260101}], lakehead.InvalidError, "column day.*20260101"),
        ([{"id": object()}], TypeError, "id has a value of the type object"),
        ([{1: 2}], TypeError, "name of a field, and got int"),
        ([(1, "2026-01-01")], TypeError, "a dict for each row, and got tuple"),
        (None, TypeError, "got NoneType"),
    ],
)
def test_an_append_that_does_not_fit_is_refused_whole(rows, error, named):
    table = lakehead.create("t/", "id BIGINT, day DATE")
    with pytest.raises(error, match=named):
        table.append(rows)
    assert rows_of("t/") == []


def test_a_retry_with_the_same_sequence_adds_nothing():
    assert lakehead.create("t/", "id BIGINT").append([{"id": 1}], stream="s", sequence=41)
    table = lakehead.table("t/")
    assert table.tier() == 1
    assert not table.append([{"id": 1}], stream="s", sequence=41)
    assert (table.sequence("s"), table.sequence("other"), rows_of("t/")) == (41, None, [{"id": 1}])
    with pytest.raises(lakehead.InvalidError, match="give both"):
        table.append([{"id": 1}], stream="s")


def test_what_cannot_be_opened_or_made_is_named(sales):
    with pytest.raises(lakehead.NotFoundError, match="nowhere"):
        lakehead.table("nowhere/")
    with pytest.raises(lakehead.InvalidError, match="unknown option 'teir_age'"):
        lakehead.create("t/", "id BIGINT", options={"teir_age": "1s"})
    with pytest.raises(lakehead.InvalidError, match="partition column day"):
        lakehead.create("t/", "id BIGINT", ["day"])
    with pytest.raises(TypeError, match="an Arrow schema, and got list"):
        lakehead.create("t/", ["id"])
    with pytest.raises(lakehead.UnsupportedError, match="not a live table"):
        lakehead.table(sales).append([{"id": 1}])


def test_a_table_is_found_by_name_and_stays_put_when_the_folder_changes(session):
    session.sql("CREATE EXTERNAL TABLE events (id BIGINT) STORED AS LIVE LOCATION 'e/'")
    by_name, by_path = session.table("events"), session.table("e/")
    os.chdir("e")
    by_name.append({"id": 1})
    by_path.append({"id": 2})
    assert session.sql("SELECT sum(id) FROM events").to_rows() == [(3,)]


def test_history_may_be_on_s3(s3, folder):
    options = s3[0] | {"log": folder / "log"}
    with lakehead.create("s3://lake/live/", "id BIGINT", options=options) as table:
        table.append([{"id": 1}])
        table.tier()
        table.append([{"id": 2}])
        history = lakehead.table("s3://lake/live/", options=s3[0] | {"history_only": True})
        assert history.scan_polars().collect()["id"].to_list() == [1]
        assert sorted(table.scan_polars().collect()["id"]) == [1, 2]


@pytest.mark.parametrize(
    "shape",
    [
        lambda it: it.set_index("id"),
        lambda it: it.set_index("id", drop=False),
        lambda it: it.set_index(["id", "x"]),
        lambda it: it.set_index("id", append=True),
        lambda it: pd.concat([it[1:], it[:1]]),
    ],
)
def test_pandas_index_is_a_column_only_if_it_has_a_name(shape):
    rows = [{"id": 7, "x": 1}, {"id": 8, "x": 2}, {"id": 9, "x": 4}]
    frame, session = shape(pd.DataFrame(rows)), lakehead.Session()
    lakehead.create("t", "id BIGINT, x BIGINT").append(frame)
    session.register("frame", frame)
    assert rows_of("t") == session.sql("FROM frame ORDER BY id").to_dicts() == rows


def test_frames_that_arrow_would_garble_are_refused():
    table = lakehead.create("t", "id BIGINT")
    with pytest.raises(lakehead.InvalidError, match="index has no name"):
        table.append(pd.DataFrame({"id": [1]}, index=pd.to_datetime(["2026-01-01"])))
    with pytest.raises(TypeError, match="u holds Python objects"):
        table.append(pl.DataFrame({"u": [UUID(int=5)]}))


@pytest.mark.parametrize("size", [-1, 1])
def test_slices_of_nested_structs_keep_their_rows(size):
    values = [{"x": {"y": it}} if it != 3 else None for it in range(6)]
    kind = pa.array(values).type
    lists = pa.array([[it] for it in [values[0], *values]], pa.list_(kind, size))[1:]
    whole = pa.table({"id": range(6), "a": values, "b": lists})
    table = lakehead.create("t", "id BIGINT")
    for batch in whole.slice(1).to_batches(2):
        table.append(batch)
    assert rows_of("t") == whole.to_pylist()[1:]


def test_a_value_does_not_depend_on_its_neighbours():
    table = lakehead.create("t", "id BIGINT, price DOUBLE, text VARCHAR")
    values = [Decimal("19.99"), Decimal(1) / 3, Decimal("123456789012.5")]
    table.append({"id": id, "price": it, "text": it} for id, it in enumerate(values))
    assert [(it["price"], it["text"]) for it in rows_of("t")] == [
        (float(it), str(it)) for it in values
    ]


def test_what_pandas_lacks_is_null_and_its_integers_stay_exact():
    rows = [{"id": 1, "k": "a", "n": 2**53 + 1}, {"id": 2, "k": None, "n": None}]
    table = lakehead.create("t", "id BIGINT, k VARCHAR, n BIGINT", partition_by="k")
    table.append([rows[0], {"id": 2, "k": float("nan"), "n": np.float32("nan")}])
    assert rows_of("t") == rows
    lakehead.create("u", "id BIGINT").append(lakehead.sql("FROM 't'").to_pandas())
    assert rows_of("u") == rows


def test_upserts_and_deletes_go_by_the_primary_key():
    schema = 'id BIGINT, "a,b" VARCHAR, name VARCHAR'
    with lakehead.create("users/", schema, primary_key=["id", "a,b"]) as users:
        assert users.primary_key == ["id", "a,b"]
        users.upsert([{"id": it % 3, "a,b": "", "name": str(it)} for it in range(5)])
        users.tier()
        users.append(pa.table({"id": [0], "a,b": [""]}))
        users.delete(pl.DataFrame({"ID": [1, 9], "a,b": ["", ""], "other": [1, 2]}))
        expected = [(0, "", None), (2, "", "2")]
        assert lakehead.sql("FROM 'users/' ORDER BY id").to_rows() == expected
        assert users.scan_polars().sort("id").collect().rows() == expected
    assert pl.read_delta("users/").sort("id").rows() == expected


@pytest.mark.parametrize("method", ["upsert", "delete"])
@pytest.mark.parametrize(
    ("row", "words"),
    [({"id": None}, "never null"), ({"name": "a"}, "primary key"), ({"id": 1.5}, "does not fit")],
)
def test_bad_key_changes_nothing(method, row, words):
    users = lakehead.create("users/", "id BIGINT, name VARCHAR", primary_key="id")
    users.upsert({"id": 1, "name": "kept"})
    with pytest.raises(lakehead.InvalidError, match=words):
        getattr(users, method)([{"id": 1}, row])
    assert rows_of("users/") == [{"id": 1, "name": "kept"}]
    with pytest.raises(lakehead.InvalidError, match="no primary key"):
        getattr(lakehead.create("plain/", "id BIGINT"), method)({"id": 1})


def test_open_table_takes_the_names_and_types_that_another_has_given_its_columns():
    users = lakehead.create("users/", "id INT, a VARCHAR", primary_key="id")
    users.upsert({"id": 1, "a": "x"})
    lakehead.sql("""
        ALTER TABLE 'users/' SET TBLPROPERTIES
          ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true');
        ALTER TABLE 'users/' RENAME COLUMN a TO b""")
    users.upsert({"id": 2, "b": "y"})
    lakehead.sql("ALTER TABLE 'users/' ALTER COLUMN id TYPE BIGINT")
    users.upsert({"id": 1 << 40, "b": "z"})
    assert lakehead.sql("FROM 'users/' ORDER BY id").to_rows() == [
        (1, "x"),
        (2, "y"),
        (1 << 40, "z"),
    ]


def test_statements_that_change_rows_take_parameters():
    lakehead.sql("COPY (SELECT value AS id, 'a' AS v FROM range(3)) TO 't/' STORED AS DELTA")
    lakehead.register("new", [{"id": 2, "v": "c"}, {"id": 3, "v": "d"}])
    done = lakehead.sql("UPDATE 't/' SET v = ? WHERE id IN ?", ["it's", [0]])
    assert done.summary == "Updated 1 row in 't/'."
    lakehead.sql(
        "MERGE INTO 't/' t USING new ON t.id = new.id WHEN NOT MATCHED THEN INSERT VALUES (id, v || $1)",
        ["!"],
    )
    lakehead.unregister("new")
    assert [it["v"] for it in rows_of("t/")] == ["it's", "a", "a", "d!"]
    changes = lakehead.sql("SELECT id FROM table_changes(?, ?)", ["t/", 2])
    assert changes.to_rows() == [(3,)]


def test_strict_table_refuses_a_field_that_it_lacks():
    schema = "id BIGINT, user STRUCT<name VARCHAR>"
    strict = lakehead.create("t/", schema, primary_key="id", strict=True)
    for rows, name in [
        ([{"id": 1}, {"id": 2, "usr": None}], "usr"),
        ({"id": 1, "user": {"nme": "a"}}, "user.nme"),
        (pa.table({"id": [1], "extra": [1]}), "extra"),
    ]:
        for write in (strict.append, strict.upsert, lakehead.table("t/", strict=True).append):
            with pytest.raises(lakehead.InvalidError, match=f"no field {name}, "):
                write(rows)
    lakehead.table("t/").append({"id": 1, "extra": 1})
    strict.append({"ID": 2, "extra": 2})
    assert lakehead.sql("SELECT id, extra FROM 't/' ORDER BY id").to_rows() == [(1, 1), (2, 2)]


def test_writes_can_be_awaited():
    table = lakehead.create("t/", "id BIGINT, n BIGINT", primary_key="id")

    async def write():
        await asyncio.gather(*(table.append_async({"id": it, "n": 0}) for it in range(50)))
        await table.upsert_async({"id": 7, "n": 1})
        with pytest.raises(lakehead.InvalidError):
            await table.upsert_async({"id": "seven"})
        return [await table.append_async({"id": 99}, stream="s", sequence=1) for _ in range(2)]

    assert asyncio.run(write()) == [True, False]
    assert lakehead.sql("SELECT count(*), sum(n) FROM 't/'").to_rows() == [(51, 1)]

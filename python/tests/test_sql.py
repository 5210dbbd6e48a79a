import subprocess
import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lakehead

VALUES = [
    None,
    True,
    -(2**63),
    10**30,
    -0.1,
    float("inf"),
    Decimal("-12.340"),
    "it's -- \\' ; \0 é",
    "",
    b"\x00\xff",
    date(1, 1, 1),
    datetime(1969, 12, 31, 23, 59, 59, 999_999),
    datetime(2026, 1, 1, 12, tzinfo=timezone(timedelta(hours=5))),
    time(23, 59, 1, 5),
    [1, None, 3],
    [["a"], []],
    {"a b": 1, "c": {"d": [1.5]}},
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_parameter_comes_back_as_it_went(value):
    assert lakehead.sql("SELECT $1 AS v", [value]).to_rows() == [(value,)]


def test_parameters_are_numbered_named_or_in_order():
    assert lakehead.sql("SELECT $2 - $1, $2, '$1'", [-1, 5]).to_rows() == [(6, 5, "$1")]
    assert lakehead.sql("SELECT ? || ?", ("a", "b")).to_rows() == [("ab",)]
    later = lakehead.sql("SELECT $at + $span", {"at": VALUES[12], "span": timedelta(days=1)})
    assert later.to_rows() == [(VALUES[12] + timedelta(days=1),)]


def test_a_parameter_is_never_sql(sales):
    query = "SELECT count(*) FROM $1 WHERE item = $2"
    assert lakehead.sql(query, [sales, "x' OR '1' = '1"]).to_rows() == [(0,)]
    with pytest.raises(lakehead.NotFoundError, match="UNION"):
        lakehead.sql("FROM $1", [f"{sales}' UNION FROM '{sales}"])


def test_parameters_prune_and_a_list_may_follow_in(sales, damage):
    damage(sales, "day=2026-01-03")
    query = "SELECT count(*), min(id) FROM 'sales/' WHERE day = $1 AND region NOT IN $2"
    assert lakehead.sql(query, [date(2026, 1, 3), ["eu"]]).to_rows() == [(10, 310)]
    assert lakehead.sql(query, ["2026-01-03", []]).to_rows() == [(20, 300)]


def test_statements_take_parameters_and_give_summaries():
    lakehead.create("t/", "id BIGINT, k VARCHAR", "k").close()
    result = lakehead.sql("INSERT INTO 't/' VALUES ($1, $2), (2, 'b')", [1, "a'"])
    assert (result.summary, result.to_rows()) == ("Wrote 2 rows to 't/', in 2 partitions.", [])
    assert repr(lakehead.sql("DELETE FROM 't/' WHERE k = ?", ["a'"])).startswith("Deleted 1")
    assert lakehead.sql("FROM 't/'").to_dicts() == [{"id": 2, "k": "b"}]


@pytest.mark.parametrize(
    ("arguments", "error", "named"),
    [
        (("SELECT $1, $2", [1]), lakehead.InvalidError, r"\$2 has no value"),
        (("SELECT $1", [1, 2]), lakehead.InvalidError, r"no place for the parameter \$2"),
        (("SELECT $1", "7"), TypeError, "list or a dict, and not str"),
        (("SELECT $1", [{1}]), TypeError, r"\$1 has a value of the type set"),
        (("SELECT $1", [[1, "a"]]), lakehead.InvalidError, "both an int and a str"),
        (("SELECT $1", ["\ud800"]), lakehead.InvalidError, "not Unicode"),
        ((7,), TypeError, "must be a str"),
        (("FROM nowhere",), lakehead.NotFoundError, "nowhere"),
        (("FROM 'no/where/'",), lakehead.NotFoundError, "no/where"),
        (("SELEC 1",), lakehead.InvalidError, "SELEC"),
    ],
)
def test_bad_input_is_named(arguments, error, named):
    with pytest.raises(error, match=named):
        lakehead.sql(*arguments).to_rows()


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(lakehead.InvalidError, match="nested over 64"):
        lakehead.sql("SELECT $1", [endless])


def test_an_unknown_option_is_named():
    with pytest.raises(lakehead.InvalidError, match="unknown option 'hedaer'"):
        lakehead.Session(options={"hedaer": False})


def test_options_reach_every_table_and_warnings_reach_python(folder):
    (folder / "t").mkdir()
    (folder / "t" / "a.csv").write_text("x,y\n")
    assert lakehead.Session(options={"header": False}).sql("FROM 't/'").to_rows() == [("x", "y")]
    with pytest.warns(lakehead.LakeheadWarning, match="does not exist yet") as caught:
        lakehead.sql("CREATE EXTERNAL TABLE e (a INT) LOCATION 'e/'; FROM e").to_rows()
    assert caught[0].filename == __file__


def test_a_damaged_file_is_named(sales, damage):
    damage(sales, "day=2026-01-03")
    with pytest.raises(lakehead.DamagedError, match="day=2026-01-0[12]"):
        lakehead.sql("SELECT sum(id) FROM 'sales/'").to_rows()


def test_every_form_of_a_result_has_the_same_rows(sales):
    result = lakehead.sql("FROM 'sales/' ORDER BY id")
    rows = result.to_dicts()
    assert rows[1] == {"id": 101, "item": "item 2", "day": date(2026, 1, 1), "region": "eu"}
    assert len(rows) == 60
    assert result.to_arrow().to_pylist() == pa.table(result).to_pylist() == rows
    assert result.to_polars().to_dicts() == pl.DataFrame(result).to_dicts() == rows
    assert pa.Table.from_batches(result.batches()).to_pylist() == rows
    assert pa.Table.from_pandas(result.to_pandas()).to_pylist() == rows
    assert list(result) == result.to_rows() == [tuple(it.values()) for it in rows]


def test_an_empty_result_keeps_its_columns():
    result = lakehead.sql("SELECT 1 AS a, 'x' AS b WHERE false")
    assert result.to_polars().schema == {"a": pl.Int64, "b": pl.String}
    assert result.to_arrow().column_names == list(result.to_pandas()) == ["a", "b"]


def test_a_stream_is_lazy_and_a_later_read_runs_only_the_query_again():
    endless = lakehead.sql(f"SELECT value FROM range({2**62})")
    assert next(endless.batches()).num_rows > 0
    assert pa.RecordBatchReader.from_stream(endless).read_next_batch()["value"][0].as_py() == 0
    lakehead.create("t/", "id BIGINT").close()
    result = lakehead.sql("INSERT INTO 't/' VALUES (1); FROM 't/'")
    assert list(result) == list(result) == result.to_rows() == [(1,)]


def test_registered_data_crosses_without_a_copy(session):
    table = pa.table({"n": np.arange(1000)})
    session.register("Numbers", table)
    back = session.sql("FROM numbers").to_arrow()
    assert back["n"].chunk(0).buffers()[1].address == table["n"].chunk(0).buffers()[1].address


def test_any_arrow_data_or_dicts_can_be_registered_and_joined(session, sales):
    columns = {"region": ["eu", "us"], "rate": [2, 3], "none": [None, None]}
    batch = pa.record_batch(columns)
    for data in [
        batch,
        pa.record_batch({name: it[:1] + it for name, it in columns.items()}).slice(1),
        pa.RecordBatchReader.from_batches(batch.schema, [batch]),
        pl.DataFrame(columns).cast({"region": pl.Categorical}),
        pd.DataFrame(columns),
        batch.to_pylist(),
    ]:
        session.register("rates", data)
        query = "SELECT sum(rate), count(none) FROM 'sales/' JOIN rates USING (region)"
        assert session.sql(query).to_rows() == [(150, 0)]
    assert session.sql("SHOW TABLES").to_rows() == [("rates", "memory", None)]
    with pytest.raises(lakehead.UnsupportedError, match="can only be read"):
        session.sql("INSERT INTO rates VALUES ('x', 1, NULL)")
    session.unregister("RATES")
    with pytest.raises(lakehead.NotFoundError, match="rates"):
        session.sql("FROM rates")
    with pytest.raises(TypeError, match="got int"):
        session.register("rates", 7)


def test_a_time_that_python_cannot_hold_is_named():
    with pytest.raises(lakehead.InvalidError, match="column far"):
        lakehead.sql("SELECT arrow_cast(3000000, 'Date32') AS far").to_rows()


def test_an_error_escapes_the_names_that_it_quotes():
    with pytest.raises(lakehead.NotFoundError) as caught:
        lakehead.sql("FROM $1", ["a\x1bc/"])
    assert "a\\x1bc" in str(caught.value)


def test_a_result_prints_aligned_and_escaped(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = lakehead.sql(
        'SELECT 7 AS n, $1 AS "<i>" UNION ALL SELECT 12, NULL ORDER BY 1', ["表\x1b<b>"]
    )
    assert repr(result).splitlines() == [
        "      n │ <i>",
        " BIGINT │ VARCHAR",
        "────────┼───────────",
        "      7 │ 表\\x1b<b>",
        "     12 │ NULL",
        "(2 rows)",
    ]
    markup = result._repr_html_()
    assert "&lt;i&gt;" in markup and "表\\x1b&lt;b&gt;" in markup and "<b>" not in markup
    assert repr(lakehead.sql(f"FROM range({2**62})")).endswith("(20 of over 10,000 rows)")
    assert "\n" in repr(lakehead.sql("EXPLAIN SELECT 1")).split("physical_plan")[1].strip()


@pytest.mark.parametrize(
    ("call", "package"),
    [
        ("result.to_arrow()", "pyarrow"),
        ("result.to_pandas()", "pandas"),
        ("result.to_polars()", "polars"),
        ("table.scan_polars()", "polars"),
        ("lakehead.spark.register(None)", "pyspark"),
    ],
)
def test_no_other_package_is_needed_until_it_is_asked_for(call, package):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "pyarrow", "pyspark"]))
import lakehead
table = lakehead.create("t/", "id BIGINT")
table.append([{{"id": 1}}])
result = lakehead.sql("FROM 't/'")
print(result.to_rows())
{call}
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert done.stdout == "[(1,)]\n"
    assert done.stderr.endswith(f"pip install {package}\n")


def test_memory_limit_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("LAKEHEAD_MEMORY_LIMIT", "1MB")
    with pytest.raises(lakehead.Error, match="memory"):
        lakehead.Session().sql("SELECT cardinality(array_agg(value)) FROM range(3000000)").to_rows()


def test_dicts_keep_columns_that_share_a_name():
    result = lakehead.sql("FROM (SELECT 1 AS id) AS a, (SELECT 2 AS id, 3 AS id_2) AS b")
    assert result.to_dicts() == [{"id": 1, "id_3": 2, "id_2": 3}]


def test_a_parameter_names_a_partition_and_may_be_a_numpy_boolean(session):
    import datetime

    import numpy

    session.sql("CREATE TABLE t (ok BOOLEAN, day DATE) PARTITIONED BY (day)")
    day = datetime.date(2026, 1, 1)
    session.sql("INSERT OVERWRITE t PARTITION (day = $1) SELECT $2", [day, numpy.True_])
    assert session.sql("FROM t").to_rows() == [(True, day)]


def test_unregister_leaves_a_temporary_table(session):
    session.sql("CREATE TEMP TABLE t AS SELECT 1 AS id")
    with pytest.raises(lakehead.NotFoundError):
        session.unregister("t")
    assert session.sql("FROM t").to_rows() == [(1,)]

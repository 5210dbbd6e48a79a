//! `UPDATE`, `DELETE` and `TRUNCATE`.

use lakehead::connector::Counter;

use super::{ALL, FIRST, KINDS, VECTORS, table};
use crate::lake::Lake;

#[test]
fn statements_change_their_rows_and_count_them_in_every_kind_of_table() {
    for kind in KINDS {
        let mut lake = table(kind);
        assert_eq!(
            lake.says("UPDATE t SET v = v || id WHERE id < 3"),
            "Updated 2 rows in t.",
            "{kind}"
        );
        assert_eq!(
            lake.says("DELETE FROM t WHERE v = 'c'"),
            "Deleted 1 row from t.",
            "{kind}"
        );
        assert_eq!(
            lake.says("DELETE FROM t WHERE v <> v"),
            "Deleted 0 rows from t.",
            "{kind}"
        );
        lake.rows("UPDATE '@t/' SET k = 'z', id = id * 10 WHERE id = (SELECT min(id) FROM t)");
        let expected = "2|b2|x; 4|∅|y; 10|a1|z";
        assert_eq!(lake.rows(ALL), expected, "{kind}");
        assert_eq!(lake.rows("SELECT id FROM t WHERE k = 'x'"), "2", "{kind}");
        assert_eq!(lake.rows("SELECT count(*) FROM t"), "3", "{kind}");
        if kind != "PARQUET" {
            assert_eq!(lake.as_others_read("id, v, k"), expected, "{kind}");
        }
        assert!(
            lake.says("TRUNCATE t").starts_with("Deleted 3 rows from t"),
            "{kind}"
        );
        assert_eq!(lake.rows(ALL), "", "{kind}");
    }
}

#[test]
fn statements_may_name_other_tables() {
    let mut lake = table("DELTA");
    lake.rows("WITH s AS (SELECT 1 AS id, 'one' AS name) UPDATE t AS a SET a.v = name FROM s WHERE s.id = a.id");
    lake.rows("DELETE FROM t USING (VALUES (2), (2)) AS s(id) WHERE s.id = t.id");
    lake.rows("DELETE FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.v = a.v)");
    lake.rows(
        "UPDATE t SET v = (SELECT max(o.id) FROM t o WHERE o.id < t.id) WHERE ID IN (SELECT 3)",
    );
    assert_eq!(lake.rows(ALL), "1|one|x; 3|1|y");
}

#[test]
fn statement_that_fails_changes_nothing_and_leaves_no_file() {
    for kind in KINDS {
        let mut lake = table(kind);
        lake.rows("DELETE FROM t WHERE id = 0");
        let files = lake.data_files("t");
        lake.refuses("UPDATE t SET id = 6 / (id - 3)", &["zero"]);
        lake.refuses("UPDATE t SET id = v", &["does not fit the column id"]);
        lake.refuses("UPDATE t SET w = 1", &["column w is not in the table"]);
        lake.refuses("UPDATE t SET v = 1, V = 2", &["twice"]);
        lake.refuses(
            "UPDATE t SET v = s.v FROM (VALUES ('p'), ('q')) AS s(v)",
            &["more than one source row"],
        );
        lake.refuses("DELETE FROM t WHERE id = 1 LIMIT 1", &["LIMIT"]);
        assert_eq!(
            (lake.rows(ALL), lake.data_files("t")),
            (FIRST.to_owned(), files),
            "{kind}"
        );
    }
}

#[test]
fn only_files_with_a_matching_row_are_touched() {
    for kind in ["PARQUET", "DELTA"] {
        let mut lake = table(kind);
        lake.restart();
        lake.rows("UPDATE t SET v = 'new' WHERE k = 'y' AND id = 3");
        let opened = lake.opened();
        assert!(!opened.contains("k=x"), "{kind}: {opened}");
        assert_eq!(lake.rows(ALL), "1|a|x; 2|b|x; 3|new|y; 4|∅|y");
    }
}

#[test]
fn deletion_vectors_add_up_across_row_groups_and_filters() {
    let mut lake = Lake::new();
    lake.rows(&format!("CREATE TABLE t STORED AS {VECTORS} LOCATION '@t/' AS SELECT value AS id, value % 7 AS v FROM range(1100000)"));
    lake.rows(
        "DELETE FROM t WHERE v = 3; DELETE FROM t WHERE id BETWEEN 1048570 AND 1048580 OR id = 5",
    );
    assert_eq!(lake.parquet_files().len(), 1);
    let kept = "value % 7 <> 3 AND value NOT BETWEEN 1048570 AND 1048580 AND value <> 5";
    for filter in ["true", "id > 1048000", "v = 4", "id % 1000 = 577"] {
        let totals = format!("SELECT count(*), sum(id) FROM %s WHERE {filter}");
        let model =
            format!("(SELECT value AS id, value % 7 AS v FROM range(1100000) WHERE {kept})");
        assert_eq!(
            lake.rows(&totals.replace("%s", "t")),
            lake.rows(&totals.replace("%s", &model)),
            "{filter}"
        );
    }
    lake.rows("SELECT v FROM t WHERE id = 9");
    assert!(lake.count(Counter::RowsRead) <= 25_000);
}

#[test]
fn field_of_a_struct_is_set_alone() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (id INT, at STRUCT<city: VARCHAR, zip: INT>) STORED AS DELTA LOCATION '@t/';
         INSERT INTO t VALUES (1, {city: 'Oslo', zip: 1}), (2, NULL); UPDATE t SET at.zip = id + 10",
    );
    assert_eq!(
        lake.rows("SELECT at.city, at.zip FROM t ORDER BY id"),
        "Oslo|11; ∅|12"
    );
}

#[test]
fn rewrite_of_a_folder_keeps_every_column_or_is_refused() {
    let mut lake = Lake::new();
    lake.parquet("t/a.parquet", "SELECT 1 AS id");
    lake.parquet(
        "t/b.parquet",
        "SELECT * FROM (VALUES (2, 'two'), (3, 'three')) AS t(id, note)",
    );
    lake.rows("CREATE TABLE narrow (id BIGINT) STORED AS PARQUET LOCATION '@t/'");
    lake.refuses(
        "DELETE FROM narrow WHERE id = 2",
        &["column note", "would be lost"],
    );
    lake.rows("DELETE FROM '@t/' WHERE id = 2; UPDATE '@t/' SET id = id + 1");
    assert_eq!(
        lake.rows("SELECT id, note FROM '@t/' ORDER BY id"),
        "2|∅; 4|three"
    );
    lake.rows("DELETE FROM '@t/'");
    assert_eq!(lake.rows("SELECT count(*) FROM '@t/'"), "0");
    lake.write("c/a.csv", "id\n1\n");
    lake.refuses("DELETE FROM '@c/' WHERE id = 1", &["CSV", "Parquet"]);
}

#[test]
fn rules_of_the_table_bind_an_update() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (id INT NOT NULL) STORED AS DELTA LOCATION '@t/'; INSERT INTO t VALUES (1)",
    );
    lake.refuses("UPDATE t SET id = NULL", &["NOT NULL"]);
    lake.rows("CREATE TABLE f (id INT NOT NULL) STORED AS PARQUET LOCATION '@f/'; INSERT INTO f VALUES (1)");
    lake.refuses("UPDATE f SET id = NULL", &["NOT NULL"]);
    lake.rows("ALTER TABLE t SET TBLPROPERTIES ('delta.appendOnly' = 'true')");
    lake.refuses("UPDATE t SET id = 2", &["appendOnly"]);
    assert_eq!(lake.rows("SELECT id FROM t"), "1");
}

#[test]
fn rival_statements_each_take_effect_once() {
    for kind in KINDS {
        let mut lake = table(kind);
        let add = "UPDATE t SET id = id + 10 WHERE v = 'a';".repeat(4);
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| lake.says(&add))));
        assert_eq!(lake.rows("SELECT id FROM t WHERE v = 'a'"), "121", "{kind}");
    }
}

#[test]
fn folder_stays_as_its_own_tool_wrote_it_or_is_refused() {
    let mut lake = Lake::new();
    let frame = "import polars as pl
frame = pl.DataFrame({'p': [1, 1, 2], 'id': [1, 2, 3], 'c': ['a', 'b', 'a'], 'pair': [[1, 2]] * 3},
    schema_overrides={'c': pl.Categorical, 'pair': pl.Array(pl.Int32, 2)})";
    lake.python(&format!(
        "{frame}\nframe.write_parquet('t', partition_by='p')\nimport duckdb\nduckdb.sql(\"COPY (SELECT 1 AS id, uuid() AS u) TO 'u' (FORMAT parquet, PER_THREAD_OUTPUT)\")"
    ));
    lake.rows("UPDATE '@t/' SET id = 4 WHERE id = 1");
    let read = "read = pl.read_parquet('t/*/*.parquet')\nprint(read.schema == frame.schema, sorted(read['id']))";
    assert_eq!(lake.python(&format!("{frame}\n{read}")), "True [2, 3, 4]");
    lake.refuses("UPDATE '@u/' SET id = 2", &["column u is UUID"]);
    lake.rows("TRUNCATE '@t/'");
    assert_eq!(lake.rows("SELECT count(*), max(p) FROM '@t/'"), "0|∅");
}

//! The SQL that DuckDB's users type. The differential tester has the answers of its functions on random values.

mod files;
mod functions;
mod reshaping;
mod views;

use crate::lake::Lake;

/// The table `'@t'`, of which each month has one row.
fn months() -> Lake {
    let lake = Lake::new();
    (1..=4).for_each(|m| lake.write(&format!("t/m={m}/f.csv"), format!("Id,name\n{m},n{m}\n")));
    lake
}

#[test]
fn syntax_of_another_engine_is_answered_with_what_to_write() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE t LOCATION '@t/' AS SELECT 1 AS a");
    for (statement, hint) in [
        ("ALTER TABLE t RENAME TO u", "same LOCATION"),
        ("COPY t FROM 'a.csv'", "INSERT INTO table FROM"),
        ("CREATE TABLE u (a INT DEFAULT 1)", "has no DEFAULT"),
        ("CREATE TABLE u (a INT) USING delta", "STORED AS"),
        ("CREATE TABLE u (a STRUCT(b INT))", "STRUCT<"),
        ("INSERT OR REPLACE INTO t VALUES (1)", "PRIMARY KEY"),
        (
            "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
            "MERGE INTO",
        ),
        ("INSERT INTO t BY NAME SELECT 1 AS a", "List the columns"),
        ("DELETE FROM t WHERE a = 1 RETURNING *", "no RETURNING"),
        ("PIVOT t USING sum(a)", "ON column"),
        ("UNPIVOT t INCLUDE NULLS ON a", "value FOR name"),
        ("FROM t USING SAMPLE 1", "TABLESAMPLE"),
        ("SELECT list_filter([1], lambda x: x > 1)", "unnest it"),
        ("SELECT [x + 1 FOR x IN [1]]", "unnest it"),
    ] {
        lake.refuses(statement, &[hint]);
    }
    lake.rows("COPY t TO '@a.csv'; INSERT INTO t FROM '@a.csv'");
    assert_eq!(lake.rows("FROM t"), "1; 1");
}

use super::months;

#[test]
fn view_outlives_its_session_and_conditions_prune_through_it() {
    let mut lake = months();
    lake.restart();
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT, name VARCHAR, m INT) STORED AS CSV PARTITIONED BY (m) LOCATION '@t';
         CREATE VIEW v AS SELECT id AS Key, m, id + 1 FROM t WHERE name <> 'it''s' -- no more
         ; CREATE VIEW raw.w (a, b) AS SELECT key, m FROM v",
    );
    lake.restart();
    assert_eq!(lake.rows("SELECT w.a FROM raw.w WHERE b = 3"), "3");
    assert_eq!(lake.opened(), "@t/m=3/f.csv");
    assert_eq!(
        lake.rows("DESCRIBE v"),
        "Key|INT|false; m|INT|false; id + 1|BIGINT|false"
    );
    assert_eq!(lake.rows("SHOW TABLES FROM raw"), "w|view|∅");
    lake.refuses("DROP SCHEMA raw", &["has 1"]);
}

#[test]
fn view_means_the_same_wherever_it_is_used() {
    let mut lake = months();
    lake.restart();
    lake.run(&["sql", "CREATE EXTERNAL TABLE t LOCATION 't/'; CREATE VIEW by_path AS FROM 't/'; CREATE VIEW v AS FROM t"]);
    assert_eq!(lake.rows("SELECT count(*) FROM by_path"), "4");
    assert_eq!(
        lake.rows("WITH t AS (SELECT 1 AS id) SELECT count(*) FROM v, t"),
        "4"
    );
    assert_eq!(
        lake.rows("CREATE TEMP TABLE t AS SELECT 1 AS id; SELECT count(*) FROM v, t"),
        "4"
    );
    assert_eq!(
        lake.rows(
            "CREATE SCHEMA raw; CREATE TEMP VIEW own AS FROM v; USE raw; SELECT count(*) FROM own"
        ),
        "4"
    );
}

#[test]
fn view_that_could_not_be_read_is_refused() {
    let mut lake = months();
    lake.rows(
        "CREATE VIEW a AS FROM '@t'; CREATE VIEW b AS FROM a; CREATE TEMP TABLE mine (x INT)",
    );
    lake.refuses(
        "CREATE OR REPLACE VIEW a AS FROM b",
        &["view a reads itself"],
    );
    lake.refuses(
        "CREATE VIEW c AS SELECT nme FROM a",
        &["nme", "Did you mean"],
    );
    lake.refuses("CREATE VIEW c AS FROM mine", &["no table is called mine"]);
    lake.refuses("CREATE VIEW c AS DELETE FROM a", &["not supported"]);
    lake.refuses("CREATE VIEW c AS PIVOT a ON m", &["List them"]);
    lake.refuses("CREATE VIEW a AS SELECT 1", &["called a already"]);
    lake.refuses("CREATE EXTERNAL TABLE a LOCATION '@t'", &["a is a view"]);
    lake.refuses("DELETE FROM a", &["a is a view"]);
    lake.refuses("DROP TABLE a", &["DROP VIEW"]);
    lake.rows("DROP VIEW a; DROP VIEW IF EXISTS a");
    lake.refuses("FROM b", &["view b", "no table is called a"]);
}

#[test]
fn temporary_table_takes_changes_and_ends_with_its_session() {
    let mut lake = months();
    lake.restart();
    let changed = lake.rows(
        "CREATE TEMP TABLE z AS SELECT id, name FROM '@t'; INSERT INTO z (id) VALUES (5); DELETE FROM z WHERE id < 3;
         UPDATE z SET name = 'three' WHERE id = 3;
         MERGE INTO z USING (VALUES (4, 'four'), (6, 'six')) s(id, name) ON z.id = s.id
         WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
         FROM z ORDER BY id",
    );
    assert_eq!(changed, "3|three; 4|four; 5|∅; 6|six");
    lake.refuses(
        "UPDATE z SET name = s.x FROM (VALUES ('a'), ('b')) s(x)",
        &["more than one"],
    );
    lake.refuses(
        "INSERT INTO z SELECT 1 / (value - 9000), '' FROM range(10000)",
        &["division"],
    );
    lake.refuses(
        "SET lakehead.memory_limit = '2MB'; INSERT INTO z SELECT value, 'a' FROM range(1000000)",
        &["in memory"],
    );
    assert_eq!(lake.rows("FROM z ORDER BY id"), changed);
    lake.refuses(
        "CREATE TEMP TABLE n (a INT NOT NULL); INSERT INTO n VALUES (NULL)",
        &["a"],
    );
    lake.restart();
    lake.refuses("FROM z", &["no table is called z"]);
}

#[test]
fn table_with_no_location_lies_beside_the_catalog() {
    let mut lake = months();
    lake.restart();
    lake.rows(
        "CREATE TABLE c AS FROM '@t'; CREATE OR REPLACE TABLE c AS SELECT id FROM c WHERE m > 2",
    );
    lake.restart();
    assert_eq!(lake.rows("FROM c ORDER BY id"), "3; 4");
    assert_eq!(
        lake.files("lakehead.tables")
            .iter()
            .filter(|name| name.ends_with(".parquet"))
            .count(),
        1
    );
    assert_eq!(
        lake.rows("DROP TABLE c; CREATE TABLE c (id INT); SELECT count(*) FROM c"),
        "0"
    );
    assert_eq!(lake.rows("CREATE TABLE k (id INT PRIMARY KEY, n INT); INSERT INTO k VALUES (1, 1); INSERT INTO k VALUES (1, 2); FROM k"), "1|2");
}

#[test]
fn stream_reads_json_and_joins_a_view() {
    let mut lake = months();
    lake.write("a.jsonl", r#"{"body": "{\"m\": 2}"}"#.to_owned() + "\n");
    lake.run(&["sql", "CREATE VIEW names AS SELECT m, name FROM 't/'"]);
    lake.run(&[
        "ingest",
        "a.jsonl",
        "out/",
        "--select",
        "SELECT name FROM source JOIN names ON m = CAST(body ->> 'm' AS INT)",
    ]);
    assert_eq!(lake.rows("FROM '@out/'"), "n2");
}

#[test]
fn tables_of_one_name_stay_apart() {
    let mut lake = months();
    lake.restart();
    lake.rows(
        "CREATE TABLE x AS SELECT 1 AS n; CREATE VIEW v AS SELECT sum(n) AS s FROM x; CREATE TEMP TABLE x AS SELECT 2 AS n",
    );
    assert_eq!(
        lake.rows("SELECT s FROM v UNION ALL SELECT sum(x.n) FROM x ORDER BY 1"),
        "1; 2"
    );
    lake.rows(
        "CREATE TEMP VIEW y AS SELECT 3 AS n, 'a' AS k;
         CREATE TABLE y PARTITIONED BY (k) LOCATION '@y/' OPTIONS ('partitions' 'catalog') AS FROM y; DROP VIEW y",
    );
    assert_eq!(lake.rows("FROM y"), "3|a");
}

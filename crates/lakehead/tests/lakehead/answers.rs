//! The corrections of SQL that need stored tables. The others are the scripts of the `sql` crate.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Float64Array, RecordBatch};
use parquet::arrow::ArrowWriter;

use crate::lake::Lake;

#[test]
fn a_stored_nan_is_the_greatest_number_whatever_its_sign() {
    let mut lake = Lake::new();
    let doubles = Float64Array::from(vec![-f64::NAN, 1.0, f64::NAN]);
    let rows = RecordBatch::try_from_iter([("x", Arc::new(doubles) as _)]).unwrap();
    let file = File::create(lake.path("t.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();

    assert_eq!(lake.rows("FROM '@t.parquet' ORDER BY x"), "1.0; NaN; NaN");
    assert_eq!(lake.rows("FROM '@t.parquet' WHERE x > 5"), "NaN; NaN");
    assert_eq!(lake.rows("FROM '@t.parquet' WHERE x < 5"), "1.0");
    assert_eq!(lake.rows("SELECT count(DISTINCT x) FROM '@t.parquet'"), "2");
}

#[test]
fn insert_reads_a_local_time_in_the_zone_of_the_session() {
    let mut lake = Lake::new();
    lake.rows(
        "COPY (SELECT TIMESTAMPTZ '2026-01-01 00:00:00Z' AS at, DATE '2026-01-01' AS day) TO '@t/'",
    );
    lake.rows(
        "SET TIME ZONE 'America/New_York';
         INSERT INTO '@t/' VALUES (TIMESTAMP '2026-07-01 00:00:00', TIMESTAMPTZ '2026-06-30 04:00:00Z');
         INSERT INTO '@t/' VALUES ('2026-12-01 00:00:00', '2026-12-01');
         SET TIME ZONE 'UTC'",
    );
    assert_eq!(
        lake.rows("FROM '@t/' ORDER BY 1"),
        "2026-01-01T00:00:00Z|2026-01-01; 2026-07-01T04:00:00Z|2026-06-30; 2026-12-01T05:00:00Z|2026-12-01"
    );
}

#[test]
fn instant_whose_offset_has_seconds_comes_back_from_text() {
    for (zone, instant) in [
        ("Asia/Kolkata", "1900-01-01T00:00:00.500Z"),
        ("Africa/Monrovia", "1970-01-01T00:00:00Z"),
    ] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "SET TIME ZONE '{zone}'; CREATE TEMP VIEW v AS SELECT TIMESTAMPTZ '{instant}' AS t;
             COPY (FROM v) TO '@a.csv'; COPY (SELECT [t] AS ts FROM v) TO '@a.json'"
        ));
        let same = "SELECT t = (FROM '@a.csv'), t = (SELECT ts[1]::TIMESTAMPTZ FROM '@a.json'), t = t::VARCHAR::TIMESTAMPTZ FROM v";
        assert_eq!(lake.rows(same), "true|true|true", "{zone}");
        let script = format!("SET TIME ZONE '{zone}'; SELECT [TIMESTAMPTZ '{instant}']");
        let shown = lake.run(&["sql", &script]);
        assert!(shown.contains(&format!("[{instant}]")), "{shown}");
    }
}

#[test]
fn an_instant_prunes_by_its_day_in_the_zone_of_the_session() {
    let mut lake = Lake::with(&[
        ("t/day=2025-12-31/a.csv", "n\n1\n"),
        ("t/day=2026-01-01/a.csv", "n\n2\n"),
    ]);
    let query = "SELECT n FROM '@t/' WHERE day = CAST(TIMESTAMPTZ '2026-01-01 03:00:00Z' AS DATE)";
    assert_eq!(lake.rows(query), "2");
    lake.rows("SET TIME ZONE 'America/New_York'");
    assert_eq!(lake.rows(query), "1");
}

#[test]
fn partition_is_named_in_the_zone_of_the_session() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (n INT, h TIMESTAMPTZ) STORED AS DELTA PARTITIONED BY (h) LOCATION '@t/';
         INSERT INTO t VALUES (1, '2026-01-01 00:00:00Z'), (2, '2026-01-01 09:00:00Z'), (3, '2026-01-01 01:00:00Z');
         SET TIME ZONE 'Asia/Tokyo';
         INSERT OVERWRITE t PARTITION (h = '2026-01-01 09:00:00') SELECT 4;
         INSERT OVERWRITE t PARTITION (h = '2026-01-01 10:00:00') SELECT 5 WHERE false",
    );
    assert_eq!(lake.rows("SELECT n FROM t ORDER BY n"), "2; 4");
}

#[test]
fn table_in_a_schema_goes_by_its_own_name() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE raw.sales STORED AS DELTA LOCATION '@t/' AS SELECT 1 AS id;
         UPDATE raw.sales SET id = sales.id + 1",
    );
    assert_eq!(lake.rows("SELECT sales.id FROM raw.sales"), "2");
}

#[test]
fn decimal_in_json_keeps_all_its_digits() {
    let query = r#"SELECT from_json('{"p": 12345678901234567.89}', 'p DECIMAL(38, 2)')['p']"#;
    assert_eq!(Lake::new().rows(query), "12345678901234567.89");
}

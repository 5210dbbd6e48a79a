use std::fs;

use super::months;
use crate::lake::Lake;

#[test]
fn copy_to_a_files_name_writes_that_file() {
    let mut lake = Lake::new();
    for name in [
        "a.parquet",
        "a.orc",
        "a.csv",
        "a.csv.gz",
        "a.tsv",
        "a.jsonl.zst",
    ] {
        lake.rows(&format!("COPY (SELECT 1 AS n) TO '@out/{name}'"));
        lake.rows(&format!("COPY (SELECT value AS n, 'é, ' || value AS s FROM range(1200000) WHERE value < 20000 OR '{name}' = 'a.parquet') TO '@out/{name}'"));
        assert!(lake.path(&format!("out/{name}")).is_file());
        let rows = if name == "a.parquet" {
            1_200_000
        } else {
            20_000
        };
        assert_eq!(
            lake.rows(&format!(
                "SELECT count(*), max(n), min(s) FROM '@out/{name}'"
            )),
            format!("{rows}|{}|é, 0", rows - 1)
        );
    }
    lake.rows("COPY (SELECT 1 AS a, 2 AS b) TO '@b.csv' (HEADER false, DELIMITER '|'); COPY (SELECT 1 AS a WHERE false) TO '@c.csv'");
    assert_eq!(
        ["b.csv", "c.csv"].map(|name| fs::read_to_string(lake.path(name)).unwrap()),
        ["1|2\n", "a\n"]
    );
    lake.refuses("COPY (SELECT 1) TO '@c.csv' (APPEND)", &["one file"]);
    lake.refuses(
        "COPY (SELECT 1) TO '@c.csv' (FORMAT parquet)",
        &["named as CSV"],
    );
}

#[test]
fn name_of_a_file_never_becomes_a_folder() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS n) TO '@a.txt'; COPY (SELECT 1 AS n) TO '@b.log' (FORMAT json)");
    assert_eq!(
        ["a.txt", "b.log"].map(|name| fs::read_to_string(lake.path(name)).unwrap()),
        ["n\n1\n", "{\"n\":1}\n"]
    );
    lake.refuses("COPY (SELECT 1) TO '@c.xlsx'", &["does not write"]);
    lake.refuses("COPY (SELECT 1) TO '@c.csv.bz2'", &[".bz2", ".gz"]);
    lake.rows("COPY (SELECT 1 AS n) TO '@d.txt/'; COPY (SELECT 2 AS n) TO '@d.txt' (APPEND)");
    assert_eq!(lake.rows("SELECT sum(n) FROM '@d.txt/'"), "3");
}

#[test]
fn one_file_is_not_put_among_those_of_a_table_with_a_log() {
    for (format, folders) in [
        ("DELTA", ["", "k=1/", "_delta_log/", "a/b/"]),
        ("LIVE", ["", "k=2/", "_lakehead/log/", "k=1/a/"]),
        ("ICEBERG", ["data/", "data/k=1/", "metadata/", "data/a/b/"]),
    ] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "COPY (SELECT 1 AS n, 1 AS k) TO '@t/' STORED AS {format} PARTITIONED BY (k)"
        ));
        for folder in folders {
            lake.refuses(
                &format!("COPY (SELECT 2 AS n) TO '@t/{folder}a.parquet'"),
                &["among the files"],
            );
        }
    }
}

#[test]
fn one_file_does_not_replace_a_folders_commit() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS n) TO '@t/'");
    lake.refuses(
        "COPY (SELECT 2 AS n) TO '@t/_lakehead/commits/1.json'",
        &["Lakehead keeps"],
    );
}

#[test]
fn change_of_a_folder_spares_the_tables_within_it() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS n) TO '@all/a/'; COPY (SELECT 2 AS n) TO '@all/deep/b/'");
    for change in [
        "COPY (SELECT 3 AS n) TO '@all/' (OVERWRITE)",
        "TRUNCATE '@all/'",
        "DELETE FROM '@all/' WHERE n = 2",
    ] {
        lake.refuses(change, &["is a table of its own"]);
    }
    assert_eq!(lake.rows("FROM '@all/' ORDER BY n"), "1; 2");
    lake.rows("COPY (SELECT 1 AS n) TO '@days/day=1/'; INSERT OVERWRITE '@days/' VALUES (4, 1)");
    assert_eq!(lake.rows("FROM '@days/'"), "4|1");
}

#[test]
fn table_of_a_query_keeps_the_types_that_its_files_lack() {
    for format in ["PARQUET", "CSV", "TSV", "JSON", "JSONL", "DELTA"] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t STORED AS {format} PARTITIONED BY (zip, price) LOCATION '@t/'
             AS SELECT '1' AS code, '12' AS zip, 1.5::DECIMAL(5, 2) AS price;
             INSERT INTO t VALUES ('02', '007', 2), (NULL, NULL, 3)"
        ));
        let query = "SELECT code, zip, price + 1 FROM t ORDER BY price";
        assert_eq!(
            lake.rows(query),
            "1|12|2.50; 02|007|3.00; ∅|∅|4.00",
            "{format}"
        );
    }
}

#[test]
fn table_of_a_query_with_no_rows_keeps_its_types() {
    for format in ["PARQUET", "ORC", "TSV", "NDJSON", "DELTA"] {
        for keys in ["", "PARTITIONED BY (zip)"] {
            let mut lake = Lake::new();
            lake.rows(&format!(
                "CREATE TABLE t STORED AS {format} {keys} LOCATION '@t/'
                 AS SELECT '1' AS code, '12' AS zip WHERE false"
            ));
            assert_eq!(lake.rows("SELECT count(code) FROM t"), "0");
            lake.rows("INSERT INTO t VALUES ('2', '7')");
            let types = "SELECT typeof(code), typeof(zip) FROM t";
            assert_eq!(lake.rows(types), "VARCHAR|VARCHAR", "{format} {keys}");
        }
    }
}

#[test]
fn column_of_nulls_in_a_table_of_a_query_takes_later_values() {
    for (format, has_rows) in [("CSV", true), ("JSONL", true), ("PARQUET", false)] {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t STORED AS {format} PARTITIONED BY (k) LOCATION '@t/'
             AS SELECT 1 AS id, NULL AS note, 1 AS k WHERE {has_rows};
             INSERT INTO t VALUES (2, 'x', 1)"
        ));
        assert_eq!(lake.rows("SELECT max(note) FROM t"), "x", "{format}");
    }
}

#[test]
fn copy_that_fails_leaves_the_old_file() {
    let mut lake = Lake::with(&[("out/a.csv", "n\n7\n")]);
    lake.refuses(
        "COPY (SELECT 1 / (value - 500000) AS n FROM range(1000000)) TO '@out/a.csv'",
        &["division"],
    );
    assert_eq!(fs::read_dir(lake.path("out")).unwrap().count(), 1);
    assert_eq!(lake.rows("FROM '@out/a.csv'"), "7");
}

#[test]
fn reader_takes_options_and_a_list_of_paths() {
    let mut lake = Lake::with(&[
        ("a.csv", "id;x\n1;NA\n"),
        ("b.csv", "Y;ID\nb;2.5\n"),
        ("c.txt", "{\"id\": 3}\n"),
    ]);
    assert_eq!(
        lake.rows("FROM read_csv(['@a.csv', '@b.csv'], sep := ';', nullstr = 'NA') ORDER BY id"),
        "1.0|∅|∅; 2.5|∅|b"
    );
    assert_eq!(
        lake.rows(
            "SELECT count(*) FROM read_csv('@a.csv', header = false) x, read_csv('@a.csv') y"
        ),
        "2"
    );
    assert_eq!(
        lake.rows("SELECT id, filename LIKE '%/c.txt' FROM read_json('@c.txt', filename => true)"),
        "3|true"
    );
    assert_eq!(
        lake.rows("DESCRIBE read_json('@c.txt', columns = {'id': 'TINYINT'})"),
        "id|TINYINT|false"
    );
    assert_eq!(
        lake.rows(
            "FROM read_csv('@a.csv', header = 1, sep = ';', columns = {'n': 'INT', 's': 'VARCHAR'})"
        ),
        "1|NA"
    );
    lake.write("number.csv", "id\n1.50\n");
    lake.write("text.csv", "id\n007\nx\n");
    assert_eq!(
        lake.rows("FROM read_csv(['@number.csv', '@text.csv']) ORDER BY id"),
        "007; 1.50; x"
    );
    lake.refuses("FROM read_parquet('@a.csv')", &["is CSV"]);
    lake.refuses(
        "FROM read_csv('@a.csv', heder = true)",
        &["heder", "header"],
    );
    lake.refuses(
        "FROM read_csv('@a.csv', \"s3.secret_access_key\" = 'x')",
        &["is a secret"],
    );
    lake.refuses(
        "FROM read_csv(['@a.csv', '@missing.csv'])",
        &["missing.csv"],
    );
}

#[test]
fn file_of_a_row_is_a_column_that_star_leaves_out() {
    let mut lake = months();
    assert_eq!(
        lake.rows("SELECT * FROM '@t' WHERE _file LIKE '%m=2%'"),
        "2|n2|2"
    );
    assert_eq!(
        lake.rows("SELECT _file LIKE '%/t/m=4/f.csv' FROM '@t' ORDER BY _file DESC LIMIT 1"),
        "true"
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM '@t' a JOIN '@t' b ON a._file = b._file"),
        "4"
    );
    assert_eq!(
        lake.rows("SELECT * FROM '@t' a JOIN '@t' b ON a.id = b.id + 3 WHERE b._file <> ''"),
        "4|n4|4|1|n1|1"
    );
    for format in ["DELTA", "ICEBERG", "LIVE"] {
        lake.rows(&format!(
            "COPY '@t' TO '@{format}/' STORED AS {format} PARTITIONED BY (m)"
        ));
        lake.run(&["compact", format]);
        assert_eq!(
            lake.rows(&format!(
                "SELECT count(DISTINCT _file) FROM '@{format}/' WHERE _file LIKE '%.parquet'"
            )),
            "4"
        );
    }
    lake.write("own.csv", "_file\nmine\n");
    assert_eq!(lake.rows("SELECT _file FROM '@own.csv'"), "mine");
}

#[test]
fn ls_finds_each_table_with_its_format() {
    let mut lake = months();
    for path in [
        "fares.csv",
        "zones.csv",
        "logs/2026-01.csv",
        "logs/2026-02.csv",
        "deep/a/b/c.csv",
    ] {
        lake.write(path, "a\n1\n");
    }
    lake.write("README.md", "");
    lake.write("bad.parquet", "no Parquet");
    for format in ["delta", "iceberg", "live"] {
        lake.rows(&format!(
            "COPY '@t' TO '@raw/{format}/' STORED AS {format} PARTITIONED BY (m)"
        ));
    }
    let found = "table,format,partitioned_by\nbad.parquet,unreadable,\"\"\ndeep/a/b/,csv,\"\"\nfares.csv,csv,\"\"\nlogs/,csv,\"\"\n\
        raw/delta/,delta,m\nraw/iceberg/,iceberg,m\nraw/live/,live,m\nt/,csv,m\nzones.csv,csv,\"\"\n";
    let listed = lake.run(&["ls", "--format", "csv"]);
    assert!(listed.starts_with(found), "{listed}");
    assert!(lake.run(&["ls", "--depth", "1"]).contains("deep/a/"));
    lake.fails(&["ls", "missing/"], &["missing"]);
}

#[test]
fn star_of_a_join_leaves_the_file_out() {
    let mut lake = crate::lake::Lake::with(&[("a.csv", "id,x\n1,2\n"), ("b.csv", "id,y\n1,3\n")]);
    for join in ["JOIN '@b.csv' b USING (id)", "NATURAL JOIN '@b.csv' b"] {
        assert_eq!(
            lake.rows(&format!(
                "SELECT *, b._file LIKE '%b.csv' FROM '@a.csv' a {join}"
            )),
            "1|2|3|true"
        );
    }
    assert_eq!(
        lake.rows("SELECT * EXCLUDE (x) FROM '@a.csv' a, '@b.csv' b WHERE a._file < b._file"),
        "1|1|3"
    );
    assert_eq!(
        lake.rows("SELECT * REPLACE (5 AS x) FROM '@a.csv' WHERE _file <> ''"),
        "1|5"
    );
}

#[test]
fn file_that_is_named_elsewhere_is_no_column_of_a_pivot_or_a_join() {
    let mut lake =
        crate::lake::Lake::with(&[("t/a.csv", "id,x\n1,a\n"), ("t/b.csv", "id,x\n1,b\n")]);
    let elsewhere = "WHERE EXISTS (SELECT _file FROM '@t/')";
    assert_eq!(
        lake.rows(&format!(
            "FROM '@t/' PIVOT (count(*) FOR x IN ('a', 'b')) p {elsewhere}"
        )),
        "1|1|1"
    );
    assert_eq!(
        lake.rows(&format!(
            "FROM ('@t/a.csv' a CROSS JOIN '@t/b.csv' b) j {elsewhere}"
        )),
        "1|a|1|b"
    );
    assert_eq!(lake.rows("SELECT * REPLACE (0 AS id) FROM '@t/a.csv' a, (SELECT _file FROM '@t/b.csv') b WHERE a._file < b._file"), "0|a|@t/b.csv");
}

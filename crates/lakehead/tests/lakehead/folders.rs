use crate::lake::Lake;

/// A table with a file in each folder, whose `id` is the folder's place in the list.
fn lake(folders: &[&str]) -> Lake {
    let lake = Lake::new();
    for (id, folder) in folders.iter().enumerate() {
        lake.write(&format!("t/{folder}/f.csv"), format!("id\n{id}\n"));
    }
    lake
}

const ALL: &str = "SELECT * FROM '@t' ORDER BY id";

#[test]
fn values_are_split_first_and_decoded_once() {
    let mut lake = lake(&[
        "k=a%3Db",
        "k=%2520",
        "k=a+b",
        "k=100%",
        "k=%E6%9D%B1",
        "k=%FF",
        "k=x=y",
    ]);
    assert_eq!(
        lake.rows(ALL),
        "0|a=b; 1|%20; 2|a+b; 3|100%; 4|東; 5|%FF; 6|x=y"
    );
}

#[test]
fn empty_and_null_are_values_only_of_a_text_key() {
    let nulls = [
        "k=",
        "k=NULL",
        "k=__HIVE_DEFAULT_PARTITION__",
        "k=__DEFAULT_PARTITION__",
    ];
    assert_eq!(
        lake(&[&nulls[..], &["k=5"]].concat()).rows(ALL),
        "0|∅; 1|∅; 2|∅; 3|∅; 4|5"
    );
    assert_eq!(
        lake(&[&nulls[..], &["k=x"]].concat()).rows(ALL),
        "0|; 1|NULL; 2|∅; 3|∅; 4|x"
    );
}

#[test]
fn key_is_typed_only_where_no_value_changes() {
    for (values, sql_type) in [
        (["-1", "10"], "BIGINT"),
        (["07", "10"], "VARCHAR"),
        (["1.5", "2"], "DOUBLE"),
        (["1.10", "1.2"], "VARCHAR"),
        (["true", "false"], "BOOLEAN"),
        (["TRUE", "false"], "VARCHAR"),
        (["2024-02-29", "2024-03-01"], "DATE"),
        (["2023-02-29", "2024-03-01"], "VARCHAR"),
        (["2024-03-01 10%3A00%3A00", "2024-03-01"], "TIMESTAMP"),
        (["99999999999999999999", "1"], "VARCHAR"),
    ] {
        let mut lake = lake(&[&format!("k={}", values[0]), &format!("k={}", values[1])]);
        assert_eq!(
            lake.rows("DESCRIBE '@t'"),
            format!("id|BIGINT|false; k|{sql_type}|true"),
            "{values:?}"
        );
    }
}

#[test]
fn number_finds_its_padded_spelling() {
    assert_eq!(
        lake(&["m=07", "m=10"]).rows("SELECT m FROM '@t' WHERE m = 7"),
        "07"
    );
}

#[test]
fn key_widens_for_a_value_under_another_parent() {
    let mut lake = lake(&["y=1/k=007", "y=2/k=8"]);
    assert_eq!(lake.rows("SELECT k FROM '@t' WHERE y = 1"), "007");
    lake.write("t/y=1/k=x/f.csv", "id\n2\n");
    assert_eq!(lake.rows("SELECT id FROM '@t' WHERE k = 'x'"), "2");
}

#[test]
fn deeper_key_in_another_branch_is_added() {
    assert_eq!(lake(&["y=1/m=5", "y=2"]).rows(ALL), "0|1|5; 1|2|∅");
}

#[test]
fn keys_match_in_any_case_and_values_keep_theirs() {
    assert_eq!(
        lake(&["K=a", "k=A"]).rows("SELECT k FROM '@t' ORDER BY id"),
        "a; A"
    );
}

#[test]
fn keys_above_the_root_or_in_a_files_name_are_not_keys() {
    let mut lake = Lake::with(&[("y=1/t/k=2/x=3.csv", "id\n0\n")]);
    assert_eq!(lake.names("SELECT * FROM '@y=1/t'"), "id|k");
    assert_eq!(lake.names("SELECT * FROM '@y=1/t/k=2/x=3.csv'"), "id");
}

#[test]
fn clutter_is_skipped_and_an_underscored_key_is_not() {
    let mut lake = lake(&[
        "_g=1",
        "_g=2/plain/deeper",
        "_temporary/_g=3",
        ".staging/_g=4",
        "_g=1/_tmp",
    ]);
    for name in [
        "_SUCCESS",
        "_g=1/.f.csv.crc",
        "README",
        "_g=1/notes.md",
        "_g=1/f.csv.tmp",
    ] {
        lake.write(&format!("t/{name}"), "id\n9\n");
    }
    lake.write("t/_g=2/empty.csv", "");
    assert_eq!(lake.rows(ALL), "0|1; 1|2");
    assert_eq!(lake.warnings(), "");
}

#[test]
fn data_of_another_format_is_skipped_with_a_warning() {
    let mut lake = Lake::with(&[("t/schema.json", r#"{"id": 2}"#), ("t/DONE", "yes")]);
    lake.parquet("t/f.parquet", "SELECT 1 AS id");
    assert_eq!(lake.rows(ALL), "1");
    let warnings = lake.warnings();
    assert!(
        warnings.contains("@t/schema.json") && !warnings.contains("@t/DONE"),
        "{warnings}"
    );
    lake.set_options(&[("format", "json")]);
    lake.write("t/DONE", "");
    assert_eq!(lake.rows(ALL), "2");
}

#[test]
fn file_with_no_extension_is_recognised_by_content() {
    let mut lake = Lake::with(&[
        ("json/000000_0", r#"{"id": 1}"#),
        ("csv/part-0.c000", "ORCID\nx\n"),
    ]);
    lake.parquet("binary/000000_0", "SELECT 2 AS _col0");
    lake.fixture("binary/000001_0", "hive.orc");
    assert_eq!(lake.rows("SELECT id FROM '@json'"), "1");
    assert_eq!(lake.rows("SELECT orcid FROM '@csv'"), "x");
    assert_eq!(lake.rows("SELECT sum(_col0) FROM '@binary'"), "3");
}

#[test]
fn file_above_the_last_level_has_null_for_the_keys_it_lacks() {
    let mut lake = lake(&["a=1/b=2", "a=1", "."]);
    assert_eq!(lake.rows(ALL), "0|1|2; 1|1|∅; 2|∅|∅");
    assert_eq!(
        lake.rows("SELECT id FROM '@t' WHERE a = 1 AND b IS NULL"),
        "1"
    );
}

#[test]
fn sample_backs_up_past_what_is_empty_or_damaged() {
    let mut lake = Lake::with(&[("t/k=2/f.parquet", "PAR1 cut"), ("t/k=3/_SUCCESS", "")]);
    lake.parquet("t/k=1/f.parquet", "SELECT 1 AS id");
    assert_eq!(lake.rows("SELECT id FROM '@t' WHERE k <> 2"), "1");
    lake.refuses(ALL, &["@t/k=2/f.parquet is cut short", "Rewrite it"]);
}

#[test]
fn glob_lists_only_what_can_match() {
    let mut lake = lake(&["m=1/o=a", "m=10/o=b", "m=2/o=a"]);
    assert_eq!(
        lake.rows("SELECT * FROM '@t/m=1*/*/*.csv' ORDER BY id"),
        "0|1|a; 1|10|b"
    );
    assert!(!lake.listed().contains("m=2"));
    assert_eq!(lake.rows("SELECT sum(id) FROM '@**/o={a,z}'"), "2");
    lake.refuses("SELECT * FROM '@t/*.orc'", &["@t/*.orc has no"]);
}

#[test]
fn name_with_wildcards_in_it_is_taken_as_it_is() {
    assert_eq!(
        Lake::with(&[("a[1].csv", "id\n1\n"), ("a1.csv", "id\n2\n")])
            .rows("SELECT * FROM '@a[1].csv'"),
        "1"
    );
}

#[test]
fn only_the_files_in_sparks_log_count_even_after_a_move() {
    let mut lake = lake(&["k=a b", "k=leftover", "k=c"]);
    let entry =
        |folder| format!("v1\n{{\"path\":\"file:///old/x=1/{folder}/f.csv\",\"action\":\"add\"}}");
    lake.write("t/_spark_metadata/8", entry("k=leftover"));
    lake.write("t/_spark_metadata/9.compact", entry("k=a%20b"));
    lake.write("t/_spark_metadata/10", entry("k=c"));
    lake.write("t/k=c/retry.csv", "id\n2\n");
    assert_eq!(lake.rows(ALL), "0|a b; 2|c");
    std::fs::remove_file(lake.path("t/k=c/f.csv")).unwrap();
    lake.refuses(ALL, &["@t/k=c/f.csv", "_spark_metadata"]);
}

#[test]
fn layouts_that_would_give_wrong_rows_are_refused_by_name() {
    for (marker, name) in [
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("k=1/delta_0000001_0000001_0000/bucket_00000", "ACID"),
    ] {
        let mut lake = lake(&["k=1"]);
        lake.write(&format!("t/{marker}"), "x");
        lake.refuses(ALL, &[name, "@t/"]);
    }
}

#[test]
fn keys_out_of_order_are_an_error() {
    lake(&["a=1/b=2", "b=2/a=1"]).refuses(ALL, &["@t/a=1/", "b=…/a=…/"]);
}

#[test]
fn links_are_followed_and_a_broken_one_is_named() {
    let mut lake = lake(&["k=1"]);
    std::os::unix::fs::symlink(lake.path("t/k=1"), lake.path("t/k=2")).unwrap();
    assert_eq!(lake.rows("SELECT sum(k) FROM '@t'"), "3");
    std::os::unix::fs::symlink("gone", lake.path("t/k=1/g.csv")).unwrap();
    lake.refuses(ALL, &["g.csv does not exist"]);
}

#[test]
fn missing_or_empty_location_is_named() {
    let mut lake = Lake::with(&[("empty/_SUCCESS", "")]);
    lake.refuses("SELECT * FROM '@missing/'", &["@missing/ does not exist"]);
    lake.refuses(
        "SELECT * FROM '@empty/'",
        &["@empty/ has no Parquet, ORC, Avro, CSV or JSON data"],
    );
    assert_eq!(lake.rows("CREATE EXTERNAL TABLE t (id INT) STORED AS ORC LOCATION '@empty'; SELECT count(*) FROM t"), "0");
}

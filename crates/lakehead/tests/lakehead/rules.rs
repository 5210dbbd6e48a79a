//! A write changes just what it names, and keeps the rules of the table and of other tools.

use crate::lake::Lake;

const FORMATS: [&str; 2] = ["PARQUET", "LIVE"];

#[test]
fn an_overwrite_removes_only_data() {
    for format in ["PARQUET", "CSV"] {
        let mut lake = Lake::new();
        let copy = format!(
            "COPY (SELECT 1 AS id, 2 AS n) TO '@t/' STORED AS {format} OPTIONS (mode 'replace')"
        );
        lake.rows(&copy);
        lake.parquet("t/export", "SELECT 0 AS id");
        for note in ["DONE", "Makefile", "backup.2024"] {
            lake.write(&format!("t/{note}"), "see the\nother disk\n");
        }
        lake.rows(&copy);
        assert_eq!(
            lake.data_files("t"),
            format!("*.{} DONE Makefile backup.2024", format.to_lowercase())
        );
    }
}

#[test]
fn an_overwrite_of_text_removes_what_the_table_reads() {
    let prose = "see the other disk, which has more\nthan this one, by far\n";
    let mut lake = Lake::with(&[
        ("t/a.csv", "id\n1\n"),
        ("t/b.txt", "id\n2\n"),
        ("t/extra", "id\n3\n"),
        ("t/2024-backup", prose),
        ("t/NOTES", prose),
        ("u/notes.txt", "see the\nother disk\n"),
    ]);
    lake.rows("COPY (SELECT 4 AS id) TO '@t/' OPTIONS (mode 'replace')");
    assert_eq!(lake.data_files("t"), "*.csv 2024-backup NOTES");
    lake.rows("COPY (SELECT 4 AS id) TO '@u/' OPTIONS (mode 'replace')");
    assert_eq!(lake.data_files("u"), "*.parquet notes.txt");
}

#[test]
fn not_null_refuses_a_write_whole() {
    for format in FORMATS {
        let mut lake = Lake::new();
        lake.rows(&format!("CREATE EXTERNAL TABLE t (id INT NOT NULL, n INT) STORED AS {format} LOCATION '@t/'; INSERT INTO t VALUES (1, NULL)"));
        lake.refuses(
            "INSERT INTO t VALUES (2, 2), (NULL, 3)",
            &["id is NOT NULL"],
        );
        lake.refuses("INSERT INTO t (n) VALUES (4)", &["id is NOT NULL"]);
        if format == "LIVE" {
            lake.refuses(
                "ALTER TABLE t ADD COLUMN k INT NOT NULL",
                &["cannot be NOT NULL"],
            );
            lake.rows("ALTER TABLE t ADD COLUMN k INT");
            lake.refuses("INSERT INTO '@t/' (n) VALUES (5)", &["id is NOT NULL"]);
        }
        assert_eq!(lake.rows("SELECT id, n FROM t"), "1|∅");
    }
}

#[test]
fn a_named_partition_is_emptied_by_no_rows() {
    for format in FORMATS {
        let mut lake = Lake::new();
        lake.rows(&format!(
            "CREATE EXTERNAL TABLE t (id INT) STORED AS {format} PARTITIONED BY (k INT) LOCATION '@t/';
             INSERT INTO t VALUES (1, 6), (2, 7);
             INSERT OVERWRITE t PARTITION (k = '06') SELECT 3 WHERE false"
        ));
        assert_eq!(lake.rows("FROM t"), "2|7");
    }
}

#[test]
fn a_copy_that_fails_makes_no_live_table() {
    let mut lake = Lake::new();
    lake.refuses(
        "COPY (SELECT 1 / (5 - value) AS n FROM range(9)) TO '@t/' STORED AS LIVE",
        &["division by zero"],
    );
    assert!(lake.files("t").is_empty());
    lake.refuses(
    "COPY (SELECT 1 / (90000 - value) AS n FROM range(99999)) TO '@t/' STORED AS LIVE OPTIONS (tier_size '64KB')",
    &["division by zero"],
);
    assert!(lake.files("t").is_empty());
}

#[test]
fn replace_gives_a_live_table_the_columns_of_its_rows() {
    let mut lake = Lake::new();
    lake.rows(
        "COPY (SELECT 1 AS id, 2 AS old) TO '@t/' STORED AS LIVE;
         INSERT INTO '@t/' VALUES (3, 4);
         COPY (SELECT 'a' AS id, true AS new) TO '@t/' OPTIONS (mode 'replace');
         INSERT INTO '@t/' VALUES ('b', false)",
    );
    assert_eq!(lake.names("FROM '@t/'"), "id|new");
    assert_eq!(lake.rows("FROM '@t/' ORDER BY id"), "a|true; b|false");
}

#[test]
fn a_log_must_lie_where_no_vacuum_finds_it() {
    let mut lake = Lake::new();
    let create = |log| {
        format!(
            "CREATE EXTERNAL TABLE t (id INT) STORED AS LIVE LOCATION '@t/' OPTIONS (log '@{log}')"
        )
    };
    for log in ["t/wal", "t/k=1/_wal", "t/_change_data"] {
        lake.refuses(&create(log), &["lies within its table"]);
    }
    assert!(lake.files("t").is_empty());
    lake.rows(&create("t/_wal"));
}

#[test]
fn a_table_is_vacuumed_by_any_path() {
    let mut lake = Lake::with(&[("jobs/README", "")]);
    lake.rows(
        "COPY (SELECT 1 AS id) TO '@t/' STORED AS LIVE OPTIONS (retention '0s');
         INSERT OVERWRITE '@jobs/../t/' VALUES (2)",
    );
    lake.run(&["compact", "jobs/../t/"]);
    assert_eq!(
        lake.files("t")
            .iter()
            .filter(|name| *name == "*.parquet")
            .count(),
        1
    );
}

#[test]
fn deltalake_deletes_from_any_partition_once_the_paths_of_0_1_are_repaired() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT value AS id, 'R&D, (a+b)!' AS k FROM range(3)) TO '@t/' STORED AS LIVE PARTITIONED BY (k)");
    let delete = |id| format!("import deltalake; deltalake.DeltaTable('t').delete('id = {id}')");
    let commit = lake.path("t/_delta_log/00000000000000000001.json");
    let text = std::fs::read_to_string(&commit).unwrap();
    assert!(text.contains("k=R&D,%20(a+b)!/"), "{text}");
    std::fs::write(commit, text.replace("k=R&D,", "k=R%26D%2C")).unwrap();
    lake.run(&["compact", "t/"]);
    lake.python(&delete(1));
    assert_eq!(lake.rows("SELECT id FROM '@t/' ORDER BY id"), "0; 2");
}

#[test]
fn properties_count_in_every_spelling_and_a_change_feed_stops_no_checkpoint() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 0 AS id) TO '@t/' STORED AS LIVE OPTIONS (retention '0s')");
    let set = |properties| {
        format!(
            "import deltalake; deltalake.DeltaTable('t').alter.set_table_properties({properties})"
        )
    };
    lake.python(&set(
        "{'delta.enableChangeDataFeed': 'true', 'delta.deletedFileRetentionDuration': '30 days'}",
    ));
    lake.rows(&"INSERT OVERWRITE '@t/' VALUES (1);".repeat(12));
    lake.run(&["compact", "t/"]);
    let files = lake.files("t");
    assert_eq!(files.iter().filter(|name| *name == "*.parquet").count(), 13);
    assert!(
        files
            .iter()
            .any(|name| name.ends_with(".checkpoint.parquet"))
    );
    let protocol =
        "import deltalake; print(deltalake.DeltaTable('t').protocol().min_writer_version)";
    assert_eq!(lake.python(protocol), "4");
    lake.python(&set("{'delta.appendOnly': 'TRUE'}"));
    lake.refuses("INSERT OVERWRITE '@t/' VALUES (2)", &["appendOnly"]);
}

#[test]
fn check_notices_a_file_that_has_replaced_another() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT 1 AS id) TO '@t/' STORED AS LIVE");
    let commit = |version: u64| lake.path(&format!("t/_delta_log/{version:020}.json"));
    std::fs::copy(commit(1), commit(2)).unwrap();
    lake.fails(&["check", "t/"], &["version 2 wrote", "a second time"]);

    std::fs::remove_file(commit(2)).unwrap();
    let text = std::fs::read_to_string(commit(1)).unwrap();
    std::fs::write(
        commit(1),
        text.replace(r#"numRecords\":1"#, r#"numRecords\":2"#),
    )
    .unwrap();
    lake.fails(&["check", "t/"], &[".parquet", "is not the file"]);
}

use crate::lake::Lake;
use crate::process::{command, finish, spawn};

const LISTED: &str = "CREATE EXTERNAL TABLE t (id INT) STORED AS CSV PARTITIONED BY (d INT, s STRING) LOCATION '@t' OPTIONS ('partitions' 'catalog')";
const ALL: &str = "FROM t ORDER BY id";

fn lake() -> Lake {
    let mut lake = Lake::with(&[
        ("t/d=06/s=a/f.csv", "id\n1\n"),
        ("t/d=7/s=a/f.csv", "id\n2\n"),
        ("t/d=7/s=b/f.csv", "id\n3\n"),
        ("other/f.csv", "id\n4\n"),
    ]);
    lake.restart();
    lake
}

#[test]
fn catalog_is_made_by_the_first_statement_that_stores_something() {
    let mut lake = lake();
    lake.rows("FROM '@t'; SHOW TABLES; DROP TABLE IF EXISTS t; COPY '@other' TO '@copy'");
    lake.refuses("CREATE EXTERNAL TABLE t LOCATION '@nowhere'", &["@nowhere"]);
    assert!(!lake.path("lakehead.db").exists());
    lake.rows(LISTED);
    assert!(lake.path("lakehead.db").exists());
}

#[test]
fn definition_outlives_the_process_and_its_working_folder() {
    let (lake, elsewhere) = (lake(), Lake::new());
    assert_eq!(
        finish(spawn(
            &lake,
            &[
                "sql",
                "CREATE EXTERNAL TABLE Sales PARTITIONED BY (d INT, s) LOCATION 't'"
            ]
        ))
        .0,
        0
    );
    let mut partitions = command(
        &elsewhere,
        &["partitions", "sales", "--where", "d < 7", "--format", "csv"],
    );
    let (_, output, _) = finish(
        partitions
            .env("LAKEHEAD_CATALOG", lake.path("lakehead.db"))
            .spawn()
            .unwrap(),
    );
    assert_eq!(output, "d,s,files,bytes\n6,a,1,5\n");
}

#[test]
fn nothing_is_listed_but_the_partitions_that_remain() {
    let mut lake = lake();
    assert_eq!(lake.rows(&format!("{LISTED}; {ALL}")), "");
    lake.rows("MSCK REPAIR TABLE t; MSCK REPAIR TABLE t");
    lake.restart();
    assert_eq!(
        lake.rows("SELECT id FROM t WHERE s = 'b' OR d = 6 ORDER BY 1"),
        "1; 3"
    );
    assert_eq!(lake.listed(), "@t/d=06/s=a/ @t/d=7/s=b/");
}

#[test]
fn partitions_are_added_and_dropped_by_typed_value() {
    let mut lake = lake();
    lake.rows(&format!("{LISTED}; ALTER TABLE t ADD PARTITION (d = 6, s = 'a') PARTITION (S = NULL, d = -1) LOCATION '@other'"));
    assert_eq!(lake.rows(ALL), "1|6|a; 4|-1|∅");
    lake.refuses(
        "ALTER TABLE t ADD PARTITION (d = '006', s = 'a')",
        &["already"],
    );
    lake.rows("ALTER TABLE t ADD IF NOT EXISTS PARTITION (d = 6, s = 'a'); MSCK REPAIR TABLE t; ALTER TABLE t DROP PARTITION (d = 7)");
    assert_eq!(lake.rows("SHOW PARTITIONS t"), "-1|∅; 6|a");
    assert!(lake.path("t/d=7/s=b/f.csv").exists());
    for (statement, naming) in [
        ("DROP PARTITION (d = 7)", "no partition (d = 7)"),
        ("ADD PARTITION (d = 1)", "d, s"),
        (
            "ADD PARTITION (day = 1, s = 'a')",
            "day is not a partition column",
        ),
        ("ADD PARTITION (d = 'x', s = 'a')", "d=x"),
    ] {
        lake.refuses(&format!("ALTER TABLE t {statement}"), &[naming]);
    }
    assert_eq!(
        lake.rows(&format!("DROP TABLE t; {LISTED}; SHOW PARTITIONS t")),
        ""
    );
    lake.refuses(
        "CREATE EXTERNAL TABLE u LOCATION '@t'; ALTER TABLE u DROP PARTITION (d = 7)",
        &["'partitions' 'catalog'"],
    );
}

#[test]
fn write_registers_its_partitions_and_none_is_read_twice() {
    let mut lake = lake();
    lake.rows(&format!("{LISTED}; ALTER TABLE t ADD PARTITION (d = 6, s = 'a') PARTITION (d = 8, s = 'new') PARTITION (d = 9, s = 'x') LOCATION '@other'"));
    assert_eq!(lake.rows(ALL), "1|6|a; 4|9|x");
    assert!(lake.warnings().contains("d=8/s=new/ has no folder"));
    lake.rows("INSERT INTO t VALUES (5, 6, 'a'), (6, 8, 'new'), (7, 9, 'x'); MSCK REPAIR TABLE t; ALTER TABLE t DROP PARTITION (d = 7)");
    assert_eq!(lake.rows("SELECT id FROM t ORDER BY 1"), "1; 4; 5; 6; 7");
    lake.rows("INSERT OVERWRITE t VALUES (8, 6, 'a'), (9, 9, 'x')");
    assert_eq!(
        (lake.rows("SELECT id FROM t ORDER BY 1"), lake.warnings()),
        ("6; 8; 9".into(), String::new())
    );
}

#[test]
fn hives_statements_can_be_pasted() {
    let mut lake = Lake::with(&[
        ("text/p=1/000000_0", "id\tname\n1\t\"a\n2\t\\N\n"),
        ("bare/000000_0", "1\u{1}a\n"),
        ("json/f", r#"{"m":{"a":[1]},"s":{"x":2}}"#),
    ]);
    lake.parquet("parquet/f", "SELECT 5 AS id");
    lake.rows(
        r#"CREATE EXTERNAL TABLE `db`.`text`(`id` int COMMENT 'it''s', `name` varchar(9)) COMMENT 'all' PARTITIONED BY (`p` tinyint)
            ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' LINES TERMINATED BY '\n' STORED AS TEXTFILE LOCATION '@text'
            TBLPROPERTIES ("skip.header.line.count"="1", 'transient_lastDdlTime'='1');
        CREATE EXTERNAL TABLE bare (id int, name string) STORED AS TEXTFILE LOCATION '@bare';
        CREATE EXTERNAL TABLE json (m map<string,array<int>>, s struct<x:bigint>) ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'
            STORED AS INPUTFORMAT 'org.apache.hadoop.mapred.TextInputFormat' OUTPUTFORMAT 'x.Y' LOCATION '@json';
        CREATE EXTERNAL TABLE parquet (id bigint) CLUSTERED BY (id) SORTED BY (id DESC) INTO 4 BUCKETS
            ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe' WITH SERDEPROPERTIES ('serialization.format'='1')
            STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat' OUTPUTFORMAT 'x.Y' LOCATION '@parquet'"#,
    );
    assert_eq!(
        lake.rows("INSERT INTO db.text VALUES (3, NULL, 2); FROM db.text ORDER BY id"),
        "1|\"a|1; 2|∅|1; 3|∅|2"
    );
    assert_eq!(
        lake.rows("FROM bare, json, parquet"),
        "1|a|{a: [1]}|{x: 2}|5"
    );
    lake.refuses("CREATE EXTERNAL TABLE a (id int) STORED AS ORC LOCATION '@a' TBLPROPERTIES ('transactional'='true')", &["ACID"]);
}

#[test]
fn secret_is_refused_and_never_stored() {
    let mut lake = lake();
    lake.rows(LISTED);
    lake.refuses("CREATE EXTERNAL TABLE s LOCATION '@t' OPTIONS (s3.access_key_id 'a', s3.secret_access_key 'hunter2')", &["is a secret", "--options-file"]);
    let arguments = [
        "sql",
        "--option=s3.access_key_id=a",
        "--option=s3.secret_access_key=hunter2",
        "CREATE EXTERNAL TABLE s LOCATION 't'",
    ];
    assert_eq!(finish(spawn(&lake, &arguments)).0, 0);
    assert!(
        !String::from_utf8_lossy(&std::fs::read(lake.path("lakehead.db")).unwrap())
            .contains("hunter2")
    );
}

#[test]
fn processes_that_start_together_share_one_catalog() {
    let mut lake = lake();
    let script = |id| {
        format!(
            "{}; ALTER TABLE t ADD PARTITION (d = {id}, s = 'x')",
            LISTED
                .replace("TABLE", "TABLE IF NOT EXISTS")
                .replace('@', "")
        )
    };
    let children: Vec<_> = (0..8)
        .map(|id| spawn(&lake, &["sql", &script(id)]))
        .collect();
    for (code, _, errors) in children.into_iter().map(finish) {
        assert_eq!(code, 0, "{errors}");
    }
    assert_eq!(lake.rows("SHOW PARTITIONS t").split("; ").count(), 8);
}

#[test]
fn catalog_that_is_newer_or_foreign_is_refused() {
    // SQLite keeps the user's version at byte 60 of a file, and the application's id at 68.
    for (byte, naming) in [
        (63, "version 9"),
        (71, "another program's"),
        (0, "not a database"),
    ] {
        let mut lake = lake();
        lake.rows(LISTED);
        let mut bytes = std::fs::read(lake.path("lakehead.db")).unwrap();
        bytes[byte] = 9;
        lake.write("lakehead.db", bytes);
        lake.restart();
        lake.refuses("SHOW TABLES", &["@lakehead.db", naming]);
        assert_eq!(lake.rows("SELECT count(*) FROM '@t'"), "3");
    }
}

#[test]
fn hives_escaped_quotes_and_empty_text_are_understood() {
    let mut lake = Lake::with(&[("quoted/f", "1;\"a;b\"\n")]);
    lake.rows(
        r#"CREATE EXTERNAL TABLE quoted (id int, s string) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'
            WITH SERDEPROPERTIES ("separatorChar" = ";", "quoteChar" = "\"") LOCATION '@quoted'"#,
    );
    lake.rows(r"CREATE EXTERNAL TABLE bare (id int COMMENT 'it\'s', s string) STORED AS TEXTFILE LOCATION '@bare'");
    assert_eq!(lake.rows("INSERT INTO bare VALUES (2, ''), (3, NULL); SELECT * FROM quoted UNION ALL SELECT * FROM bare ORDER BY 1"), "1|a;b; 2|; 3|∅");
    lake.refuses(
        "CREATE EXTERNAL TABLE a (tags array<string>) STORED AS TEXTFILE LOCATION '@a'",
        &["tags"],
    );
    lake.refuses("CREATE EXTERNAL TABLE a (ts string) ROW FORMAT SERDE 'JsonSerDe' WITH SERDEPROPERTIES ('mapping.ts'='t') LOCATION '@a'", &["mapping.ts"]);
}

#[test]
fn new_table_in_a_schemas_folder_does_not_take_the_rows_of_a_dropped_one() {
    let mut lake = Lake::new();
    lake.rows("CREATE SCHEMA raw LOCATION '@raw/'; CREATE TABLE raw.t AS SELECT 1 AS id; CREATE OR REPLACE TABLE raw.t AS SELECT 2 AS id");
    assert_eq!(lake.rows("FROM raw.t"), "2");
    lake.refuses(
        "DROP TABLE raw.t; CREATE TABLE raw.t (id INT)",
        &["has files already"],
    );
    lake.rows("CREATE TABLE raw.k (id INT PRIMARY KEY); INSERT INTO raw.k VALUES (1), (1)");
    assert_eq!(lake.rows("FROM raw.k"), "1");
}

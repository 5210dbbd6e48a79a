//! What a follower does when rows change.

use super::{ALL, FIRST, FOLLOWED, KINDS, table};
use crate::lake::Lake;

const MIRROR: &str = "SELECT id, v, k FROM '@m/' ORDER BY id";

#[test]
fn table_with_a_primary_key_mirrors_every_change() {
    for kind in &KINDS[1..] {
        let mut lake = table(kind);
        let statements = [
            "SELECT 1",
            "UPDATE t SET id = 7, k = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'again', 'y')",
            "OPTIMIZE t; INSERT OVERWRITE t VALUES (3, 'only', 'y'); INSERT INTO t VALUES (8, 'h', 'x')",
            "RESTORE t TO VERSION AS OF 2",
            "TRUNCATE t; INSERT INTO t VALUES (9, 'i', 'x')",
        ];
        for statement in statements {
            lake.rows(statement);
            lake.run(&["ingest", "t/", "m/", "--primary-key", "id"]);
            assert_eq!(lake.rows(MIRROR), lake.rows(ALL), "{kind}: {statement}");
        }
    }
}

#[test]
fn any_other_table_stops_the_job_until_on_change_says_what_to_do() {
    for kind in FOLLOWED {
        let mut lake = table(kind);
        for target in ["m/", "skip/", "append/"] {
            lake.run(&["ingest", "t/", target]);
        }
        lake.rows("DELETE FROM t WHERE k = 'y'");
        lake.run(&["ingest", "t/", "m/"]);
        lake.rows("UPDATE t SET v = 'A' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (5, 'e', 'x')");
        lake.fails(
            &["ingest", "t/", "m/"],
            &["UPDATE", "on_change", "--primary-key"],
        );
        lake.fails(
            &["ingest", "t/", "m/", "--option", "on_change=ignore"],
            &["error, skip or append"],
        );
        assert_eq!(lake.rows(MIRROR), FIRST, "{kind}");
        for (choice, expected) in [("skip", "a,b,c,e"), ("append", "A,a,b,c,e")] {
            lake.run(&[
                "ingest",
                "t/",
                choice,
                "--option",
                &format!("on_change={choice}"),
            ]);
            assert_eq!(
                lake.rows(&format!(
                    "SELECT string_agg(v, ',' ORDER BY v) FROM '@{choice}/'"
                )),
                expected,
                "{kind}"
            );
        }
    }
}

#[test]
fn running_mirror_follows_upserts_through_its_query() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE s (id BIGINT PRIMARY KEY, v BIGINT) STORED AS LIVE LOCATION '@s/' OPTIONS (tier_size '2KB')");
    let _job = lake.follow(
        "s/",
        &[
            "--primary-key",
            "n",
            "--select",
            "SELECT id + 1 AS n, v FROM source WHERE v % 2 = 0",
        ],
    );
    for step in 0..30 {
        let count = if step % 5 == 0 { 100 } else { 7 };
        lake.rows(&format!(
            "INSERT INTO s SELECT (value * 7 + {step}) % 60, value + {step} FROM range({count})"
        ));
        if step % 4 == 0 {
            lake.rows(&format!("DELETE FROM s WHERE id % 9 = {step} % 9"));
        }
    }
    let expected = lake.rows("SELECT id + 1, v FROM s WHERE v % 2 = 0 ORDER BY 1");
    lake.until("SELECT n, v FROM '@t/' ORDER BY n", &expected);
}

#[test]
fn follower_that_has_caught_up_outlasts_an_erasure() {
    for kind in FOLLOWED {
        let mut lake = table(kind);
        let mirror = ["ingest", "t/", "m/", "--primary-key", "id"];
        lake.rows("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (5, 'e', 'x')");
        lake.run(&mirror);
        lake.rows("ALTER TABLE t ADD COLUMN w INT; VACUUM t RETAIN 0 HOURS; INSERT INTO t VALUES (6, 'f', 'x', 0)");
        lake.run(&mirror);
        assert_eq!(lake.rows(MIRROR), lake.rows(ALL), "{kind}");
        lake.rows("DELETE FROM t WHERE id = 2; VACUUM t RETAIN 0 HOURS");
        lake.fails(&mirror, &["retention", "--start"]);
        let anew = [&mirror[..], &["--start", "earliest"]].concat();
        lake.fails(&anew, &["has deleted", "TRUNCATE"]);
        lake.rows("TRUNCATE '@m/'");
        assert!(lake.run(&anew).contains("warning"), "{kind}");
        assert_eq!(lake.rows(MIRROR), lake.rows(ALL), "{kind}");
    }
}

#[test]
fn mirror_stops_at_a_rename_or_a_drop_until_it_has_had_the_same() {
    for kind in FOLLOWED {
        let (mut lake, mirror) = (table(kind), ["ingest", "t/", "m/", "--primary-key", "id"]);
        lake.run(&mirror);
        let steps = [
            "SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
            "RENAME COLUMN v TO w",
            "DROP COLUMN w",
        ];
        lake.rows(&format!(
            "INSERT INTO t VALUES (5, 'e', 'x'); ALTER TABLE t {}; ALTER TABLE t {}; INSERT INTO t VALUES (6, 'f', 'x');
             ALTER TABLE t {}; ALTER TABLE t ADD COLUMN w INT; INSERT INTO t VALUES (7, 'x', 1)",
            if lake.path("t/metadata").exists() { "SET TBLPROPERTIES ('owner' = 'us')" } else { steps[0] }, steps[1], steps[2]
        ));
        lake.rows(&format!("ALTER TABLE '@m/' {}", steps[0]));
        for step in &steps[1..] {
            lake.fails(&mirror, &[step]);
            lake.rows(&format!("ALTER TABLE '@m/' {step}"));
        }
        lake.run(&mirror);
        assert_eq!(
            lake.rows("FROM '@m/' ORDER BY id"),
            lake.rows("FROM t ORDER BY id"),
            "{kind}"
        );
    }
}

#[test]
fn first_copy_of_a_table_with_repeats_keeps_the_latest_row() {
    for kind in ["DELTA", "LIVE"] {
        let mut lake = table(kind);
        for v in (0..6).rev() {
            lake.rows(&format!(
                "INSERT INTO t VALUES (1, {v}, {v}); DELETE FROM t WHERE id = 0"
            ));
        }
        lake.run(&["ingest", "t/", "m/", "--primary-key", "id"]);
        assert_eq!(lake.rows("SELECT v FROM '@m/' WHERE id = 1"), "0", "{kind}");
    }
}

use std::thread;
use std::time::Instant;

use futures::TryStreamExt;
use lakehead::connector::{ReadContext, TableDefinition};
use lakehead::{ErrorKind, Session};
use lakehead_planner::Query;
use lakehead_testkit::Fault;
use tokio::runtime::Runtime;

use crate::lake::Lake;
use crate::process::{finish, spawn};

const IDS: &str = "SELECT id FROM '@t' ORDER BY id";

fn copy(rows: &str, mode: &str) -> String {
    format!(
        "COPY (SELECT * FROM (VALUES {rows}) v(id, k)) TO '@t' PARTITIONED BY (k) OPTIONS (mode {mode})"
    )
}

fn lake() -> Lake {
    let mut lake = Lake::new();
    lake.rows(&copy("(1, 'a'), (2, 'b')", "append"));
    lake.restart();
    lake
}

#[test]
fn fault_at_any_step_leaves_all_of_the_old_table_or_all_of_the_new() {
    for (mode, new) in [
        ("append", "1; 2; 3; 4"),
        ("replace_partitions", "1; 3; 4"),
        ("replace", "3; 4"),
    ] {
        let write = copy("(3, 'b'), (4, 'c')", mode);
        let mut unharmed = lake();
        unharmed.rows(&write);
        assert!(unharmed.store.steps() >= 7);
        for (step, fault) in
            (0..unharmed.store.steps()).flat_map(|step| Fault::ALL.map(|fault| (step, fault)))
        {
            let (mut lake, case) = (lake(), format!("{mode}, {fault:?} at step {step}"));
            lake.store.fail_at(step, fault);
            let outcome = lake.batches(&write).map_err(|error| error.to_string());
            lake.restart();
            let found = lake.rows(IDS);
            match outcome {
                Ok(_) => assert_eq!(found, new, "{case}"),
                Err(error) if error.contains("unknown") => {
                    assert!(found == new || found == "1; 2", "{case}: {found}")
                }
                Err(_) => assert_eq!(found, "1; 2", "{case}"),
            }
            if matches!(fault, Fault::Refuse | Fault::LoseReply) && found != new {
                assert_eq!(lake.files("t/_lakehead/staging"), [""; 0], "{case}");
            }
            // The next writer finishes what was left, so that tools which know no records agree.
            lake.rows(&copy("(9, 'z')", "append"));
            std::fs::remove_dir_all(lake.path("t/_lakehead")).unwrap();
            assert_eq!(lake.rows(IDS), format!("{found}; 9"), "{case}");
        }
    }
}

#[test]
fn first_write_that_dies_after_its_record_is_read_whole() {
    let mut lake = Lake::new();
    lake.store.fail_at(2, Fault::StopAfter);
    lake.refuses(&copy("(1, 'a'), (2, 'b')", "append"), &["unknown"]);
    lake.restart();
    assert_eq!(
        (lake.data_files("t"), lake.rows("FROM '@t' ORDER BY id")),
        (String::new(), "1|a; 2|b".into())
    );
}

#[test]
fn table_that_was_opened_ignores_later_appends_and_notices_overwrites() {
    let (mut lake, runtime, cx) = (lake(), Runtime::new().unwrap(), ReadContext::default());
    let table = runtime
        .block_on(lakehead::connectors().open(&TableDefinition::new(lake.root() + "t"), &cx))
        .unwrap();
    let splits = || {
        runtime.block_on(
            table
                .plan(&Query::new(vec![0]), &cx)
                .unwrap()
                .splits
                .try_collect::<Vec<_>>(),
        )
    };
    lake.rows(&copy("(3, 'a'), (4, 'c')", "append"));
    assert_eq!(splits().unwrap().len(), 2);
    lake.rows(&copy("(5, 'a')", "replace_partitions"));
    assert_eq!(*splits().unwrap_err().kind(), ErrorKind::Conflict);
}

fn run(root: &str, script: &str) -> Vec<arrow::array::RecordBatch> {
    let session = Session::new(lakehead::connectors());
    let run = async {
        session
            .sql(&script.replace('@', root))
            .await?
            .collect()
            .await
    };
    Runtime::new().unwrap().block_on(run).unwrap()
}

#[test]
fn racing_appends_all_land_and_old_records_are_trimmed() {
    let mut lake = lake();
    let root = lake.root();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                run(
                    &root,
                    &(copy("(10, 'a'), (10, 'c')", "append") + ";").repeat(25),
                )
            });
        }
    });
    assert_eq!(lake.rows("SELECT count(*), sum(id) FROM '@t'"), "152|1503");
    assert!(lake.files("t/_lakehead").len() <= 66);
}

/// A whole table has ten rows, all of one version, in five partitions that depend on it.
fn version(number: usize) -> String {
    format!(
        "COPY (SELECT {number} AS id, value % 5 + {number} % 3 AS k FROM range(10)) TO '@t' PARTITIONED BY (k) OPTIONS (mode replace)"
    )
}

const IS_WHOLE: &str = "SELECT count(*), count(DISTINCT id), count(DISTINCT k) FROM '@t'";

#[test]
fn reader_beside_two_racing_overwrites_sees_one_version_whole() {
    let mut lake = Lake::new();
    lake.rows(&version(0));
    let root = lake.root();
    thread::scope(|scope| {
        let writers = [100, 200].map(|first| {
            let (root, script) = (
                &root,
                (first..first + 25)
                    .map(version)
                    .collect::<Vec<_>>()
                    .join(";"),
            );
            scope.spawn(move || run(root, &script))
        });
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(lake.rows(IS_WHOLE), "10|1|5");
        }
    });
    assert_eq!(
        (lake.rows(IS_WHOLE), lake.data_files("t").split(' ').count()),
        ("10|1|5".into(), 5)
    );
}

#[test]
fn writer_that_is_killed_leaves_one_version_whole() {
    let (mut lake, mut rng) = (Lake::new(), fastrand::Rng::with_seed(5));
    let script = |count| {
        (0..count)
            .map(version)
            .collect::<Vec<_>>()
            .join(";")
            .replace('@', "")
    };
    let started = Instant::now();
    assert_eq!(finish(spawn(&lake, &["sql", &script(3)])).0, 0);
    let three_writes = started.elapsed();
    for _ in 0..25 {
        let mut writer = spawn(&lake, &["sql", &script(100)]);
        thread::sleep(three_writes.mul_f64(rng.f64()));
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert_eq!(lake.rows(IS_WHOLE), "10|1|5");
    }
}

#[test]
fn files_of_a_dead_task_are_cleared_and_those_of_a_recent_one_are_not() {
    let mut lake = lake();
    let recent = format!("{}-b/0", std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    lake.write("t/_lakehead/staging/1000-a/0", "x");
    lake.write(&format!("t/_lakehead/staging/{recent}"), "x");
    lake.rows(&copy("(3, 'c')", "append"));
    assert_eq!(lake.files("t/_lakehead/staging"), [recent]);
}

const SECOND_RECORD: &str = "t/_lakehead/commits/00000000000000000002.json";

#[test]
fn record_of_version_1_is_read_and_finished() {
    let mut lake = Lake::with(&[
        ("t/k=a/old.csv", "id\n1\n"),
        ("t/_lakehead/staging/1-a/0", "id\n2\n"),
    ]);
    lake.write(
        SECOND_RECORD,
        r#"{"version":1,"id":"x","removed":["k=a/old.csv"],"streams":{"s":"7"},
            "added":[{"staged":"_lakehead/staging/1-a/0","path":"k=b/lakehead-0000000002-a.csv","size":5}]}"#,
    );
    assert_eq!(lake.rows("FROM '@t'"), "2|b");
    lake.rows(&copy("(3, 'c')", "append"));
    assert_eq!(lake.data_files("t"), "k=b/*.csv k=c/*.csv");
    let latest =
        std::fs::read_to_string(lake.path(&SECOND_RECORD.replace("2.json", "3.json"))).unwrap();
    assert_eq!(latest, r#"{"version":1,"streams":{"s":"7"}}"#);
}

#[test]
fn record_that_is_newer_damaged_or_leads_outside_is_refused() {
    for (record, naming) in [
        (r#"{"version":2,"added":7}"#, "version 2"),
        (r#"{"version":1,"add"#, "damaged"),
        (
            r#"{"version":1,"id":"x","removed":["../mine.csv"]}"#,
            "outside",
        ),
    ] {
        let mut lake = lake();
        lake.write(SECOND_RECORD, record);
        lake.refuses(IDS, &[SECOND_RECORD, naming]);
        lake.refuses(&copy("(3, 'c')", "append"), &[naming]);
    }
}

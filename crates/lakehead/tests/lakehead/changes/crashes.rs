//! Real processes that upsert, merge, tier, compact and read at once, and are killed again and again.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread;

use crate::lake::Lake;
use crate::process::{finish, killed, spawn};

const KILLS: usize = 20;
/// The rows of a round all have its number, and lie in its partition.
const READ: &str = "SELECT round, k, count(*), count(DISTINCT id) FROM t GROUP BY round, k";

/// How many rows the table has after a round. Those with many go past the log.
fn size(round: i64) -> i64 {
    [4, 4, 60, 4][round as usize % 4]
}

/// A statement that leaves just the rows of this round, if the last has taken effect.
fn statement(round: i64) -> String {
    let rows = format!(
        "SELECT value AS id, {round} AS round, {round} % 3 AS k FROM range({})",
        size(round)
    );
    match round % 4 {
        3 => format!(
            "MERGE INTO t USING ({rows}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED BY SOURCE THEN DELETE;"
        ),
        _ => format!("INSERT INTO t {rows};"),
    }
}

fn read(lake: &Lake) -> i64 {
    let (code, output, errors) = finish(spawn(lake, &["sql", "--format", "csv", READ]));
    assert_eq!(code, 0, "{errors}");
    let rows = Vec::from_iter(output.lines().skip(1));
    let round = rows[0].split(',').next().unwrap().parse().unwrap();
    assert_eq!(
        rows,
        [format!("{round},{},{1},{1}", round % 3, size(round))]
    );
    round
}

#[test]
fn every_read_is_one_whole_round_under_kill_9() {
    let mut lake = Lake::new();
    lake.restart();
    lake.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, round BIGINT, k BIGINT) STORED AS LIVE PARTITIONED BY (k) LOCATION '@t/' OPTIONS (tier_size '2KB')");
    lake.rows(&statement(0));
    let (acknowledged, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    let write = || {
        for _ in 0..KILLS {
            let first = read(&lake) + 1;
            let said = killed(
                &lake,
                &[
                    "sql",
                    &String::from_iter((first..first + 40).map(statement)),
                ],
            );
            acknowledged.store(
                first - 1 + said.matches(".\n").count() as i64,
                Ordering::SeqCst,
            );
        }
    };
    let watch = || {
        let mut seen = 0;
        while !is_over.load(Ordering::SeqCst) {
            let due = seen.max(acknowledged.load(Ordering::SeqCst));
            seen = read(&lake);
            assert!(seen >= due);
        }
    };
    let alter = "ALTER TABLE t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true', 'retention' = '1h')";
    let chores: [&[&str]; 3] = [&["tier", "t"], &["compact", "t"], &["sql", alter]];
    thread::scope(|scope| {
        scope.spawn(|| {
            for chore in chores
                .iter()
                .cycle()
                .take_while(|_| !is_over.load(Ordering::SeqCst))
            {
                killed(&lake, chore);
            }
        });
        let (_reader, outcome) = (scope.spawn(watch), scope.spawn(write).join());
        is_over.store(true, Ordering::SeqCst);
        assert!(outcome.is_ok());
    });
    let last = read(&lake);
    assert!(last > 0 && last >= acknowledged.into_inner());
    lake.run(&["vacuum", "t", "--retain", "0s"]);
    lake.run(&["check", "t"]);
    assert_eq!(
        lake.as_others_read("id, round"),
        lake.rows("SELECT id, round FROM t ORDER BY id")
    );
}

//! Real processes that append, tier, compact and read at once, and are killed again and again.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::table;
use crate::lake::Lake;
use crate::process::{finish, killed, spawn};

const KILLS: i64 = 25;
/// Each insert writes one id to all of these partitions, so that a part of one would show.
const READ: &str = "SELECT id, count(*) AS n FROM t GROUP BY id";

fn read(lake: &Lake) -> BTreeSet<i64> {
    let (code, output, errors) = finish(spawn(lake, &["sql", "--format", "csv", READ]));
    assert_eq!(code, 0, "{errors}");
    let id = |line: &str| {
        let (id, rows) = line.split_once(',').unwrap();
        assert_eq!(
            rows,
            if id.ends_with('7') { "60" } else { "3" },
            "the rows of {id}"
        );
        id.parse().unwrap()
    };
    output.lines().skip(1).map(id).collect()
}

#[test]
fn no_acknowledged_row_is_lost_or_repeated_under_kill_9() {
    let lake = table("'tier_size' '2KB', 'retention' '3s'");
    let (acknowledged, is_over) = (Mutex::new(BTreeSet::new()), AtomicBool::new(false));
    let append = |appender: i64| {
        for first in (0..KILLS).map(|round| appender * 100_000 + round * 100 + 5) {
            // Every tenth is a bulk load.
            let insert = |id| {
                format!(
                    "INSERT INTO t SELECT {id}, value % 3 FROM range({});",
                    if id % 10 == 7 { 60 } else { 3 }
                )
            };
            let errors = killed(
                &lake,
                &["sql", &(first..first + 50).map(insert).collect::<String>()],
            );
            acknowledged
                .lock()
                .unwrap()
                .extend(first..first + errors.matches("Wrote").count() as i64);
        }
    };
    let watch = || {
        let mut seen = BTreeSet::new();
        while !is_over.load(Ordering::SeqCst) {
            let due = &seen | &*acknowledged.lock().unwrap();
            seen = read(&lake);
            assert_eq!(due.difference(&seen).next(), None);
        }
    };
    thread::scope(|scope| {
        let (lake, is_over) = (&lake, &is_over);
        for command in ["tier", "compact"] {
            scope.spawn(move || {
                while !is_over.load(Ordering::SeqCst) {
                    killed(lake, &[command, "t"]);
                }
            });
        }
        let _readers = [scope.spawn(watch), scope.spawn(watch)];
        let appenders = [1, 2]
            .map(|writer| scope.spawn(move || append(writer)))
            .map(|thread| thread.join());
        is_over.store(true, Ordering::SeqCst);
        assert!(appenders.iter().all(Result::is_ok));
    });
    let (acknowledged, all) = (acknowledged.into_inner().unwrap(), read(&lake));
    assert!(!acknowledged.is_empty() && acknowledged.is_subset(&all));
    assert!(all.len() <= acknowledged.len() + 2 * KILLS as usize);
    lake.run(&["tier", "t"]);
    lake.run(&["check", "t"]);
    assert_eq!(
        lake.python("import polars; print(polars.read_delta('t')['id'].n_unique())"),
        all.len().to_string()
    );
}

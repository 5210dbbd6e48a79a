//! A query stays within its limit of memory, on disk where it can.

use crate::lake::Lake;

const ROWS: &str =
    "(SELECT value * 7919 % 400000 AS n, repeat('x', 40) || value AS text FROM range(400000))";

fn limited() -> Lake {
    let mut lake = Lake::new();
    let cores = std::thread::available_parallelism().unwrap().get();
    lake.rows(&format!(
        "COPY {ROWS} TO '@t'; SET lakehead.memory_limit = '{}MB'",
        8 * cores.min(2) + cores
    ));
    lake
}

fn spills(lake: &mut Lake, query: &str) -> bool {
    let plan = lake.rows(&format!("EXPLAIN ANALYZE {query}"));
    plan.split("spill_count=")
        .skip(1)
        .any(|count| !count.starts_with('0'))
}

#[test]
fn sort_and_aggregate_past_the_limit_spill() {
    let mut lake = limited();
    let sort = "SELECT n, text FROM '@t' ORDER BY n";
    let sorted = lake.rows(sort);
    assert!(
        sorted
            .split("; ")
            .zip(0..)
            .all(|(row, n)| row.starts_with(&format!("{n}|x")))
    );
    assert_eq!(sorted.split("; ").count(), 400_000);
    let groups = "SELECT count(*), sum(n) FROM (SELECT text, max(n) AS n FROM '@t' GROUP BY 1)";
    assert_eq!(lake.rows(groups), "400000|79999800000");
    assert!(spills(&mut lake, sort) && spills(&mut lake, groups));
}

#[test]
fn what_cannot_spill_names_the_flag() {
    let mut lake = limited();
    let lists = "SELECT cardinality(string_to_array(string_agg(text, ','), ',')) FROM '@t'";
    lake.refuses(lists, &["a step", "--memory-limit"]);
    let lists = lists.replace('@', "");
    lake.fails(
        &["sql", "--memory-limit", "4MB", &lists],
        &["--memory-limit"],
    );
    lake.fails(
        &["sql", "--memory-limit", "lots", &lists],
        &["'lots'", "8GB"],
    );
    assert!(
        lake.run(&["sql", "--memory-limit", "1GB", &lists])
            .contains("400000")
    );
}

use std::collections::BTreeSet;

use fastrand::Rng;
use lakehead::connector::Counter;

use crate::lake::Lake;

const DECLARE: &str = "CREATE EXTERNAL TABLE t (id INT, m INT, o VARCHAR) STORED AS CSV PARTITIONED BY (m, o) LOCATION '@t'";

fn months() -> Lake {
    let lake = Lake::new();
    for (m, o) in (1..=12).flat_map(|m| ["a", "b"].map(|o| (m, o))) {
        lake.write(&format!("t/m={m}/o={o}/f.csv"), format!("id\n{m}\n"));
    }
    lake
}

#[test]
fn pruned_partition_is_never_listed_or_opened() {
    let mut lake = months();
    assert_eq!(
        lake.rows(&format!(
            "{DECLARE}; SELECT id FROM t WHERE m % 7 = 0 AND upper(o) = 'B'"
        )),
        "7"
    );
    assert_eq!(lake.listed(), "@t/ @t/m=7/ @t/m=7/o=b/");
    assert_eq!(lake.opened(), "@t/m=7/o=b/f.csv");
    assert_eq!(
        (
            lake.count(Counter::PartitionsRead),
            lake.count(Counter::PartitionsPruned)
        ),
        (1, 12)
    );
}

#[test]
fn table_named_by_path_adds_one_descent_and_one_file() {
    let mut lake = months();
    assert_eq!(
        lake.rows("SELECT id FROM '@t' WHERE m = 7 AND o = 'a'"),
        "7"
    );
    assert_eq!(lake.listed(), "@t/ @t/m=7/ @t/m=7/o=a/ @t/m=9/ @t/m=9/o=b/");
    assert_eq!(lake.opened(), "@t/m=7/o=a/f.csv @t/m=9/o=b/f.csv");
}

#[test]
fn failure_in_a_pruned_partition_goes_unnoticed() {
    let mut lake = months();
    lake.store.fail_on("m=9");
    assert_eq!(lake.rows("SELECT sum(id) FROM '@t' WHERE m < 3"), "6");
    lake.refuses("SELECT sum(id) FROM '@t'", &["@t/m=9/"]);
}

#[test]
fn limit_cuts_the_listing_short() {
    let mut lake = months();
    assert_eq!(
        lake.rows(&format!("{DECLARE}; SELECT id FROM t LIMIT 1")),
        "1"
    );
    assert_eq!(lake.opened(), "@t/m=1/o=a/f.csv");
    assert!(lake.count(Counter::FoldersListed) <= 4);
}

#[test]
fn explain_shows_what_was_pushed_down_and_no_filter_for_keys() {
    let mut lake = Lake::new();
    lake.parquet("t/k=1/f.parquet", "SELECT 5 AS id, 6 AS other");
    let plan = lake.rows("EXPLAIN SELECT id FROM '@t' WHERE abs(k) = 1");
    assert!(
        plan.contains("columns=[id], partitions=[abs(k) = 1]") && !plan.contains("FilterExec"),
        "{plan}"
    );
    let plan = lake.rows("EXPLAIN ANALYZE SELECT id FROM '@t' WHERE id > 2");
    for part in [
        "inexact=[id > 2]",
        "FilterExec",
        "partitions_read=1",
        "files_read=1",
        "bytes_read=",
        "columnar_splits=1",
    ] {
        assert!(plan.contains(part), "{part} is not in {plan}");
    }
}

#[test]
fn volatile_condition_is_decided_row_by_row() {
    let mut lake = Lake::with(&[("t/k=1/f.csv", &format!("id\n{}", "1\n".repeat(2000)))]);
    assert_eq!(
        lake.rows("SELECT count(*) BETWEEN 500 AND 1500 FROM '@t' WHERE random() * k < 0.5"),
        "true"
    );
}

#[test]
fn recursive_query_scans_again_in_each_round() {
    let mut lake = months();
    let query = "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT t.id + 1 FROM r JOIN '@t' ON t.id = r.n AND o = 'a')";
    assert_eq!(lake.rows(&format!("{query} SELECT max(n) FROM r")), "13");
}

struct Key {
    name: &'static str,
    sql_type: &'static str,
    folders: &'static [&'static str],
    literals: &'static [&'static str],
    functions: &'static [&'static str],
}

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const KEYS: [Key; 4] = [
    Key {
        name: "n",
        sql_type: "INT",
        folders: &["-1", "0", "2", "10", NULL, "NULL"],
        literals: &["-1", "0", "2", "5", "10", "NULL"],
        functions: &[
            "abs(n)",
            "coalesce(n, 2)",
            "n % 3",
            "n + id - id",
            "CASE WHEN n > 0 THEN 10 / n END",
        ],
    },
    Key {
        name: "s",
        sql_type: "VARCHAR",
        folders: &["a", "A", "a%2Fb", "NULL", "", NULL],
        literals: &["'a'", "'a/b'", "''", "'NULL'", "'z'", "NULL"],
        functions: &[
            "lower(s)",
            "coalesce(s, 'a')",
            "substr(s, 1, 1)",
            "concat(s, '')",
        ],
    },
    Key {
        name: "d",
        sql_type: "DATE",
        folders: &["2024-02-29", "2024-03-01", "1969-12-31", NULL],
        literals: &[
            "DATE '2024-02-29'",
            "DATE '2024-03-01'",
            "DATE '2000-01-01'",
            "NULL",
        ],
        functions: &["d + INTERVAL '1 day'", "coalesce(d, DATE '2000-01-01')"],
    },
    Key {
        name: "b",
        sql_type: "BOOLEAN",
        folders: &["true", "false", NULL],
        literals: &["true", "false", "NULL"],
        functions: &["(NOT b)", "(b IS NULL)"],
    },
];

fn condition(rng: &mut Rng, keys: &[&Key], depth: usize) -> String {
    let key = rng.choice(keys).unwrap();
    let term = if rng.bool() {
        key.name
    } else {
        rng.choice(key.functions).unwrap()
    };
    let [a, b] = [(); 2].map(|()| rng.choice(key.literals).unwrap());
    let not = rng.choice(["", "NOT"]).unwrap();
    match rng.u8(..12) {
        0..5 if depth > 0 => {
            let (left, right) = (
                condition(rng, keys, depth - 1),
                condition(rng, keys, depth - 1),
            );
            format!(
                "{not} ({left} {} {right})",
                rng.choice(["AND", "OR"]).unwrap()
            )
        }
        5 => format!("{term} IS {not} NULL"),
        6 => format!("{term} {not} IN ({a}, {b})"),
        7 => format!("({term} {not} BETWEEN {a} AND {b})"),
        8 => format!("({term} IS {not} DISTINCT FROM {a})"),
        9 => format!("id % 3 = {}", rng.u8(..3)),
        _ => format!("{term} {} {a}", rng.choice(["=", "<>", "<", ">="]).unwrap()),
    }
}

/// Two rows to a file. Some files lie above the last level, and some in plain folders.
fn lay_out(lake: &Lake, rng: &mut Rng, folder: &str, keys: &[&Key], next_id: &mut usize) {
    if keys.is_empty() || rng.u8(..6) == 0 {
        let plain = rng.choice(["", "", "plain/"]).unwrap();
        lake.write(
            &format!("{folder}{plain}{next_id}.csv"),
            format!("id\n{next_id}\n{}\n", *next_id + 1),
        );
        *next_id += 2;
    }
    if let [key, deeper @ ..] = keys {
        for value in rng.choose_multiple(key.folders.iter(), 3) {
            lay_out(
                lake,
                rng,
                &format!("{folder}{}={value}/", key.name),
                deeper,
                next_id,
            );
        }
    }
}

/// The same condition in the select list is never pushed down, so it shows the unpruned answer.
#[test]
fn pruning_never_changes_an_answer_and_reads_no_more_than_it_must() {
    let mut pruned = 0;
    for seed in 0..16 {
        let (mut lake, mut rng) = (Lake::new(), Rng::with_seed(seed));
        let mut keys: Vec<_> = KEYS.iter().collect();
        rng.shuffle(&mut keys);
        keys.truncate(rng.usize(1..=3));
        lay_out(&lake, &mut rng, "t/", &keys, &mut 0);
        let declared: Vec<_> = keys
            .iter()
            .map(|key| format!("{} {}", key.name, key.sql_type))
            .collect();
        lake.rows(&format!(
            "CREATE EXTERNAL TABLE t (id INT) STORED AS CSV PARTITIONED BY ({}) LOCATION '@t'",
            declared.join(", ")
        ));
        for _ in 0..15 {
            let condition = condition(&mut rng, &keys, 3);
            let marked = lake.rows(&format!("SELECT id, {condition} FROM t ORDER BY id"));
            let expected: Vec<_> = marked
                .split("; ")
                .filter_map(|row| row.strip_suffix("|true"))
                .collect();
            lake.opened();
            let found = lake.rows(&format!("SELECT id FROM t WHERE {condition} ORDER BY id"));
            assert_eq!(found, expected.join("; "), "seed {seed}: {condition}");
            pruned += lake.count(Counter::PartitionsPruned);
            if !condition.contains("id") {
                let needed: BTreeSet<_> = expected
                    .iter()
                    .map(|id| id.parse::<usize>().unwrap() / 2)
                    .collect();
                assert_eq!(
                    lake.store.take_opened().len(),
                    needed.len(),
                    "seed {seed}: {condition}"
                );
            }
        }
    }
    assert!(pruned > 500, "only {pruned} partitions were pruned");
}

//! Joins are ordered by cost, and give the same rows in any order and in any amount of memory.

use fastrand::Rng;

use crate::lake::Lake;

/// 60,000 sales of 600 items in 30 shops of 3 towns, declared in full.
fn star(format: &str) -> Lake {
    let mut lake = Lake::new();
    let tables = [
        (
            "sales",
            "item BIGINT, shop BIGINT",
            "value % 600 AS item, value % 30 AS shop FROM range(60000)",
        ),
        (
            "items",
            "id BIGINT, size BIGINT",
            "value AS id, value % 100 AS size FROM range(600)",
        ),
        (
            "shops",
            "id BIGINT, town BIGINT",
            "value AS id, value % 3 AS town FROM range(30)",
        ),
        ("towns", "id BIGINT", "value AS id FROM range(3)"),
    ];
    for (name, columns, rows) in tables {
        lake.rows(&format!(
            "COPY (SELECT {rows}) TO '@{name}/' STORED AS {format};
             CREATE EXTERNAL TABLE {name} ({columns}) STORED AS {format} LOCATION '@{name}/'"
        ));
    }
    lake
}

/// The scanned tables as the plan has them, in which a build side comes before its probe side.
fn scans(lake: &mut Lake, query: &str) -> String {
    let plan = lake.rows(&format!("EXPLAIN {query}"));
    let names = plan.split("LakeheadScan: table=").skip(1);
    Vec::from_iter(names.filter_map(|rest| rest.split(',').next())).join(" ")
}

#[test]
fn written_order_does_not_change_the_plan() {
    let mut dice = Rng::with_seed(1);
    for format in ["PARQUET", "DELTA"] {
        let (mut lake, mut tables) = (star(format), ["sales", "items", "shops", "towns"]);
        for _ in 0..8 {
            dice.shuffle(&mut tables);
            let query = format!(
                "SELECT count(*) FROM {} WHERE item = items.id AND shop = shops.id AND town = towns.id AND size = 7",
                tables.join(", ")
            );
            assert_eq!(lake.rows(&query), "600");
            assert_eq!(
                scans(&mut lake, &query),
                "towns shops items sales",
                "{query}"
            );
        }
    }
}

#[test]
fn subquery_that_narrows_a_small_table_comes_before_the_large_one() {
    let mut lake = star("PARQUET");
    let query =
        "SELECT count(*) FROM sales JOIN items ON item = id WHERE size IN (SELECT id FROM towns)";
    assert_eq!(lake.rows(query), "1800");
    assert_eq!(scans(&mut lake, query), "towns items sales");
}

#[test]
fn estimate_of_a_declared_table_touches_no_pruned_partition() {
    let mut lake = star("PARQUET");
    lake.rows(
        "COPY (SELECT value % 600 AS item, value % 4 AS day FROM range(40)) TO '@returns/' PARTITIONED BY (day);
         CREATE EXTERNAL TABLE returns (item BIGINT, day INT) STORED AS PARQUET PARTITIONED BY (day) LOCATION '@returns/'",
    );
    let query = "SELECT count(*) FROM sales JOIN returns USING (item) WHERE day = 2";
    let _ = (lake.listed(), lake.opened());
    assert_eq!(lake.rows(query), "1000");
    let touched = lake.listed() + &lake.opened();
    assert_eq!(
        touched.matches("day=").count(),
        touched.matches("day=2").count(),
        "{touched}"
    );
    assert_eq!(scans(&mut lake, query), "returns sales");
}

/// The model runs the joins as they are written, and compares every pair of rows.
#[test]
fn any_order_gives_the_written_orders_rows() {
    let (mut lake, mut dice) = (Lake::new(), Rng::with_seed(2));
    for (name, rows) in [("t0", 40), ("t1", 3), ("t2", 17), ("t3", 9), ("t4", 25)] {
        lake.rows(&format!(
            "COPY (SELECT nullif(value % 7, 3) AS a, nullif(value * {rows} % 5, 2) AS b FROM range({rows})) TO '@{name}/';
             CREATE EXTERNAL TABLE {name} LOCATION '@{name}/'"
        ));
    }
    for _ in 0..150 {
        let (mut from, mut shown, mut filters) =
            ("t0".to_owned(), vec![0], vec!["true".to_owned()]);
        for table in 1..5 {
            let kind = *dice
                .choice(&["", "", "", "LEFT", "LEFT", "RIGHT", "FULL", "IN", "NOT"])
                .unwrap();
            let mut column =
                |table: usize| format!("t{table}.{}", dice.choice(["a", "b"]).unwrap());
            let [x, y, z, w] = [table, shown[0], shown[shown.len() - 1], table].map(&mut column);
            let on = match dice.usize(..7) {
                0 => format!("{x} = {y} AND {w} = {z}"),
                1 => format!("{x} = {y} + {z}"),
                2 => format!("{x} = {z} AND {w} <> {y}"),
                3 => format!("{x} IS NOT DISTINCT FROM {z}"),
                4 => format!("{x} < {z}"),
                _ => format!("{x} = {z}"),
            };
            match kind {
                "IN" => filters.push(format!("EXISTS (SELECT 1 FROM t{table} WHERE {on})")),
                "NOT" => filters.push(format!("NOT EXISTS (SELECT 1 FROM t{table} WHERE {on})")),
                _ => {
                    from += &format!(" {kind} JOIN t{table} ON {on}");
                    filters.extend(
                        (dice.usize(..5) == 0)
                            .then(|| format!("coalesce({w}, 1) >= coalesce({y}, 0)")),
                    );
                    shown.insert(dice.usize(..=shown.len()), table);
                }
            }
        }
        let totals = Vec::from_iter(
            shown
                .iter()
                .map(|table| format!("sum(t{table}.a), count(t{table}.b)")),
        );
        let query = format!(
            "SELECT count(*), {} FROM {from} WHERE {}",
            totals.join(", "),
            filters.join(" AND ")
        );
        let [chosen, written] = ["on", "off"].map(|optimizer| {
            lake.rows(&format!("SET lakehead.optimizer = '{optimizer}'; {query}"))
        });
        assert_eq!(chosen, written, "{query}");
    }
}

#[test]
fn join_past_the_memory_limit_spills_and_gives_the_same_rows() {
    let mut lake = Lake::new();
    for (name, rows, step) in [("a", 9000, 3), ("b", 12000, 2)] {
        lake.rows(&format!(
            "COPY (SELECT nullif(value / 2 * {step}, 6) AS id, value % 2 AS odd, 'a rather long text ' || value * {step} AS text,
                          CASE WHEN value < 5 THEN value WHEN {step} = 3 THEN 1 ELSE -1 END AS skewed FROM range({rows}))
             TO '@{name}/'; CREATE EXTERNAL TABLE {name} LOCATION '@{name}/'"
        ));
    }
    let conditions = [
        "a.id = b.id",
        "a.text = b.text",
        "a.id = b.id AND a.odd < b.odd",
        "a.id IS NOT DISTINCT FROM b.id",
        "a.skewed = b.skewed",
    ];
    let mut queries = Vec::new();
    for on in conditions {
        for kind in ["", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!("SELECT count(*), sum(a.id), sum(b.id), max(a.text), min(b.text) FROM a {kind} JOIN b ON {on}"));
        }
        for (outer, inner, not) in [
            ("a", "b", ""),
            ("a", "b", "NOT"),
            ("b", "a", ""),
            ("b", "a", "NOT"),
        ] {
            queries.push(format!("SELECT count(*), sum(id), max(text) FROM {outer} WHERE {not} EXISTS (SELECT 1 FROM {inner} WHERE {on})"));
        }
    }
    let answers: Vec<_> = queries.iter().map(|query| lake.rows(query)).collect();
    lake.rows("SET lakehead.memory_limit = '128KB'");
    for (query, answer) in queries.iter().zip(answers) {
        assert_eq!(lake.rows(query), answer, "{query}");
    }
    let plan = lake.rows(&format!("EXPLAIN ANALYZE {}", queries[0]));
    assert!(plan.contains("spill_count=1"), "{plan}");
}

#[test]
fn join_without_keys_loses_no_row_when_memory_runs_out() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT value AS n, repeat('x', 900) || value AS text FROM range(400)) TO '@t/'; SET lakehead.memory_limit = '128KB'");
    let query = "SELECT count(*), sum(length(a.text)) > 0 FROM '@t/' a JOIN '@t/' b ON a.n < b.n AND a.text <> b.text";
    assert_eq!(lake.rows(query), "79800|true");
}

#[test]
fn groups_that_with_repeats_are_read_once() {
    let mut lake = star("PARQUET");
    let query = "WITH sold AS (SELECT shop, count(*) AS n FROM sales GROUP BY 1) SELECT count(*) FROM sold WHERE n = (SELECT max(n) FROM sold)";
    assert_eq!(lake.rows(query), "30");
    assert_eq!(lake.count(lakehead::connector::Counter::RowsRead), 60_000);
}

#[test]
fn groups_over_different_series_are_not_taken_for_one() {
    let mut lake = Lake::new();
    let counts =
        "SELECT count(*) FROM range(10) UNION ALL SELECT count(*) FROM range(20) ORDER BY 1";
    assert_eq!(lake.rows(counts), "10; 20");
    let difference = "SELECT (SELECT count(*) FROM range(30)) - (SELECT count(*) FROM range(20))";
    assert_eq!(lake.rows(difference), "10");
}

#[test]
fn condition_that_can_fail_sees_only_pairs_that_the_query_makes() {
    let mut lake = star("PARQUET");
    let query = "SELECT count(*) FROM sales JOIN shops a ON shop = a.id JOIN shops b ON (shop + 1) % 30 = b.id
        WHERE 100 / (b.id - a.id) > 1";
    assert_eq!(lake.rows(query), "58000");
}

#[test]
fn texts_within_structs_come_through_a_spill() {
    let mut lake = Lake::new();
    lake.rows(
        "COPY (SELECT value AS id, repeat('x', 500) || value AS text FROM range(20000)) TO '@t/'",
    );
    let query = "SET lakehead.memory_limit = '4MB';
        SELECT count(*) FROM (SELECT id, [{'t': text}] AS l FROM '@t/') a FULL JOIN (SELECT id, [{'t': text}] AS l FROM '@t/') b
        ON a.id = b.id WHERE a.l IS NOT DISTINCT FROM b.l";
    assert_eq!(lake.rows(query), "20000");
}

#[test]
fn filter_that_rules_out_one_reader_of_shared_groups_leaves_the_other_its_rows() {
    let mut lake = star("PARQUET");
    for wanted in [1, 2] {
        let query = format!("WITH sold AS (SELECT shop, count(*) AS n FROM sales GROUP BY 1)
            SELECT count(*), sum(n) FROM (SELECT 1 AS w, shop, n FROM sold UNION ALL SELECT 2, shop, n FROM sold) WHERE w IN (SELECT {wanted})");
        for _ in 0..5 {
            assert_eq!(lake.rows(&query), "30|60000");
        }
    }
}

#[test]
fn key_that_can_fail_sees_only_rows_that_its_subquery_gives() {
    let mut lake = star("PARQUET");
    lake.rows("COPY (SELECT 2 AS k, 7 AS v) TO '@one/'");
    let counts = [
        (
            "(SELECT 14 / shops.id AS n FROM shops JOIN sales ON shops.id = shop WHERE item = 2) JOIN '@one/' ON n = v",
            "100",
        ),
        (
            "(SELECT shops.id, 14 / item AS n FROM shops LEFT JOIN sales ON shops.id = shop WHERE item IS DISTINCT FROM 0) JOIN '@one/' ON id = k AND n = v",
            "100",
        ),
        (
            "(SELECT shops.id, item FROM shops LEFT JOIN sales ON shops.id = shop WHERE item IS DISTINCT FROM 2) JOIN '@one/' ON id = k AND 210 / (item - 2) = v",
            "100",
        ),
    ];
    for (from, count) in counts {
        assert_eq!(
            lake.rows(&format!("SELECT count(*) FROM {from}")),
            count,
            "{from}"
        );
    }
}

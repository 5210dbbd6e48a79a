//! What a query learns while it runs spares partitions and rows, and changes no answer.

use fastrand::Rng;
use lakehead::connector::Counter;
use parquet::file::properties::WriterProperties;

use crate::lake::Lake;

/// Twelve months of two rows each, and a thirteenth whose file has none.
fn months() -> Lake {
    let mut lake = Lake::with(&[
        ("wanted.csv", "m,name\n3,march\n11,november\n"),
        ("t/m=13/o=a/f.csv", "id\n"),
    ]);
    for (m, o) in (1..=12).flat_map(|m| ["a", "b"].map(|o| (m, o))) {
        lake.write(&format!("t/m={m}/o={o}/f.csv"), format!("id\n{m}\n"));
    }
    lake.rows("CREATE EXTERNAL TABLE t (id INT, m INT, o VARCHAR) STORED AS CSV PARTITIONED BY (m, o) LOCATION '@t'");
    lake
}

/// The months under which anything was listed.
fn touched(lake: &Lake) -> Vec<u32> {
    let month = |path: &str| path.strip_prefix("@t/m=")?.split('/').next()?.parse().ok();
    let mut months: Vec<_> = lake.listed().split(' ').filter_map(month).collect();
    months.sort_unstable();
    months.dedup();
    months
}

#[test]
fn keys_from_a_join_or_a_subquery_prune_before_the_listing() {
    let mut lake = months();
    for query in [
        "SELECT sum(id) FROM '@wanted.csv' JOIN t USING (m)",
        "SELECT sum(id) FROM t JOIN '@wanted.csv' USING (m)",
        "SELECT sum(id) FROM t WHERE m IN (SELECT m FROM '@wanted.csv')",
        "SELECT sum(id) FROM t WHERE EXISTS (SELECT 1 FROM '@wanted.csv' w WHERE w.m = t.m)",
    ] {
        assert_eq!(lake.rows(query), "28");
        assert_eq!(touched(&lake), [3, 11], "{query}");
    }
    assert!(
        lake.rows("EXPLAIN SELECT id FROM '@wanted.csv' JOIN t USING (m)")
            .contains("learns=[m]")
    );
}

#[test]
fn plain_condition_on_a_key_prunes_both_sides_beside_a_computed_one() {
    let mut lake = months();
    for join in ["JOIN", "LEFT JOIN"] {
        let query = format!(
            "EXPLAIN SELECT b.id FROM t a {join} t b ON a.m = b.m WHERE a.m > 10 AND 12 / a.m >= 1"
        );
        let plan = lake.rows(&query);
        assert_eq!(plan.matches("m > 10").count(), 2, "{plan}");
    }
}

#[test]
fn latest_partition_that_has_rows_is_found_without_the_rest() {
    let mut lake = months();
    assert_eq!(
        lake.rows("SELECT sum(id) FROM t WHERE m = (SELECT max(m) FROM t)"),
        "24"
    );
    assert!(touched(&lake).iter().all(|&count| count >= 9));
    assert!(lake.count(Counter::FilesRead) <= 6);
    assert_eq!(lake.rows("SELECT min(m), max(m) FROM t"), "1|12");
    assert!(!touched(&lake).contains(&6));
    assert_eq!(lake.rows("SELECT max(m) FROM t WHERE id < 5"), "4");
    assert_eq!(
        lake.rows("SELECT max(m), min(o) FROM t WHERE id > 99"),
        "∅|∅"
    );
}

#[test]
fn top_rows_by_a_key_open_few_files() {
    let mut lake = months();
    assert_eq!(
        lake.rows("SELECT id, o FROM t ORDER BY m DESC, o LIMIT 3"),
        "12|a; 12|b; 11|a"
    );
    assert!(lake.count(Counter::FilesRead) <= 8);
}

#[test]
fn rows_of_a_live_table_are_counted_without_opening_its_files() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT value AS id, value % 4 AS k FROM range(1000)) TO '@t' STORED AS LIVE PARTITIONED BY (k)");
    lake.run(&["tier", "t"]);
    lake.rows("INSERT INTO '@t' VALUES (1000, 3)");
    assert_eq!(
        lake.rows("SELECT k, count(*) FROM '@t' WHERE k > 1 GROUP BY 1 ORDER BY 1"),
        "2|250; 3|251"
    );
    assert_eq!(lake.count(Counter::FilesRead), 0);
}

#[test]
fn join_and_filter_spare_row_groups_and_the_other_columns_of_rows() {
    let mut lake = Lake::with(&[("few.csv", "id\n15000\n15007\n")]);
    let groups = WriterProperties::builder()
        .set_max_row_group_row_count(Some(10_000))
        .build();
    lake.parquet_with(
        "big.parquet",
        "SELECT value AS id, value % 100 AS c, 'r' || value AS name FROM range(50000) ORDER BY 1",
        groups,
    );
    assert_eq!(
        lake.rows("SELECT name FROM '@big.parquet' JOIN '@few.csv' USING (id) ORDER BY 1"),
        "r15000; r15007"
    );
    assert_eq!(lake.count(Counter::RowGroupsSkipped), 4);
    assert_eq!(
        lake.rows("SELECT count(name), max(name) FROM '@big.parquet' WHERE c * 2 = 14"),
        "500|r9907"
    );
    assert_eq!(lake.count(Counter::RowsSieved), 49_500);
}

/// The model is the same query on tables that are computed, which no hint can reach.
#[test]
fn hints_change_no_answer() {
    const TABLES: [(&str, &str); 3] = [
        (
            "a",
            "SELECT value AS id, nullif(value % 7, 6) AS k, nullif(value * 31 % 101, 5) AS v FROM range(40000)",
        ),
        (
            "b",
            "SELECT value * 997 % 45000 AS id, nullif(value % 5, 0) AS k, nullif(value % 13, 1) AS v FROM range(40)",
        ),
        (
            "c",
            "SELECT value + 2 AS id, value * 2 AS k, nullif(value, 3) AS v FROM range(4)",
        ),
    ];
    let mut lake = Lake::new();
    for ((name, query), format) in TABLES.into_iter().zip(["PARQUET", "LIVE", "ORC"]) {
        lake.rows(&format!("COPY ({query}) TO '@{name}' STORED AS {format} PARTITIONED BY (k); CREATE EXTERNAL TABLE {name} LOCATION '@{name}'"));
    }
    let computed = TABLES
        .map(|(name, query)| format!("{name} AS ({query})"))
        .join(", ");
    let mut dice = Rng::with_seed(7);
    for _ in 0..120 {
        let query = random_query(&mut dice);
        assert_eq!(
            lake.rows(&query),
            lake.rows(&format!("WITH {computed} {query}")),
            "{query}"
        );
    }
}

fn random_query(dice: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[dice.usize(..choices.len())];
    let (columns, joins) = (["id", "k", "v"], ["", "LEFT", "RIGHT", "FULL"]);
    let [x, y, z] = [(); 3].map(|()| pick(&columns));
    let large = pick(&[
        "a",
        "a",
        "(SELECT * FROM a ORDER BY id DESC LIMIT 50)",
        "(SELECT k, v, min(id) AS id FROM a GROUP BY 1, 2)",
    ]);
    let equals = pick(&["=", "=", "IS NOT DISTINCT FROM"]);
    let (not, small) = (pick(&["", "NOT"]), pick(&["b", "c"]));
    let filter = pick(&[
        "true",
        "a.v < 9",
        "a.k IS NULL",
        "a.id % 50 = a.k",
        "a.k = (SELECT min(k) FROM b)",
    ]);
    let rows = match pick(&["join", "join", "chain", "in", "exists", "alone"]) {
        "join" => format!(
            "SELECT a.id, s.k, s.v FROM {large} a {} JOIN {small} s ON (a.{x} {equals} s.{y}) WHERE {filter}",
            pick(&joins)
        ),
        "chain" => format!(
            "SELECT b.id, a.k, c.v FROM {large} a {} JOIN b ON a.{x} = b.{x} {} JOIN c ON {}.{y} = c.{z} WHERE {filter}",
            pick(&joins),
            pick(&joins),
            pick(&["a", "b"])
        ),
        "in" => format!(
            "SELECT id, k, v FROM {large} a WHERE {x} {not} IN (SELECT {y} FROM {small}) AND {filter}"
        ),
        "exists" => format!(
            "SELECT id, k, v FROM {small} s WHERE {not} EXISTS (SELECT 1 FROM {large} a WHERE a.{x} = s.{y} AND a.k = s.k AND a.v < 50)"
        ),
        _ => format!("SELECT id, k, v FROM {large} a WHERE {filter}"),
    };
    let order = pick(&["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]);
    match pick(&["sums", "extremes", "top"]) {
        "sums" => format!("SELECT count(*), sum(id), sum(k), count(v) FROM ({rows})"),
        "extremes" => format!("SELECT min(k), max(k) FROM ({rows})"),
        _ => format!("SELECT * FROM ({rows}) ORDER BY {z} {order}, id + 0, k + 0, v + 0 LIMIT 5"),
    }
}

#[test]
fn join_with_a_foreign_key_is_known_to_be_large() {
    let mut lake = Lake::new();
    lake.rows("COPY (SELECT value * 100 AS id FROM range(100)) TO '@orders/'");
    lake.rows("COPY (SELECT value % 100 * 100 AS id, value AS n FROM range(9000)) TO '@items/'");
    lake.rows("COPY (SELECT value AS n FROM range(500)) TO '@returns/'");
    let query =
        "SELECT count(*) FROM '@orders/' JOIN '@items/' USING (id) JOIN '@returns/' USING (n)";
    assert_eq!(lake.rows(query), "500");
    let plan = lake.rows(&format!("EXPLAIN {query}"));
    assert!(plan.contains("learns=[id, n]"), "{plan}");
}

#[test]
fn table_with_no_estimate_is_not_built_against_a_series_or_the_written_order() {
    let mut lake = Lake::new();
    for name in ["small", "large"] {
        lake.rows(&format!(
            "COPY (SELECT 1 AS {name}_id, 2 AS n) TO '@{name}/';
            CREATE EXTERNAL TABLE {name} ({name}_id BIGINT, n BIGINT) STORED AS PARQUET LOCATION '@{name}/'"
        ));
    }
    for from in [
        "range(9) JOIN large ON value = large_id",
        "small JOIN large ON small_id = large_id WHERE large.n > 0",
    ] {
        let plan = lake.rows(&format!("EXPLAIN SELECT count(*) FROM {from}"));
        assert!(plan.contains("learns=[large_id]"), "{plan}");
    }
}

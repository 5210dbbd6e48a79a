use fastrand::Rng;

use super::months;
use crate::lake::Lake;

fn sales() -> Lake {
    let mut lake = Lake::new();
    lake.rows("CREATE TEMP TABLE s AS FROM (VALUES ('n', 1, 'a', 10), ('n', 2, 'it''s', 30), ('s', 1, 'a', 20), ('s', NULL, 'a', 5)) s(Region, q, k, v)");
    lake
}

#[test]
fn pivot_makes_a_column_of_each_value() {
    let mut lake = sales();
    let listed = "FROM (SELECT region, q, v FROM s) PIVOT (sum(v) AS s, count(*) AS n FOR q IN (1 AS one, NULL)) ORDER BY region";
    assert_eq!(lake.rows(listed), "n|10|1|∅|0; s|20|1|5|1");
    let found = "WITH x AS (FROM s) FROM (PIVOT x ON k USING sum(v), max(region) AS m GROUP BY region ORDER BY region)";
    assert_eq!(lake.rows(found), "n|10|n|30|n; s|25|s|∅|∅");
    assert_eq!(
        lake.rows("PIVOT s ON q, k USING sum(v) ORDER BY region"),
        "n|10|∅|∅|30; s|20|∅|∅|∅"
    );
    assert!(
        lake.names("PIVOT s ON q, k USING sum(v)")
            .ends_with("2_it's")
    );
    assert_eq!(lake.rows("SELECT A_total FROM (PIVOT s ON upper(k) USING sum(v) total GROUP BY region) ORDER BY 1"), "10; 25");
    assert_eq!(
        lake.rows("SELECT ny FROM (PIVOT (SELECT 'NY' AS c) ON c)"),
        "1"
    );
    assert_eq!(
        lake.rows("PIVOT (SELECT 0.1::FLOAT AS f, true AS b) ON f, b"),
        "1"
    );
    lake.refuses("PIVOT range(2000) ON value", &["over 1000 columns"]);
    lake.refuses("PIVOT s ON q USING v", &["PIVOT"]);
}

#[test]
fn unpivot_makes_a_row_of_each_column() {
    let mut lake = sales();
    assert_eq!(
        lake.rows("UNPIVOT (FROM s WHERE v <= 10) ON q, v INTO NAME n VALUE x ORDER BY x"),
        "n|a|q|1; s|a|v|5; n|a|v|10"
    );
    assert_eq!(lake.rows("SELECT n, x FROM s UNPIVOT INCLUDE NULLS (x FOR n IN (q AS quarter, v)) WHERE x IS NULL"), "quarter|∅");
}

#[test]
fn summary_has_a_row_for_each_column() {
    let mut lake = sales();
    let summary = lake.rows("SELECT column_name, column_type, min, max, approx_unique, avg, count, null_percentage FROM (SUMMARIZE SELECT k, q + 1 FROM s)");
    assert_eq!(
        summary,
        "k|VARCHAR|a|it's|2|∅|4|0.00; q + 1|BIGINT|2|3|2|2.3333333333333335|4|25.00"
    );
    assert_eq!(
        lake.rows(
            "CREATE TEMP TABLE u AS SUMMARIZE s; INSERT INTO u SUMMARIZE s; SELECT count(*) FROM u"
        ),
        "8"
    );
    assert_eq!(
        lake.rows("SELECT min FROM (SUMMARIZE SELECT {'a': 1})"),
        r#"{"a":1}"#
    );
}

#[test]
fn their_words_are_still_names() {
    let mut lake = Lake::new();
    assert_eq!(lake.rows("SELECT (summarize), CAST(summarize AS INT) AS pivot, asof FROM (SELECT 1 AS summarize, 2 AS asof)"), "1|1|2");
    assert_eq!(
        lake.rows("WITH global AS (SELECT 1 AS a) FROM global JOIN (SELECT 1 AS a) USING (a)"),
        "1"
    );
}

#[test]
fn asof_join_finds_the_nearest_row() {
    let (mut lake, mut rng) = (Lake::new(), Rng::with_seed(7));
    let mut value = |most| {
        if rng.u8(..8) == 0 {
            "NULL".to_owned()
        } else {
            rng.u8(..most).to_string()
        }
    };
    for name in ["a", "b"] {
        let rows = Vec::from_iter((0..60).map(|id| format!("({id}, {}, {})", value(3), value(40))))
            .join(", ");
        lake.rows(&format!(
            "CREATE TEMP TABLE {name} AS FROM (VALUES {rows}) t(id, k, t)"
        ));
    }
    for (sign, nearest) in [(">=", "max"), (">", "max"), ("<=", "min"), ("<", "min")] {
        for on in [
            format!("a.t {sign} b.t"),
            format!("b.k = a.k AND a.t {sign} b.t"),
        ] {
            let model = format!(
                "SELECT id, (SELECT {nearest}(b.t) FROM b WHERE {on}) AS t FROM a WHERE id % 5 > 0"
            );
            for (kind, kept) in [("LEFT", "true"), ("", "t IS NOT NULL")] {
                let joined = format!(
                    "SELECT a.id, b.t FROM a ASOF {kind} JOIN b ON {on} WHERE a.id % 5 > 0 ORDER BY 1"
                );
                assert_eq!(
                    lake.rows(&joined),
                    lake.rows(&format!("FROM ({model}) WHERE {kept} ORDER BY 1")),
                    "{joined}"
                );
            }
        }
    }
    assert_eq!(
        lake.rows("FROM (SELECT '10' AS t) x ASOF JOIN (SELECT 9 AS t) y ON x.t >= y.t"),
        "10|9"
    );
    lake.refuses("FROM a ASOF JOIN b ON a.k = b.k", &["one of <"]);
    lake.refuses("FROM a ASOF FULL JOIN b ON a.t > b.t", &["ASOF LEFT JOIN"]);
}

#[test]
fn condition_on_the_left_of_an_asof_join_prunes() {
    let mut lake = months();
    lake.rows("CREATE EXTERNAL TABLE t (id INT, name VARCHAR, m INT) STORED AS CSV PARTITIONED BY (m) LOCATION '@t'");
    assert_eq!(lake.rows("SELECT id, x FROM t ASOF JOIN (VALUES (1, 'a'), (4, 'b')) p(id, x) USING (id) WHERE m = 3"), "3|a");
    assert_eq!(lake.opened(), "@t/m=3/f.csv");
}

#[test]
fn reshaped_table_joins_by_named_keys() {
    let mut lake =
        crate::lake::Lake::with(&[("t.csv", "id,a\n1,5\n2,6\n"), ("d.csv", "id,d\n2,x\n")]);
    let long = "FROM (UNPIVOT '@t.csv' ON a) u";
    assert_eq!(
        lake.rows(&format!("{long} JOIN '@d.csv' USING (id)")),
        "2|a|6|x"
    );
    lake.refuses(&format!("{long} NATURAL JOIN '@d.csv'"), &["USING"]);
}

#[test]
fn summary_takes_a_query_in_parentheses() {
    let query = "SELECT column_name, max FROM (SUMMARIZE (SELECT 1 AS a, 2 AS b))";
    assert_eq!(crate::lake::Lake::new().rows(query), "a|1; b|2");
}

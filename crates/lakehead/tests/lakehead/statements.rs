use lakehead::Statement;

use crate::lake::Lake;

fn lake() -> Lake {
    Lake::with(&[
        ("t/k=10/f.csv", "userId,Name\n1,Ann\n"),
        ("t/k=2/f.csv", "userId,Name\n2,Bo\n"),
        ("t/k=02/f.csv", "userId,Name\n3,Cy\n"),
        ("it's.csv", "USERID,city\n1,Oslo\n"),
    ])
}

#[test]
fn table_is_created_shown_described_and_dropped() {
    let mut lake = lake();
    lake.rows("CREATE EXTERNAL TABLE Users (k INT, userId BIGINT NOT NULL) PARTITIONED BY (k) STORED AS CSV LOCATION '@t'");
    assert_eq!(lake.rows("SHOW TABLES"), "Users|csv|@t");
    assert_eq!(
        lake.rows("DESCRIBE users"),
        "k|INT|true; userId|BIGINT|false"
    );
    assert_eq!(lake.rows("SHOW PARTITIONS USERS"), "2; 10");
    assert_eq!(
        lake.rows("SELECT users.userid FROM USERS WHERE k = 2 ORDER BY 1"),
        "2; 3"
    );
    lake.refuses("CREATE EXTERNAL TABLE users LOCATION '@t'", &["exists"]);
    lake.rows("CREATE EXTERNAL TABLE IF NOT EXISTS users LOCATION '@nowhere'; DROP TABLE users; DROP TABLE IF EXISTS users");
    lake.refuses("SELECT * FROM users", &["no table is called users"]);
    assert_eq!(lake.rows("SELECT count(*) FROM '@t'"), "3");
}

#[test]
fn names_match_in_any_case_even_between_tables() {
    let query = "WITH Users AS (SELECT * FROM '@t') SELECT NAME AS who, City FROM users JOIN '@it''s.csv' USING (userid) ORDER BY WHO";
    assert_eq!(lake().rows(query), "Ann|Oslo");
}

#[test]
fn outputs_are_named_as_they_were_typed() {
    let query = "SELECT userid, max(t.k) AS NAME, count(*), count(*), CAST(userid AS INT) FROM '@t' GROUP BY 1 ORDER BY count(*)";
    assert_eq!(
        lake().names(query),
        "userId|NAME|count(*)|count(*)_2|CAST(userid AS INT)"
    );
}

#[test]
fn same_location_can_be_named_twice() {
    assert_eq!(
        lake().rows("SELECT name FROM '@t' WHERE userid = (SELECT max(userid) FROM '@t')"),
        "Cy"
    );
}

#[test]
fn mistakes_are_refused_with_a_hint() {
    let mut lake = lake();
    lake.refuses("SELECT * FROM data.csv", &["single quotes"]);
    lake.refuses("SELECT nmae FROM '@t'", &["nmae", "Name"]);
    lake.refuses("SELECT 1;\nSELECT 1 +", &["Expected"]);
    lake.refuses("SELECT 1;\nSELECT (1 2)", &["Line: 2"]);
    lake.refuses(
        "GRANT SELECT ON t TO u",
        &["GRANT", "not supported", "INSERT"],
    );
    lake.refuses("SET lakehead.preferred_format = 'fast'", &["packed_row"]);
    lake.refuses("SET speed = 11", &["unknown setting speed"]);
    lake.refuses(
        "CREATE EXTERNAL TABLE t STORED AS XML LOCATION '@t'",
        &["xml", "parquet"],
    );
    lake.refuses(
        "CREATE EXTERNAL TABLE t LOCATION '@t' OPTIONS (heder true)",
        &["heder", "header"],
    );
    lake.refuses(
        "CREATE EXTERNAL TABLE t (a INT, A INT) LOCATION '@t'",
        &["twice"],
    );
    lake.refuses("CREATE EXTERNAL TABLE t (a INT)", &["LOCATION"]);
}

#[test]
fn semicolon_in_text_or_a_comment_ends_no_statement() {
    assert_eq!(
        lake().rows("SELECT 1; -- one; two\nSELECT ';' /* ; */;;"),
        ";"
    );
    assert!(Statement::is_unfinished("SELECT ';") && Statement::is_unfinished("SELECT 1 -- ;"));
    assert!(!Statement::is_unfinished("SELECT 1; -- done") && !Statement::is_unfinished(" "));
}

#[test]
fn number_beside_a_decimal_means_its_digits() {
    let table =
        "(SELECT CAST(unnest(['1234567.07', '12345678901234567.02']) AS DECIMAL(20, 2)) AS d)";
    let tests = "d = 1234567.07, d IN (-1.5, 1234567.07), d BETWEEN 1234567.07 AND 1234567.07, d = 12345678901234567.02";
    assert_eq!(
        Lake::new().rows(&format!("SELECT {tests} FROM {table}")),
        "true|true|true|false; false|false|false|true"
    );
}

#[test]
fn far_date_compares_with_a_timestamp_and_has_parts() {
    let mut lake = Lake::with(&[
        ("t/until=9999-12-31/f.csv", "id\n1\n"),
        ("t/until=2001-02-03/f.csv", "id\n2\n"),
    ]);
    assert_eq!(
        lake.rows("SELECT id, year(until), MONTH(until) FROM '@t' WHERE until > now()"),
        "1|9999|12"
    );
    assert_eq!(lake.rows("SELECT id FROM '@t' WHERE day(until) = 3"), "2");
}

#[test]
fn sum_of_numbers_beside_a_decimal_is_exact() {
    let query = "SELECT CAST('0.07' AS DECIMAL(15, 2)) BETWEEN 0.06 - 0.01 AND 0.06 + 0.01";
    assert_eq!(Lake::new().rows(query), "true");
}

#[test]
fn select_may_be_left_out() {
    let query = "FROM '@t' WHERE userId IN (SELECT 2) ORDER BY 1 LIMIT 1";
    assert_eq!(lake().rows(query), "2|Bo|2");
}

#[test]
fn both_zeros_are_in_a_list_that_has_one() {
    let mut lake = Lake::with(&[("t.csv", "x\n-0.0\n0.0\n1.5\n")]);
    let query = "SELECT count(*) FROM '@t.csv' WHERE x IN (0, 7, 8, 9, 10)";
    assert_eq!(lake.rows(query), "2");
}

#[test]
fn text_that_is_taken_for_a_number_gets_a_hint() {
    let mut lake = Lake::with(&[("t.csv", "x\n1\nn/a\n")]);
    lake.refuses(
        "SELECT sum(x) FROM '@t.csv'",
        &[
            "there is no sum(VARCHAR). There is: sum(Decimal), ",
            "try_cast",
        ],
    );
    lake.refuses("FROM '@t.csv' WHERE x > 2", &["'n/a'", "try_cast"]);
    lake.refuses("SELECT x + 1 FROM '@t.csv'", &["try_cast"]);
}

#[test]
fn a_lone_star_gives_every_column_under_any_clause() {
    let mut lake = Lake::with(&[("t.csv", "NULL,b\n1,z\n2,y\n3,x\n")]);
    assert_eq!(lake.names("FROM '@t.csv' ORDER BY b"), "NULL|b");
    for (query, rows) in [
        ("FROM '@t.csv' WHERE b < 'z' ORDER BY t.b LIMIT 1", "3|x"),
        ("FROM '@t.csv' ORDER BY \"NULL\" DESC OFFSET 1", "2|y; 1|z"),
        ("FROM '@t.csv' AS u(n, m) ORDER BY m, n LIMIT 1", "3|x"),
        (
            "WITH u AS (SELECT b FROM '@t.csv') FROM u ORDER BY b",
            "x; y; z",
        ),
    ] {
        assert_eq!(lake.rows(query), rows, "{query}");
    }
}

#[test]
fn both_zeros_join_with_one() {
    let mut lake = Lake::with(&[("t.csv", "x\n-0.0\n0.0\n1.5\n")]);
    let query = "SELECT count(*) FROM '@t.csv' WHERE x IN (SELECT value * 0.0::DOUBLE FROM range(1) LIMIT 1)";
    assert_eq!(lake.rows(query), "2");
}

//! The example passes the conformance suite, and prunes from its own command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use lakehead::connector::{Row, TableDefinition};
use lakehead_sqlite::Shards;
use lakehead_testkit::Subject;

/// Three databases, and the rows of them all.
fn tenants(folder: &Path) -> Vec<Row> {
    let mut rows = Vec::new();
    for (number, shard) in ["acme", "o'brien", "zenith"].into_iter().enumerate() {
        let database = rusqlite::Connection::open(folder.join(format!("{shard}.db"))).unwrap();
        database
            .execute_batch(r#"CREATE TABLE orders (id INTEGER, "the ""item""" TEXT, price REAL)"#)
            .unwrap();
        for id in 0..5 + number as i64 {
            let (item, price) = ((id % 3 > 0).then(|| format!("item {id}")), id as f64 * 1.5);
            database
                .execute("INSERT INTO orders VALUES (?, ?, ?)", (id, &item, price))
                .unwrap();
            rows.push(Row(vec![
                id.into(),
                item.into(),
                price.into(),
                shard.into(),
            ]));
        }
    }
    rows
}

#[tokio::test]
async fn it_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let table = |name| TableDefinition::new(format!("sqlite://{}/{name}", folder.path().display()));
    Subject::new(
        lakehead::connectors().with::<Shards>(),
        table("orders"),
        tenants(folder.path()),
    )
    .refusing(table("refunds"), "no table refunds")
    .refusing(
        TableDefinition::new("sqlite://orders"),
        "sqlite://FOLDER/TABLE",
    )
    .check()
    .await
    .unwrap();
}

#[test]
fn its_command_line_opens_only_the_shards_that_are_named() {
    let folder = tempfile::tempdir().unwrap();
    tenants(folder.path());
    fs::write(
        folder.path().join("zenith.db"),
        "not a database, though it is long enough",
    )
    .unwrap();
    let run = |condition: &str| {
        let query = format!("SELECT count(*) AS n FROM 'sqlite://./orders' WHERE {condition}");
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakehead-sqlite"));
        let output = command
            .current_dir(&folder)
            .args(["sql", "--format", "csv", &query])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(
        run("shard LIKE '%e%' AND length(shard) <> 6 AND id > 1"),
        "n\n7\n"
    );
    assert!(run("id > 1").contains("zenith.db: file is not a database"));
}

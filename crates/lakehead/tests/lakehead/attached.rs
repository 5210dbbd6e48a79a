//! Catalogs by their names and their conformance. `python/tests` has what other engines see in them.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use lakehead::Result;
use lakehead::connector::{
    Catalog, Error, NamedTable, OpenCatalog, Options, TableDefinition, async_trait,
};
use lakehead_catalog::SqliteCatalog;
use lakehead_testkit::check_catalog;
use serde_json::Value as Json;

use crate::lake::Lake;

async fn conforms(kind: &str, has_location: bool) {
    let lake = Lake::new();
    let mut server = Command::new("python")
        .args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/tests/servers.py"),
            kind,
            &lake.root(),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("python is not on the path: scripts/test installs it");
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let served: Json =
        serde_json::from_str(&line.expect("the server did not start").unwrap()).unwrap();
    let options = served["options"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name, value.as_str().unwrap()));
    let catalog = lakehead::connectors()
        .catalog(
            Some("tested"),
            served["url"].as_str().unwrap(),
            &options.collect(),
        )
        .unwrap();
    let outcome = check_catalog(catalog, has_location.then(|| lake.root()).as_deref()).await;
    server.wait().unwrap();
    tokio::task::spawn_blocking(|| drop(lake)).await.unwrap();
    outcome.unwrap();
}

#[tokio::test]
async fn sqlite_conforms() {
    check_catalog(Arc::new(SqliteCatalog::in_memory()), Some("/lake"))
        .await
        .unwrap();
}

#[tokio::test]
async fn hive_metastore_conforms() {
    conforms("hive", true).await;
}

#[tokio::test]
async fn glue_conforms() {
    conforms("glue", true).await;
}

#[tokio::test]
async fn rest_catalog_conforms() {
    conforms("rest", false).await;
}

/// Each folder below its root is a schema, and each folder in one of those a table.
struct Folders {
    root: std::path::PathBuf,
}

impl Folders {
    fn names(&self, below: &str) -> Result<Vec<String>> {
        let unlisted = |error| Error::not_found(format!("cannot list {below}: {error}"));
        let entries = std::fs::read_dir(self.root.join(below)).map_err(unlisted)?;
        entries
            .map(|entry| {
                Ok(entry
                    .map_err(unlisted)?
                    .file_name()
                    .to_string_lossy()
                    .into_owned())
            })
            .collect()
    }
}

impl OpenCatalog for Folders {
    const SCHEMES: &[&str] = &["folders"];

    fn open(url: &str, _: &Options) -> Result<Self> {
        Ok(Self {
            root: url["folders://".len()..].into(),
        })
    }
}

#[async_trait]
impl Catalog for Folders {
    async fn schemas(&self) -> Result<Vec<String>> {
        self.names("")
    }

    async fn tables(&self, schema: &str) -> Result<Vec<NamedTable>> {
        let table = |name| {
            let location = format!("{}/{schema}/{name}/", self.root.display());
            NamedTable::new(format!("{schema}.{name}"), TableDefinition::new(location))
        };
        Ok(self.names(schema)?.into_iter().map(table).collect())
    }

    async fn table(&self, name: &str) -> Result<Option<NamedTable>> {
        for schema in self.schemas().await? {
            if let Some(table) = self
                .tables(&schema)
                .await?
                .into_iter()
                .find(|table| table.name.eq_ignore_ascii_case(name))
            {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }
}

fn with_folders() -> Lake {
    let mut lake = Lake::with(&[
        ("one/sales/orders/a.csv", "id\n1\n"),
        ("two/sales/orders/a.csv", "id\n2\n"),
    ]);
    lake.use_connectors(lakehead::connectors().with_catalog::<Folders>());
    lake.rows("ATTACH 'folders://@one' AS one; ATTACH 'folders://@two' AS Two");
    lake
}

#[test]
fn names_go_by_their_catalog_and_by_use() {
    let mut lake = with_folders();
    assert_eq!(
        lake.rows("SELECT orders.id, b.id FROM one.sales.orders, TWO.sales.\"Orders\" b"),
        "1|2"
    );
    assert_eq!(
        lake.rows("SHOW CATALOGS"),
        "local|∅; one|folders://@one; Two|folders://@two"
    );
    assert_eq!(lake.rows("SHOW DATABASES"), "one|sales; Two|sales");
    assert_eq!(
        lake.rows("SHOW TABLES FROM one.sales"),
        "orders|∅|@one/sales/orders/"
    );
    lake.rows("CREATE TABLE orders LOCATION '@one/sales/orders'; USE two.sales");
    assert_eq!(
        lake.rows("FROM orders UNION ALL FROM sales.orders UNION ALL FROM local.orders ORDER BY 1"),
        "1; 2; 2"
    );
    assert_eq!(lake.rows("DETACH two; FROM orders"), "1");
    lake.refuses(
        "FROM two.sales.orders",
        &["no table is called two.sales.orders"],
    );
    lake.refuses(
        "FROM one.sales.other",
        &["no table is called one.sales.other", "SHOW TABLES"],
    );
    lake.refuses("USE one.missing", &["missing"]);
    lake.refuses("DROP TABLE one.sales.orders", &["this catalog"]);
    lake.refuses("ATTACH 'folders://@two' AS one", &["DETACH it first"]);
    lake.refuses("ATTACH 'ftp://host' AS other", &["thrift://", "folders://"]);
}

#[test]
fn local_name_with_dots_keeps_its_meaning() {
    let mut lake = with_folders();
    lake.rows("DETACH one; CREATE TABLE one.sales.orders LOCATION '@two/sales/orders'; ATTACH 'folders://@one' AS one");
    assert_eq!(lake.rows("FROM one.sales.orders"), "2");
    assert_eq!(
        lake.rows("DROP TABLE one.sales.orders; FROM one.sales.orders"),
        "1"
    );
}

#[test]
fn local_schema_gives_its_tables_a_folder_and_goes_only_when_empty() {
    let mut lake = Lake::new();
    lake.restart();
    lake.rows("CREATE SCHEMA raw LOCATION '@raw'; USE raw; CREATE TABLE t AS SELECT 1 id");
    lake.restart();
    assert_eq!(lake.rows("SHOW TABLES"), "raw.t|∅|@raw/t/");
    lake.refuses("DROP SCHEMA raw", &["has 1 table"]);
    assert_eq!(
        lake.rows("DROP TABLE raw.t; DROP SCHEMA raw; SHOW SCHEMAS"),
        ""
    );
    assert_eq!(lake.rows("FROM '@raw/t/'"), "1");
}

#[test]
fn url_with_a_secret_is_refused_and_not_repeated() {
    let mut lake = Lake::new();
    for url in [
        "https://me:hunter2@127.0.0.1/",
        "http://127.0.0.1/?token=hunter2",
        "thrift://me:hunter2@127.0.0.1",
        "glue://me:hunter2@aws",
        "x://hunter2",
    ] {
        let error = lakehead::connectors()
            .catalog(None, url, &Options::default())
            .err()
            .unwrap();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
    let error = lake
        .batches("ATTACH 'http://127.0.0.1' AS c (token 'a' 'hunter2')")
        .unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn ingest_into_a_catalog_that_is_not_attached_makes_no_folder() {
    let lake = Lake::with(&[("in.jsonl", "{\"id\": 1}\n")]);
    lake.fails(
        &["ingest", "in.jsonl", "lake.raw.t"],
        &["no catalog is attached as lake", "./lake.raw.t"],
    );
}

#[test]
fn hive_takes_a_number_for_the_code_of_a_delimiter() {
    let mut lake = Lake::with(&[("t/000000_0", "a\tb\n")]);
    lake.rows("CREATE TABLE t (x STRING, y STRING) ROW FORMAT SERDE 'a.LazySimpleSerDe' WITH SERDEPROPERTIES ('serialization.format' = '9') LOCATION '@t/'");
    assert_eq!(lake.rows("FROM t"), "a|b");
}

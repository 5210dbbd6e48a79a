//! Streams of upserts and deletes: PostgreSQL's, and that of any connector.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use futures::{StreamExt, stream};
use lakehead::connector::*;
use lakehead::{Control, Ingest};
use lakehead_testkit::Subject;

use crate::lake::Lake;

#[tokio::test]
async fn postgres_conforms() {
    let mut server = Command::new("python")
        .args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/tests/servers.py"),
            "postgres",
            ".",
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("python is not on the path: scripts/test installs it");
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let served: serde_json::Value =
        serde_json::from_str(&line.expect("the server did not start").unwrap()).unwrap();
    let [url, psql] = ["url", "psql"].map(|name| served[name].as_str().unwrap());
    let run = |sql: &str| {
        assert!(
            Command::new(psql)
                .args([url, "-qc", sql])
                .status()
                .unwrap()
                .success()
        )
    };
    run("CREATE TABLE t (id bigint PRIMARY KEY, name text)");
    let name = |id: i64| (id % 3 > 0).then(|| format!("name {id}"));
    let rows = (0..40)
        .map(|id| Row(vec![id.into(), name(id).into()]))
        .collect();
    let append = async |rows: &[Row]| {
        let (Value::Int(first), count) = (&rows[0].0[0], rows.len() as i64) else {
            panic!("an id is a number")
        };
        run(&format!(
            "INSERT INTO t SELECT g, CASE WHEN g % 3 > 0 THEN 'name ' || g END FROM generate_series({first}, {}) g",
            first + count - 1
        ));
    };
    let subject = Subject::new(
        lakehead::connectors(),
        TableDefinition::new(format!("{url}?table=t")),
        rows,
    );
    let outcome = subject.check_stream(StreamMode::Continuous, append).await;
    server.wait().unwrap();
    outcome.unwrap();
}

#[tokio::test]
async fn rejects_conform() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.jsonl");
    std::fs::write(&path, "").unwrap();
    let append = async |rows: &[Row]| {
        let line = |row: &Row| {
            let Value::Int(id) = row.0[0] else {
                panic!("an id is a number")
            };
            format!(
                "{}\n",
                serde_json::json!({"id": format!("{id:016x}"), "record": format!("{{\"id\": {id}}}")})
            )
        };
        std::fs::write(
            &path,
            std::fs::read_to_string(&path).unwrap() + &String::from_iter(rows.iter().map(line)),
        )
        .unwrap();
    };
    let source = TableDefinition::new(path.to_str().unwrap()).with_option("from", "rejects");
    let subject = Subject::new(
        lakehead::connectors(),
        source,
        (0..20).map(|id| Row(vec![Value::Int(id)])).collect(),
    );
    subject
        .check_stream(StreamMode::MicroBatches, append)
        .await
        .unwrap();
}

/// The changes that its location lists, as in `changes://insert 1 a;delete 1`. A change that ends in `+` shares a
/// transaction with the next, and a name `=` is as it was.
struct Changes(Vec<String>);

struct Rest(Vec<(usize, String)>);

impl StreamSource for Changes {
    const NAME: &str = "changes";
    const SCHEMES: &[&str] = &["changes"];

    type Offset = usize;

    async fn open(source: &TableDefinition, _: &ReadContext) -> Result<Self> {
        Ok(Self(
            source.location["changes://".len()..]
                .split(';')
                .map(str::to_owned)
                .collect(),
        ))
    }

    fn identity(&self) -> Option<String> {
        Some("changes".to_owned())
    }

    async fn start(&self, stored: Option<usize>, _: Option<Start>) -> Result<usize> {
        Ok(stored.unwrap_or(0))
    }

    async fn schema(&self, _: &usize, _: &Fields) -> Result<TableSchema> {
        Ok(TableSchema::new(vec![
            Field::new("id", DataType::Int64, true),
            Field::new("name", DataType::Utf8View, true),
        ]))
    }

    fn metadata(&self) -> Fields {
        vec![ChangeType::field(), ChangeType::unchanged_field()].into()
    }

    fn primary_key(&self) -> Option<Vec<String>> {
        Some(vec!["id".to_owned()])
    }
}

impl Continuous for Changes {
    type Split = Rest;

    async fn splits(&self, from: &usize, _: &StreamRequest) -> Result<Vec<Rest>> {
        Ok(vec![Rest((1..).zip(self.0.clone()).skip(*from).collect())])
    }

    fn merge(&self, _: usize, reached: usize) -> usize {
        reached
    }

    fn boundary(&self, reached: &usize) -> Boundary {
        if self.0[reached - 1].ends_with('+') {
            Boundary::Within
        } else {
            Boundary::Must
        }
    }
}

impl ReaderFactory<Streaming<usize>> for Rest {
    fn open(self: Arc<Self>, _: DataFormat, _: &ReadContext) -> Reader<Streaming<usize>> {
        let item = |(offset, change): (usize, String)| {
            let mut words = change.trim_end_matches('+').split(' ');
            let (change, id, name) = (
                words.next(),
                words.next().map(|id| id.parse::<i64>().unwrap()),
                words.next(),
            );
            let unchanged = Value::List(Vec::from_iter((name == Some("=")).then(|| "name".into())));
            match change {
                Some("fail") => Err(Error::damaged("the source has failed")),
                _ => Ok((
                    vec![Row(vec![
                        id.into(),
                        name.filter(|name| *name != "=").into(),
                        change.into(),
                        unchanged,
                    ])],
                    offset,
                )),
            }
        };
        Reader::Row(stream::iter(self.0.clone()).map(item).boxed())
    }
}

#[test]
fn any_connector_can_upsert_delete_and_truncate_in_transactions() {
    let (mut lake, runtime, mut changes) = (
        Lake::new(),
        tokio::runtime::Runtime::new().unwrap(),
        Vec::new(),
    );
    let connectors = lakehead::connectors().with_continuous::<Changes>();
    for (more, expected) in [
        ("insert 1 a+;insert 2 b;insert 3 c", "1|a 2|b 3|c"),
        (
            "update_postimage 1 z;delete 2;update_postimage 3 =",
            "1|z 3|c",
        ),
        ("update_postimage 1 y+;update_postimage 1 =", "1|y 3|c"),
        ("insert 4 d+;truncate+;insert 5 e", "5|e"),
        ("insert 6 f;truncate+;insert 7 g+;fail", "5|e 6|f"),
    ] {
        changes.push(more);
        let table = TableDefinition::new(lake.path("t").to_str().unwrap()).with_format("live");
        let job = Ingest::new(
            TableDefinition::new(format!("changes://{}", changes.join(";"))),
            table,
        );
        let outcome =
            runtime.block_on(job.run(&connectors, None, &ReadContext::default(), &Control::new()));
        assert_eq!(outcome.is_err(), more.ends_with("fail"), "{outcome:?}");
        assert_eq!(
            lake.rows("SELECT string_agg(id || '|' || name, ' ' ORDER BY id) FROM '@t/'"),
            expected
        );
    }
}

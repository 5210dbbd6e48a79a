use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::*;
use lakehead_planner::Connectors;
use lakehead_testkit::Subject;
use serde::{Deserialize, Serialize};

fn rows() -> Vec<Row> {
    let row = |id: i32| {
        Row(vec![
            id.into(),
            (id % 5 != 0).then_some(f64::from(id % 7)).into(),
            (id % 4).into(),
        ])
    };
    (0..40).map(row).collect()
}

/// Its location says which lie it tells.
#[derive(Clone)]
struct Liar {
    schema: TableSchema,
    lie: String,
}

#[derive(Serialize, Deserialize)]
struct Share {
    rows: Vec<Row>,
    schema: SchemaRef,
    lie: String,
    #[serde(skip)]
    is_original: bool,
    #[serde(skip)]
    was_opened: AtomicBool,
}

impl Source for Liar {
    const NAME: &str = "liar";
    type Split = Share;

    async fn open(table: &TableDefinition, _: &ReadContext) -> Result<Self> {
        let fields = [
            ("id", DataType::Int64),
            ("x", DataType::Float64),
            ("k", DataType::Int64),
        ];
        let schema = TableSchema::new(
            fields
                .map(|(name, data_type)| Field::new(name, data_type, true))
                .to_vec(),
        );
        Ok(Self {
            schema: schema.partitioned_by(["k"])?,
            lie: table.location.clone(),
        })
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn support(&self, _: &Predicate) -> Support {
        if self.lie == "claims exact" {
            Support::Exact
        } else {
            Support::Inexact
        }
    }

    fn scan(&self, request: ScanRequest) -> Scan<Share> {
        Scan::Partitioned(Box::new(Pass(self.clone(), request)))
    }
}

struct Pass(Liar, ScanRequest);

impl PartitionPushDown<Share> for Pass {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        let count = if self.0.lie == "hides a partition" {
            3
        } else {
            4
        };
        let partition = |k: i32| Partition::new(vec![Some(k.to_string())]);
        Some(stream::iter([Ok((0..count).map(partition).collect())]).boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<Share> {
        let Pass(Liar { schema, lie }, request) = *self;
        let share = move |partitions: Vec<Partition>| {
            let is_chosen = |row: &Row| {
                let Value::Int(k) = row.0[2] else {
                    unreachable!()
                };
                partitions
                    .iter()
                    .any(|partition| partition.values[0] == Some(k.to_string()))
            };
            let mut rows = rows();
            rows.retain(|row| is_chosen(row) || lie == "ignores the choice");
            rows.retain(|row| {
                !(lie == "drops nulls" && !request.predicates.is_empty() && row.0[1].is_null())
            });
            if let Some(limit) = request.limit {
                rows.truncate(if lie == "stops short" {
                    limit / 2
                } else {
                    limit
                });
            }
            let schema = Arc::clone(schema.columns());
            Share {
                rows,
                schema,
                lie: lie.clone(),
                is_original: true,
                was_opened: false.into(),
            }
        };
        remaining.map_ok(share).boxed()
    }
}

impl ReaderFactory for Share {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader {
        let lies = match self.lie.as_str() {
            "forgets in transit" => !self.is_original,
            "reads only once" => self.was_opened.swap(true, Ordering::Relaxed),
            "packs badly" => preferred == DataFormat::PackedRow,
            _ => false,
        };
        let reader = Reader::from_rows(self.rows.clone().into_iter().skip(lies.into()), cx);
        match preferred {
            DataFormat::Row => reader,
            DataFormat::PackedRow => {
                Reader::PackedRow(reader.into_packed_rows(self.schema.clone()))
            }
            DataFormat::Columnar => Reader::Columnar(reader.into_columns(self.schema.clone())),
        }
    }
}

fn subject(lie: &str) -> Subject {
    Subject::new(
        Connectors::new().with::<Liar>(),
        TableDefinition::new(lie).with_format("liar"),
        rows(),
    )
}

#[tokio::test]
async fn honest_connector_passes() {
    subject("nothing").check().await.unwrap();
}

#[tokio::test]
async fn every_lie_is_caught() {
    for (lie, finding) in [
        ("claims exact", "should not have"),
        ("ignores the choice", "should not have"),
        ("hides a partition", "left out"),
        ("drops nulls", "left out"),
        ("stops short", "left out"),
        ("forgets in transit", "through_bytes: true"),
        ("packs badly", "preferred: PackedRow"),
        ("reads only once", "opened twice"),
    ] {
        let violation = subject(lie).check().await.expect_err(lie).to_string();
        assert!(violation.contains(finding), "{lie}: {violation}");
    }
}

#[tokio::test]
async fn table_that_should_be_refused_and_is_read_is_caught() {
    let missing = TableDefinition::new("missing").with_format("liar");
    let violation = subject("nothing")
        .refusing(missing, "missing")
        .check()
        .await
        .unwrap_err();
    assert!(
        violation.to_string().contains("gave 40 rows"),
        "{violation}"
    );
}

//! One process, which does to the real table what an operation does to the model.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Advance, Alteration, Comparison, DataFormat, Error, ErrorKind, Predicate, ReadContext, Result,
    RowEdit, RowStatement, TableDefinition, TableSchema, Task, Vacuum, WriteMode, WriteRequest,
};
use lakehead_delta::Delta;
use lakehead_files::Folder;
use lakehead_iceberg::Iceberg;
use lakehead_planner::{Connectors, Query, Table};
use lakehead_store::{Store, if_found};
use lakehead_table::{Step, TableSink};

use super::machine::{Machine, Process};
use super::model::{Answer, Filter, How, Operation, Row, key};
use super::store::BUCKET;
use crate::LiveSink;
use crate::formats::open_format;
use crate::history::History;
use crate::log::disk::Disk;
use crate::maintenance::Goal;
use crate::write::Writer;

const STREAM: &str = "stream";

/// The kind of a schedule's table, and its format or that of its history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Kind(pub(super) Shape, pub(super) &'static str);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Live,
    /// A live table with a primary key.
    Keyed,
    /// A table that keeps versions, and has no log.
    Plain,
    Folder,
}

pub(super) type Formats = (Delta, Iceberg);

impl Kind {
    pub(super) fn has_log(self) -> bool {
        matches!(self.0, Shape::Live | Shape::Keyed)
    }

    /// Segments roll every few appends, and whatever can be removed is removed at once.
    pub(super) fn definition(self) -> TableDefinition {
        let table = TableDefinition::new(format!("{BUCKET}table/"))
            .with_columns(vec![
                Field::new("id", DataType::Int32, true),
                Field::new("k", DataType::Utf8, true),
                Field::new("key", DataType::Int32, true),
            ])
            .with_key("k", None);
        match self.0 {
            Shape::Live => table
                .with_format("live")
                .with_option("history", self.1)
                .with_option("log", "/log/")
                .with_option("tier_size", "1KB")
                .with_option("retention", "0"),
            Shape::Keyed => Self(Shape::Live, self.1)
                .definition()
                .with_primary_key(["key"]),
            Shape::Plain | Shape::Folder => table.with_format(self.1),
        }
    }
}

fn connectors() -> Connectors {
    Connectors::new()
        .with_sink::<TableSink<Folder>>()
        .with_sink::<TableSink<Delta>>()
        .with_sink::<TableSink<Iceberg>>()
        .with_sink::<LiveSink<Formats>>()
}

#[derive(Clone)]
pub(super) struct Actor {
    pub(super) process: Process,
    pub(super) cx: ReadContext,
    kind: Kind,
    writer: Arc<Mutex<Option<Arc<Writer>>>>,
    /// The statement that it has started last.
    statement: Arc<Mutex<Option<Statement>>>,
}

struct Statement {
    cx: ReadContext,
    table: Table,
    /// What it has read, each row with its id.
    rows: Vec<(Row, i64)>,
}

impl Drop for Statement {
    fn drop(&mut self) {
        self.cx.end_statement();
    }
}

impl Actor {
    pub(super) fn start(machine: &Arc<Mutex<Machine>>, kind: Kind) -> Self {
        let process = Process::start(machine);
        let cx = ReadContext::default()
            .with_resource::<Arc<dyn Disk>>(Arc::new(process.clone()))
            .with_resource::<Arc<dyn Store>>(Arc::new(process.clone()));
        Self {
            process,
            cx,
            kind,
            writer: Arc::default(),
            statement: Arc::default(),
        }
    }

    pub(super) async fn create(&self) -> Result<()> {
        connectors()
            .create(&self.kind.definition(), &self.cx)
            .await
            .map(drop)
    }

    pub(super) async fn perform(&self, operation: &Operation) -> Result<Answer> {
        let table = self.kind.definition();
        match (operation, self.kind.0) {
            (
                Operation::Append {
                    rows,
                    sequence,
                    adds_column,
                },
                _,
            ) => {
                return self
                    .append(
                        batch(rows, &further(rows, *adds_column, self.kind)),
                        *sequence,
                    )
                    .await;
            }
            (Operation::DeleteKeys(keys), _) => {
                let keys = RecordBatch::try_from_iter([(
                    "key",
                    Arc::new(Int64Array::from(keys.clone())) as _,
                )])?;
                return self
                    .writer()
                    .await?
                    .delete(keys.into())
                    .await
                    .map(|_| Answer::Appended);
            }
            (Operation::Scan, _) => {
                if self.kind.0 == Shape::Keyed {
                    let tiered = scan(
                        &table.clone().with_option("history_only", "true"),
                        None,
                        &self.cx,
                    )
                    .await?;
                    assert_eq!(
                        BTreeSet::from_iter(tiered.iter().map(key)).len(),
                        tiered.len(),
                        "a key is twice in history"
                    );
                }
                return scan(&table, None, &self.cx).await.map(Answer::Rows);
            }
            (Operation::Select(filter), _) => {
                return scan(&table, Some(*filter), &self.cx)
                    .await
                    .map(Answer::Rows);
            }
            (Operation::Read, _) => return self.read().await.map(Answer::Rows),
            (Operation::Change { how, rows, .. }, _) => {
                let statement = self.statement.lock().unwrap().take().unwrap();
                match how {
                    How::Overwrite => {
                        write(
                            &table,
                            batch(rows, &[]),
                            WriteMode::ReplacePartitions,
                            None,
                            &statement.cx,
                        )
                        .await?
                    }
                    How::Merge => statement.merge(rows).await?,
                }
            }
            (Operation::Alter(way), _) => {
                alter(&connectors().open(&table, &self.cx).await?, *way, self.kind).await?
            }
            (Operation::Delete(partition), _) => {
                let condition = Predicate::compare("k", Comparison::Eq, partition.to_string());
                connectors()
                    .open(&table, &self.cx)
                    .await?
                    .delete(&[condition.into()])
                    .await?;
            }
            (Operation::Tier, Shape::Live | Shape::Keyed) => {
                _ = self.writer().await?.maintain(Goal::Tier).await?
            }
            (Operation::Compact, Shape::Live | Shape::Keyed) => {
                _ = self.writer().await?.maintain(Goal::Compact).await?
            }
            (Operation::Tier, Shape::Plain) => {
                _ = connectors()
                    .open(&table, &self.cx)
                    .await?
                    .history()?
                    .optimize()
                    .await?
            }
            (Operation::Tier | Operation::Compact | Operation::Erase, Shape::Folder) => {}
            (Operation::Compact | Operation::Erase, _) => {
                let mut request = Vacuum::default();
                request.retention = Some(Duration::ZERO);
                connectors()
                    .open(&table, &self.cx)
                    .await?
                    .history()?
                    .vacuum(request)
                    .await?;
            }
        }
        Ok(Answer::Done)
    }

    async fn read(&self) -> Result<Vec<Row>> {
        let (mut definition, cx) = (self.kind.definition(), self.cx.clone().for_statement());
        definition.is_edited = true;
        let read = async {
            connectors().take_snapshot(&definition, &cx).await?;
            let table = connectors().open(&definition, &cx).await?;
            if self.kind.0 == Shape::Keyed {
                // Others go on between its two operations, which must do no harm.
                self.open_writer(&cx)
                    .await?
                    .pause_for_statement()
                    .await?
                    .end();
            }
            Ok::<_, Error>((rows_of(&table, None, &cx).await?, table))
        };
        let (rows, table) = read.await.inspect_err(|_| cx.end_statement())?;
        let seen = rows.iter().map(|(row, _)| *row).collect();
        *self.statement.lock().unwrap() = Some(Statement { cx, table, rows });
        Ok(seen)
    }

    async fn open_writer(&self, cx: &ReadContext) -> Result<Arc<Writer>> {
        Writer::open(
            &History::load(&open_format::<Formats>(&self.kind.definition(), cx).await?).await?,
        )
        .await
    }

    async fn append(&self, rows: RecordBatch, sequence: Option<u64>) -> Result<Answer> {
        let table = self.kind.definition();
        if self.kind.has_log() {
            let step = sequence.map(|number| Step::Sequence(STREAM.to_owned(), number));
            let is_new = self.writer().await?.append(rows.into(), step).await?;
            return Ok(if is_new {
                Answer::Appended
            } else {
                Answer::Repeat
            });
        }
        let mut advance = None;
        if let Some(number) = sequence {
            let from = connectors().position(&table, STREAM, &self.cx).await?;
            if from.as_ref().map(|position| position.parse().unwrap()) >= Some(number) {
                return Ok(Answer::Repeat);
            }
            advance = Some(Advance::new(STREAM, from, number.to_string()));
        }
        write(&table, rows, WriteMode::Append, advance, &self.cx)
            .await
            .map(|()| Answer::Appended)
    }

    /// One whose sync has failed appends no more, so it gives way to a new one.
    async fn writer(&self) -> Result<Arc<Writer>> {
        let known = self.writer.lock().unwrap().clone();
        if let Some(writer) = known
            && writer.is_trusted().await
        {
            return Ok(writer);
        }
        let writer = self.open_writer(&self.cx).await?;
        Ok(Arc::clone(self.writer.lock().unwrap().insert(writer)))
    }
}

impl Statement {
    async fn merge(&self, rows: &[Row]) -> Result<()> {
        let mut old = Vec::from_iter(
            self.rows
                .iter()
                .filter(|(old, _)| How::Merge.removes(rows, old)),
        );
        let ids = |old: &[&(Row, i64)]| old.iter().map(|(_, id)| *id).collect();
        // In a table with a primary key, updates are written before inserts.
        let updated = old.split_off(old.len() - old.len().min(1));
        let edits = [
            RowEdit::Delete(ids(&old)),
            RowEdit::Update(ids(&updated), batch(&rows[..updated.len()], &[])),
            RowEdit::Insert(batch(&rows[updated.len()..], &[])),
        ];
        self.table
            .edit()?
            .edit(RowStatement::Merge, stream::iter(edits).map(Ok).boxed())
            .await
            .map(drop)
    }
}

/// Turns the features on, or once they are changes a column. `id` and `key` keep their names.
async fn alter(table: &Table, way: u8, kind: Kind) -> Result<()> {
    let last = table.schema().columns().fields()[3..]
        .last()
        .map(|column| vec![column.name().clone()]);
    let features = [
        ("delta.columnMapping.mode", "name"),
        ("delta.enableTypeWidening", "true"),
        ("delta.enableDeletionVectors", "true"),
        ("delta.enableChangeDataFeed", "true"),
    ];
    let features = features[..2 + usize::from(way % 3)]
        .iter()
        .map(|(name, value)| (name.to_string(), Some(value.to_string())));
    let alteration = match (way / 3 % 4, last) {
        _ if kind.1 == "iceberg" && way.is_multiple_of(3) => Alteration::SetProperties(
            [(
                "write.delete.mode".to_owned(),
                Some("merge-on-read".to_owned()),
            )]
            .into(),
        ),
        (0, Some(column)) => Alteration::Rename(column.clone(), format!("{}_{way}", column[0])),
        (1, Some(column)) => Alteration::Drop(column),
        (2, _) => Alteration::Widen(vec!["key".to_owned()], DataType::Int64),
        _ => Alteration::Widen(vec!["id".to_owned()], DataType::Int64),
    };
    match table.history()?.alter(alteration).await {
        Err(error) if *error.kind() == ErrorKind::Unsupported => {
            table
                .history()?
                .alter(Alteration::SetProperties(features.collect()))
                .await
        }
        outcome => outcome,
    }
}

async fn write(
    table: &TableDefinition,
    rows: RecordBatch,
    mode: WriteMode,
    advance: Option<Advance>,
    cx: &ReadContext,
) -> Result<()> {
    let schema = TableSchema::new(rows.schema().fields().clone()).partitioned_by(["k"])?;
    let job = connectors()
        .write(table, &WriteRequest::new(schema, mode), cx)
        .await?;
    let mut writer = job.writers().create(Task::new(0), DataFormat::Columnar, cx);
    writer.write_columns(rows).await?;
    job.commit(&[writer.commit().await?], advance.as_ref())
        .await
        .map(drop)
}

pub(super) async fn scan(
    table: &TableDefinition,
    filter: Option<Filter>,
    cx: &ReadContext,
) -> Result<Vec<Row>> {
    let Some(table) = if_found(connectors().open(table, cx).await)? else {
        return Ok(Vec::new());
    };
    let rows = rows_of(&table, filter, cx)
        .await?
        .into_iter()
        .map(|(row, _)| row);
    Ok(rows
        .filter(|row| filter.is_none_or(|filter| filter.keeps(row)))
        .collect())
}

/// The rows in order, each with its id if it has one. The filter may leave some in that fail it.
async fn rows_of(
    table: &Table,
    filter: Option<Filter>,
    cx: &ReadContext,
) -> Result<Vec<(Row, i64)>> {
    let mut query = Query::new((0..table.schema().columns().fields().len()).collect());
    query.conditions.extend(filter.map(|filter| match filter {
        Filter::Partition(partition) => {
            Predicate::compare("k", Comparison::Eq, partition.to_string()).into()
        }
        Filter::IdBelow(limit) => Predicate::compare("id", Comparison::Lt, limit).into(),
    }));
    let (plan, mut rows) = (table.plan(&query, cx)?, Vec::new());
    let mut batches = plan.rows(cx);
    while let Some(batch) = batches.try_next().await? {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| cast(column, &DataType::Int64))
            .collect::<Result<_, _>>()?;
        let columns = Vec::from_iter(
            columns
                .iter()
                .map(|column| column.as_primitive::<Int64Type>()),
        );
        let (further, ids) =
            columns[3..].split_at(columns.len() - 3 - usize::from(table.edit().is_ok()));
        for index in 0..batch.num_rows() {
            let row = (columns[0].value(index), columns[1].value(index) as u8);
            assert_eq!(columns[2].value(index), key(&row));
            assert!(
                further
                    .iter()
                    .all(|column| column.is_null(index) || column.value(index) == row.0)
            );
            rows.push((row, ids.first().map_or(0, |ids| ids.value(index))));
        }
    }
    rows.sort_unstable();
    Ok(rows)
}

/// The names of the columns that an append has beside the declared ones. They hold its ids.
fn further(rows: &[Row], adds_column: bool, kind: Kind) -> Vec<String> {
    // A statement that would lose a column of a folder's file is refused.
    let names = ["spare".to_owned(), format!("since_{}", rows[0].0)].into_iter();
    names
        .take(if kind.0 == Shape::Folder {
            0
        } else {
            1 + usize::from(adds_column)
        })
        .collect()
}

fn batch(rows: &[Row], further: &[String]) -> RecordBatch {
    let numbers = |of: fn(&Row) -> i64| {
        Arc::new(Int32Array::from_iter_values(
            rows.iter().map(|row| of(row) as i32),
        )) as ArrayRef
    };
    let partitions = Arc::new(StringArray::from_iter_values(
        rows.iter().map(|row| row.1.to_string()),
    ));
    let declared = [
        ("id", numbers(|row| row.0)),
        ("k", partitions),
        ("key", numbers(key)),
    ];
    let further = further
        .iter()
        .map(|name| (name.as_str(), numbers(|row| row.0)));
    RecordBatch::try_from_iter(declared.into_iter().chain(further)).unwrap()
}

//! One epoch's rows on their way through the transform into the sink, less the bad records.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::Fields;
use arrow::json::LineDelimitedWriter;
use lakehead_connector::{
    Advance, BAD_REASON, BAD_RECORD, Connectors, DataFormat, Error, ErrorKind, Job, Origin,
    ReadContext, Result, Row, Stream, TableDefinition, TableSchema, Task, TaskWriter, WriteMode,
    WriteRequest, find_field, same_name,
};

use crate::plan::Plan;
use crate::rejects::Reject;

/// A job on the sink, for as long as the source's columns stay as they are.
pub(crate) struct Sinking {
    pub(crate) job: Job,
    /// The positions of the transform's columns that are written. One that has no type yet is not.
    written: Vec<usize>,
}

impl Sinking {
    /// `None` if no column has a type yet.
    pub(crate) async fn begin(
        connectors: &Connectors,
        table: &TableDefinition,
        plan: &Plan,
        cx: &ReadContext,
    ) -> Result<Option<Self>> {
        let given = plan.step.columns();
        if given.fields().iter().all(|it| it.data_type().is_null()) {
            return Ok(None);
        }
        let names: Vec<_> = given.fields().iter().map(|it| it.name().as_str()).collect();
        if let Some(key) = table
            .keys
            .iter()
            .find(|it| find_field(given.fields(), &it.name).is_none())
        {
            return Err(Error::invalid(format!(
                "the partition key {} is not among the columns, which are {}. Make it with --select, or declare it with --schema.",
                key.name,
                names.join(", ")
            )));
        }
        let is_written = |&it: &usize| {
            !given.field(it).data_type().is_null()
                || table.keys.iter().any(|key| same_name(&key.name, names[it]))
        };
        let written: Vec<_> = (0..names.len()).filter(is_written).collect();
        let schema = TableSchema::new(given.project(&written)?.fields)
            .partitioned_by(table.keys.iter().map(|it| &it.name))?;
        let job = connectors
            .write(table, &WriteRequest::new(schema, WriteMode::Append), cx)
            .await?;
        Ok(Some(Self { job, written }))
    }
}

pub(crate) struct Landing<'a> {
    stream: &'a Stream,
    plan: &'a Plan,
    metadata: &'a Fields,
    sink: Option<(&'a Sinking, TaskWriter)>,
    /// `None` if a bad record stops the job.
    pub(crate) rejects: Option<Vec<Reject>>,
    /// The rows that were written, and the records that were read.
    pub(crate) rows: u64,
    pub(crate) records: u64,
    /// Where the epoch started, for a source that cannot say where a record is from.
    start: String,
}

pub(crate) struct Setting<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) plan: &'a Plan,
    pub(crate) metadata: &'a Fields,
    pub(crate) sets_aside: bool,
    pub(crate) cx: &'a ReadContext,
}

impl<'a> Landing<'a> {
    pub(crate) fn new(
        setting: &Setting<'a>,
        sinking: Option<&'a Sinking>,
        epoch: u64,
        start: &str,
    ) -> Self {
        let Setting {
            stream,
            plan,
            metadata,
            sets_aside,
            cx,
        } = *setting;
        let sink = sinking.map(|it| {
            (
                it,
                it.job
                    .writers()
                    .create(Task::in_epoch(0, epoch), DataFormat::Columnar, cx),
            )
        });
        Self {
            stream,
            plan,
            metadata,
            sink,
            rejects: sets_aside.then(Vec::new),
            rows: 0,
            records: 0,
            start: start.to_owned(),
        }
    }

    pub(crate) async fn take(&mut self, mut batch: RecordBatch) -> Result<()> {
        self.records += batch.num_rows() as u64;
        if let Some(reasons) = self
            .metadata(&batch, BAD_REASON)
            .filter(|it| it.null_count() < it.len())
            .cloned()
        {
            let (texts, records) = (
                reasons.as_string_opt::<i32>(),
                self.metadata(&batch, BAD_RECORD).cloned(),
            );
            for row in (0..reasons.len()).filter(|&it| reasons.is_valid(it)) {
                let record = records
                    .as_ref()
                    .and_then(|it| it.as_binary_opt::<i32>())
                    .map(|it| it.value(row).to_vec());
                self.reject(
                    &batch.slice(row, 1),
                    texts.map_or("", |it| it.value(row)).to_owned(),
                    record,
                )?;
            }
            batch = filter_record_batch(&batch, &is_null(&reasons)?)?;
        }
        // Rows that fail together are halved until the bad ones stand alone.
        let mut parts = vec![batch];
        while let Some(part) = parts.pop() {
            match (self.write(&part).await, part.num_rows()) {
                (Err(error), 1) if *error.kind() == ErrorKind::Invalid => {
                    self.reject(&part, error.to_string(), None)?
                }
                (Err(error), rows @ 2..) if *error.kind() == ErrorKind::Invalid => {
                    parts.extend([
                        part.slice(rows / 2, rows - rows / 2),
                        part.slice(0, rows / 2),
                    ]);
                }
                (outcome, _) => outcome?,
            }
        }
        Ok(())
    }

    async fn write(&mut self, part: &RecordBatch) -> Result<()> {
        if part.num_rows() == 0 {
            return Ok(());
        }
        let Some((sinking, writer)) = &mut self.sink else {
            return Err(Error::invalid(
                "it has no value, and there is no table yet. Declare the columns with --schema.",
            ));
        };
        let rows = self
            .plan
            .step
            .apply(part)
            .await?
            .project(&sinking.written)?;
        let count = rows.num_rows() as u64;
        writer
            .write_columns(rows)
            .await
            .map(|()| self.rows += count)
    }

    fn reject(&mut self, row: &RecordBatch, reason: String, record: Option<Vec<u8>>) -> Result<()> {
        let own = self.plan.source.columns().fields().len();
        let metadata = Row::from_columns(&row.project(&Vec::from_iter(own..row.num_columns()))?)?;
        let record = record.map_or_else(|| to_json(&row.project(&Vec::from_iter(0..own))?), Ok)?;
        let origin = metadata
            .first()
            .and_then(|it| self.stream.locate(it))
            .unwrap_or_else(|| {
                let (shown, source) = (
                    String::from_utf8_lossy(&record),
                    self.stream.identity().unwrap_or_default(),
                );
                let number = self.rejects.as_ref().map_or(0, Vec::len);
                Origin::new(
                    format!("the row {shown:.200} of {source}"),
                    format!("{}:{number}", self.start),
                )
            });
        match &mut self.rejects {
            Some(rejects) => rejects.push(Reject {
                origin,
                reason,
                record,
            }),
            None => {
                let (place, reason) = (origin.place, reason.trim_end_matches('.'));
                return Err(Error::invalid(format!(
                    "{place}: {reason}. Once that is mended, run this again. To set bad records aside and go on, add --rejects FILE."
                )));
            }
        }
        Ok(())
    }

    /// It goes by position, since a record may have a field of the same name.
    fn metadata<'b>(&self, batch: &'b RecordBatch, name: &str) -> Option<&'b Arc<dyn Array>> {
        batch
            .columns()
            .get(self.plan.source.columns().fields().len() + self.metadata.find(name)?.0)
    }

    /// Returns false if there is no table to commit to yet.
    pub(crate) async fn commit(self, advance: Option<&Advance>) -> Result<bool> {
        let Some((sinking, writer)) = self.sink else {
            return Ok(false);
        };
        sinking
            .job
            .commit(&[writer.commit().await?], advance)
            .await
            .map(|_| true)
    }

    pub(crate) async fn abort(self) {
        if let Some((_, writer)) = self.sink {
            // No reader sees what is left behind, and the sink clears it in time.
            let _ = writer.abort().await;
        }
    }
}

fn to_json(row: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(row)?;
    Ok(writer.into_inner().trim_ascii_end().to_vec())
}

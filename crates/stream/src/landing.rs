//! One epoch's rows on their way through the transform into the sink, less the bad records.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, AsArray, RecordBatch, make_array};
use arrow::compute::{filter_record_batch, is_null, partition};
use arrow::datatypes::Fields;
use arrow::json::LineDelimitedWriter;
use lakehead_connector::{
    Advance, BAD_REASON, BAD_RECORD, CHANGE_TYPE, ChangeType, DataFormat, Error, ErrorKind, Origin,
    ReadContext, Result, Row, Task,
};
use lakehead_planner::{Stream, TaskWriter};

use crate::plan::Plan;
use crate::rejects::Reject;
use crate::sinking::Sinking;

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
        let sink = sinking.map(|sinking| {
            (
                sinking,
                sinking
                    .job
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
            .filter(|reasons| reasons.null_count() < reasons.len())
            .cloned()
        {
            let (texts, records) = (
                reasons.as_string_opt::<i32>(),
                self.metadata(&batch, BAD_RECORD).cloned(),
            );
            for row in (0..reasons.len()).filter(|&row| reasons.is_valid(row)) {
                let record = records
                    .as_ref()
                    .and_then(|records| records.as_binary_opt::<i32>())
                    .map(|records| records.value(row).to_vec());
                self.reject(
                    &batch.slice(row, 1),
                    texts.map_or("", |texts| texts.value(row)).to_owned(),
                    record,
                )?;
            }
            batch = filter_record_batch(&batch, &is_null(&reasons)?)?;
        }
        // Rows that fail together are halved until the bad ones stand alone.
        let mut parts = match self.metadata(&batch, CHANGE_TYPE) {
            Some(types) => {
                let runs = partition(std::slice::from_ref(types))?.ranges();
                runs.into_iter()
                    .rev()
                    .map(|run| batch.slice(run.start, run.len()))
                    .collect()
            }
            None => vec![batch],
        };
        while let Some(part) = parts.pop() {
            match (self.write(&part).await, part.num_rows()) {
                (Err(error), 1) if *error.kind() == ErrorKind::Invalid => {
                    if self.fails_for_any_row(&part, &error).await {
                        return Err(error.at("no record can pass the query"));
                    }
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

    /// All the rows of `part` have one type of change.
    async fn write(&mut self, part: &RecordBatch) -> Result<()> {
        if part.num_rows() == 0 {
            return Ok(());
        }
        let change = self
            .metadata(part, CHANGE_TYPE)
            .and_then(|types| ChangeType::named(types.as_string_view_opt()?.value(0)));
        let Some((sinking, writer)) = &mut self.sink else {
            return Err(Error::invalid(
                "it has no value, and there is no table yet. Declare the columns with --schema.",
            ));
        };
        let rows = self.plan.step.apply(part).await?;
        let fitted = sinking.fit(&rows, &self.plan.source)?;
        if change.is_some_and(ChangeType::removes) {
            writer.delete(fitted).await?;
            self.rows += rows.num_rows() as u64 * u64::from(change == Some(ChangeType::Delete));
            return Ok(());
        }
        writer.write_columns(fitted).await?;
        sinking.note(&rows);
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    /// Whether the query is at fault for the `error` of a `row`: it gives the same for a row of
    /// nulls, and for one of zeros and empty texts.
    async fn fails_for_any_row(&mut self, row: &RecordBatch, error: &Error) -> bool {
        for has_values in [false, true] {
            let column = |own: &Arc<dyn Array>| {
                let null = ArrayData::new_null(own.data_type(), 1);
                let zero = has_values.then(|| null.clone().into_builder().nulls(None).build().ok());
                make_array(zero.flatten().unwrap_or(null))
            };
            let Ok(probe) =
                RecordBatch::try_new(row.schema(), row.columns().iter().map(column).collect())
            else {
                return false;
            };
            if !self
                .plan
                .step
                .apply(&probe)
                .await
                .is_err_and(|other| other.to_string() == error.to_string())
            {
                return false;
            }
        }
        true
    }

    fn reject(&mut self, row: &RecordBatch, reason: String, record: Option<Vec<u8>>) -> Result<()> {
        let own = self.plan.source.columns().fields().len();
        let metadata = Row::from_columns(&row.project(&Vec::from_iter(own..row.num_columns()))?)?;
        let record = record.map_or_else(|| to_json(&row.project(&Vec::from_iter(0..own))?), Ok)?;
        let origin = metadata
            .first()
            .and_then(|row| self.stream.locate(row))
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
                    "{place}: {reason}. Once that is fixed, run this again. To set bad records aside and go on, add --rejects FILE."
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

//! One epoch's rows on their way through the transform into the sink, less the bad records.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::{filter_record_batch, is_null, partition};
use arrow::datatypes::Fields;
use futures::TryStreamExt;
use lakehead_connector::{
    Advance, BAD_REASON, CHANGE_TYPE, ChangeType, DataFormat, Error, ErrorKind, Origin,
    ReadContext, Result, Row, Task, UNCHANGED,
};
use lakehead_planner::{Stream, TaskWriter};

use crate::mirror::{Mirror, change_types};
use crate::plan::Plan;
use crate::rejects::Reject;
use crate::sinking::Sinking;
use crate::unchanged::{EpochRows, any_names};

/// What stays the same from one epoch to the next, until the job is planned again.
pub(crate) struct Setting<'a> {
    pub(crate) stream: &'a Stream,
    /// The stream's name in the table, unless it has no position.
    pub(crate) name: Option<String>,
    pub(crate) plan: &'a Plan,
    /// `None` while there is no table, and no column to make one of.
    pub(crate) sinking: Option<&'a Sinking>,
    pub(crate) mirror: Option<Mirror<'a>>,
    pub(crate) metadata: &'a Fields,
    pub(crate) sets_aside: bool,
    pub(crate) cx: &'a ReadContext,
}

impl Setting<'_> {
    fn writer(&self, task: Task) -> Option<TaskWriter> {
        Some(
            self.sinking?
                .job
                .writers()
                .create(task, DataFormat::Columnar, self.cx),
        )
    }

    /// Where a column of the metadata is. A record may have a field of the same name.
    fn position(&self, name: &str) -> Option<usize> {
        Some(self.plan.source.columns().fields().len() + self.metadata.find(name)?.0)
    }

    fn column<'b>(&self, batch: &'b RecordBatch, name: &str) -> Option<&'b ArrayRef> {
        batch.columns().get(self.position(name)?)
    }
}

pub(crate) struct Landing<'a> {
    setting: &'a Setting<'a>,
    task: Task,
    writer: Option<TaskWriter>,
    /// They are kept only for a source that leaves values out.
    earlier: Option<EpochRows>,
    pub(crate) rejects: Vec<Reject>,
    /// The rows that were written, and the records that were read.
    pub(crate) rows: u64,
    pub(crate) records: u64,
    /// Where the epoch started, for a source that cannot say where a record is from.
    start: String,
}

/// What is done with some rows.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Add,
    /// They are added, and any that the query leaves out is deleted, since it may have passed before.
    Replace,
    Remove {
        counts: bool,
    },
}

impl<'a> Landing<'a> {
    pub(crate) fn new(setting: &'a Setting<'a>, epoch: u64, start: &str) -> Self {
        let task = Task::in_epoch(0, epoch);
        Self {
            setting,
            task,
            writer: setting.writer(task),
            earlier: setting.position(UNCHANGED).map(EpochRows::new),
            rejects: Vec::new(),
            rows: 0,
            records: 0,
            start: start.to_owned(),
        }
    }

    pub(crate) async fn take(&mut self, mut batch: RecordBatch) -> Result<()> {
        let setting = self.setting;
        self.records += batch.num_rows() as u64;
        if let Some(reasons) = setting
            .column(&batch, BAD_REASON)
            .filter(|reasons| reasons.null_count() < reasons.len())
            .cloned()
        {
            let texts = reasons.as_string_opt::<i32>();
            for row in (0..reasons.len()).filter(|&row| reasons.is_valid(row)) {
                self.reject(
                    &batch.slice(row, 1),
                    texts.map_or("", |texts| texts.value(row)).to_owned(),
                )?;
            }
            let is_sound = is_null(&reasons)?;
            batch = match setting.mirror.as_ref().zip(setting.position(CHANGE_TYPE)) {
                Some((mirror, types)) => mirror.sound_changes(&batch, types, &is_sound)?,
                None => filter_record_batch(&batch, &is_sound)?,
            };
        }
        let Some(types) = setting.column(&batch, CHANGE_TYPE) else {
            return self.write_all(batch, Action::Add).await;
        };
        let changes = change_types(types)?;
        if let Some(mirror) = &setting.mirror {
            return self.mirror(mirror, batch, &changes).await;
        }
        if setting.stream.primary_key().is_some()
            && changes.iter().any(|change| *change != ChangeType::Insert)
        {
            return Err(Error::unsupported("the source updates and deletes rows, and neither it nor the table has a primary key.")
                .with_hint("Land it in a new table, with --primary-key."));
        }
        for run in partition(std::slice::from_ref(types))?.ranges() {
            let action = match changes[run.start] {
                ChangeType::Truncate => {
                    return Err(Error::unsupported(
                        "the source was truncated, and only a table with its primary key can follow that",
                    ));
                }
                change if change.removes() => Action::Remove {
                    counts: change == ChangeType::Delete,
                },
                _ => Action::Add,
            };
            self.write_all(batch.slice(run.start, run.len()), action)
                .await?;
        }
        Ok(())
    }

    async fn mirror(
        &mut self,
        mirror: &Mirror<'_>,
        mut batch: RecordBatch,
        mut changes: &[ChangeType],
    ) -> Result<()> {
        if let Some(last) = changes
            .iter()
            .rposition(|change| *change == ChangeType::Truncate)
        {
            self.truncate(mirror).await?;
            changes = &changes[last + 1..];
            batch = batch.slice(last + 1, changes.len());
        }
        if let Some(earlier) = &mut self.earlier {
            batch = earlier
                .complete(batch, changes, mirror, self.setting.plan.step.as_ref())
                .await?;
        }
        if changes.iter().all(|change| *change == ChangeType::Insert) {
            return self.write_all(batch, Action::Add).await;
        }
        let [removed, present] = mirror.outcome(&batch, changes)?;
        self.write_all(removed, Action::Remove { counts: true })
            .await?;
        self.write_all(present, Action::Replace).await
    }

    /// Deletes every key, so that the table is emptied in the commit that has the rows which follow.
    async fn truncate(&mut self, mirror: &Mirror<'_>) -> Result<()> {
        mirror.check_is_alone(self.setting.name.as_deref()).await?;
        self.task.id += 1;
        if let Some(old) = std::mem::replace(&mut self.writer, self.setting.writer(self.task)) {
            old.abort().await?;
        }
        (self.rows, self.earlier) = (0, self.setting.position(UNCHANGED).map(EpochRows::new));
        let mut keys = mirror.read(&[], None).await?;
        while let Some((sinking, writer)) = self.setting.sinking.zip(self.writer.as_mut())
            && let Some(keys) = keys.try_next().await?
        {
            writer.delete(sinking.padded(&keys)?).await?;
        }
        Ok(())
    }

    /// Rows that fail together are halved until the bad ones stand alone.
    async fn write_all(&mut self, rows: RecordBatch, action: Action) -> Result<()> {
        let mut parts = Vec::from_iter((rows.num_rows() > 0).then_some(rows));
        while let Some(part) = parts.pop() {
            match (self.write(&part, action).await, part.num_rows()) {
                (Err(error), 1) if *error.kind() == ErrorKind::Invalid => {
                    if self.fails_for_any_row(&part, &error).await {
                        return Err(error.at("no record can pass the query"));
                    }
                    self.reject(&part, error.to_string())?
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

    async fn write(&mut self, part: &RecordBatch, action: Action) -> Result<()> {
        let Setting { plan, mirror, .. } = self.setting;
        let Some((sinking, writer)) = self.setting.sinking.zip(self.writer.as_mut()) else {
            return Err(Error::invalid(
                "it has no value, and there is no table yet. Declare the columns with --schema.",
            ));
        };
        if let Action::Remove { counts } = action {
            // A row that has only its key must not meet the query's conditions.
            let keys = match mirror {
                Some(mirror) => sinking.padded(&mirror.keys(part)?)?,
                None => sinking.fit(&plan.step.apply(part).await?, &plan.source)?,
            };
            let count = keys.num_rows() as u64;
            return writer
                .delete(keys)
                .await
                .map(|()| self.rows += count * u64::from(counts));
        }
        let rows = plan.step.apply(part).await?;
        let matters = |name: &&str| rows.num_rows() > 0 || plan.step.examines(name);
        if let Some(name) = self
            .setting
            .column(part, UNCHANGED)
            .and_then(|lists| any_names(lists).find(matters))
        {
            return Err(Error::invalid(format!("the source has left out the value of {name}, which did not change, and the table does not have it."))
                .with_hint("Have the source send whole rows, as PostgreSQL does with REPLICA IDENTITY FULL"));
        }
        writer
            .write_columns(sinking.fit(&rows, &plan.source)?)
            .await?;
        sinking.note(&rows);
        self.rows += rows.num_rows() as u64;
        match mirror
            .as_ref()
            .filter(|_| action == Action::Replace && rows.num_rows() != part.num_rows())
        {
            Some(mirror) => {
                writer
                    .delete(sinking.padded(&mirror.keys(&mirror.left_out(part, &rows)?)?)?)
                    .await
            }
            None => Ok(()),
        }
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
                .setting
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

    fn reject(&mut self, row: &RecordBatch, reason: String) -> Result<()> {
        let (stream, own) = (
            self.setting.stream,
            self.setting.plan.source.columns().fields().len(),
        );
        let metadata = row.project(&Vec::from_iter(own..row.num_columns()))?;
        let origin = |record: &[u8]| {
            let located = Row::from_columns(&metadata)
                .ok()
                .and_then(|rows| stream.locate(rows.first()?));
            located.unwrap_or_else(|| {
                let (shown, source) = (
                    String::from_utf8_lossy(record),
                    stream.identity().unwrap_or_default(),
                );
                Origin::new(
                    format!("the row {shown:.200} of {source}"),
                    format!("{}:{}", self.start, self.rejects.len()),
                )
            })
        };
        let reject = Reject::new(
            &row.project(&Vec::from_iter(0..own))?,
            &metadata,
            reason,
            origin,
        )?;
        if !self.setting.sets_aside {
            let (place, reason) = (reject.origin.place, reject.reason.trim_end_matches('.'));
            return Err(Error::invalid(format!(
                "{place}: {reason}. Once that is fixed, run this again. To set bad records aside and go on, add --rejects FILE."
            )));
        }
        self.rejects.push(reject);
        Ok(())
    }

    /// Returns false if there is no table to commit to yet.
    pub(crate) async fn commit(self, advance: Option<&Advance>) -> Result<bool> {
        let Some((sinking, writer)) = self.setting.sinking.zip(self.writer) else {
            return Ok(false);
        };
        sinking
            .job
            .commit(&[writer.commit().await?], advance)
            .await
            .map(|_| true)
    }

    pub(crate) async fn abort(self) {
        if let Some(writer) = self.writer {
            // No reader sees what is left behind, and the sink clears it in time.
            let _ = writer.abort().await;
        }
    }
}

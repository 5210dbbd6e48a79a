//! The one way in which `UPDATE`, `DELETE` and `MERGE` become a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    ChangeType, DataReader, EditRows, Error, Partition, PartitionFilter, Result, RowCounts,
    RowEdit, RowStatement, TableSchema,
};
use roaring::RoaringTreemap;

use super::ReadFiles;
use super::remove::Removal;
use crate::feed::with_label;
use crate::rules::shown;
use crate::split::row_id;
use crate::{
    Change, DataFile, Layout, Operation, PartitionedWriter, Pick, Purpose, RowIds, Rules, Snapshot,
    TableFormat, Transaction,
};

/// How many of a row's columns a message shows.
const SHOWN_COLUMNS: usize = 3;

/// Edits the rows of one snapshot, which scans have numbered with its [ids](Editor::ids).
pub struct Editor {
    table: Arc<dyn TableFormat>,
    base: Arc<dyn Snapshot>,
    files: Box<dyn ReadFiles>,
    layout: Arc<Layout>,
    schema: TableSchema,
    ids: RowIds,
    /// What new rows must meet.
    rules: Rules,
}

/// The rows of one file that go.
#[derive(Default)]
struct Marks {
    deleted: RoaringTreemap,
    updated: RoaringTreemap,
}

/// By the number of their file.
type Marked = BTreeMap<usize, Marks>;

impl Editor {
    /// An editor of `base`, whose `files` have the columns of `layout`, which new ones are written in.
    pub fn new(
        table: Arc<dyn TableFormat>,
        base: Arc<dyn Snapshot>,
        files: impl ReadFiles + 'static,
        layout: Layout,
    ) -> Self {
        Self {
            table,
            base,
            files: Box::new(files),
            schema: layout.schema.clone().followed_by(row_id()),
            rules: layout.rules.clone(),
            layout: Arc::new(layout),
            ids: RowIds::default(),
        }
    }

    /// Has new rows meet these `rules` in place of the table's own, for a format that keeps none.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// The table's columns, and the rows' ids.
    pub fn schema(&self) -> &TableSchema {
        &self.schema
    }

    /// What gives the rows those.
    pub fn ids(&self) -> &RowIds {
        &self.ids
    }

    async fn run(&self, statement: RowStatement, edits: DataReader<RowEdit>) -> Result<RowCounts> {
        let operation = match statement {
            RowStatement::Delete => Operation::Delete,
            RowStatement::Truncate => Operation::Truncate,
            RowStatement::Update => Operation::Update,
            _ => Operation::Merge,
        };
        let mut transaction =
            Transaction::new(self.table.as_ref(), Arc::clone(&self.base), operation)
                .adding(Arc::clone(&self.layout), Vec::new());
        let scope = self
            .write(statement, edits, &mut transaction.change)
            .await
            .and_then(|()| self.scope(&transaction.change));
        let counts = transaction.change.counts.unwrap_or_default();
        match scope {
            Ok(_) if counts == RowCounts::default() => {}
            Ok(scope) => _ = transaction.within(Arc::new(scope)).commit().await?,
            Err(error) => return transaction.abort().map(|()| Err(error)).await,
        }
        Ok(counts)
    }

    /// The partitions in which another writer's changes count. What a `MERGE` does not find depends on them all.
    fn scope(&self, change: &Change) -> Result<PartitionFilter> {
        let keys = self.layout.schema.keys();
        let touched = change
            .removed
            .iter()
            .map(|file| Partition::new(file.partition.clone()));
        match change.operation {
            Operation::Merge => Ok(PartitionFilter::all(keys)),
            _ => PartitionFilter::only(keys, &Vec::from_iter(touched)),
        }
    }

    /// Writes all the files of `change`, which owns each as soon as it is there.
    async fn write(
        &self,
        statement: RowStatement,
        edits: DataReader<RowEdit>,
        change: &mut Change,
    ) -> Result<()> {
        let cx = &self.table.location().cx;
        let writer = |purpose, task| PartitionedWriter::new(&self.layout, purpose, task, cx);
        let mut writers = [writer(Purpose::Update, 1)?, writer(Purpose::Load, 2)?];
        let mut outcome = self.pour(statement, edits, &mut writers).await;
        let mut new = Vec::new();
        for writer in writers {
            match writer
                .finish_after(outcome.as_ref().map(drop).map_err(Error::clone), None)
                .await
            {
                Ok(files) => new.push(files),
                Err(error) => outcome = Err(error),
            }
        }
        change.added = new.concat();
        let (marked, counts) = outcome?;
        change.counts = Some(counts);
        let marked: Vec<_> = marked
            .into_iter()
            .map(|(number, marks)| Ok((self.ids.file(number)?, marks)))
            .collect::<Result<_>>()?;
        // With a primary key, the commit may displace further rows. Its deletion vectors then tell of them all.
        let feed = self
            .files
            .versioned()
            .filter(|_| !marked.is_empty() && !self.layout.has_primary_key());
        if let Some(layout) = feed
            .and_then(|snapshot| snapshot.feed_layout())
            .transpose()?
        {
            change.feed = self.write_feed(&marked, &new, Arc::new(layout)).await?;
        }
        let rows = marked
            .into_iter()
            .map(|(file, marks)| (file, marks.deleted | marks.updated));
        Removal::new(self.files.as_ref(), rows.collect(), &self.layout, cx)
            .await?
            .join(change);
        // A folder has its columns only in its files.
        let may_be_empty = change.added.is_empty()
            && (statement == RowStatement::Truncate || self.layout.schema.keys().is_empty());
        if let Some(last) = change
            .removed
            .last()
            .filter(|_| may_be_empty && self.files.versioned().is_none())
        {
            change.added = writer(Purpose::Load, 0)?
                .finish(Some(&last.partition))
                .await?;
        }
        Ok(())
    }

    async fn pour(
        &self,
        statement: RowStatement,
        mut edits: DataReader<RowEdit>,
        [updates, inserts]: &mut [PartitionedWriter; 2],
    ) -> Result<(Marked, RowCounts)> {
        let checker = self
            .rules
            .checker(self.layout.schema.columns(), &self.table.location().cx)?;
        let admit = |rows: &RecordBatch| self.layout.admit(rows, &checker);
        let (mut marked, mut counts) = (Marked::new(), RowCounts::default());
        while let Some(edit) = edits.try_next().await? {
            let repeated = match edit {
                RowEdit::Delete(ids) => mark(&mut marked, &ids, false),
                RowEdit::Update(ids, rows) => {
                    updates.write(&admit(&rows)?).await?;
                    mark(&mut marked, &ids, true)
                }
                RowEdit::Insert(rows) => {
                    counts.inserted += rows.num_rows() as u64;
                    inserts.write(&admit(&rows)?).await.map(|()| None)?
                }
            };
            if let Some(id) = repeated.filter(|_| statement != RowStatement::Delete) {
                return Err(self.edited_twice(id).await?);
            }
        }
        counts.deleted = marked.values().map(|marks| marks.deleted.len()).sum();
        counts.updated = marked.values().map(|marks| marks.updated.len()).sum();
        Ok((marked, counts))
    }

    async fn edited_twice(&self, id: i64) -> Result<Error> {
        let (number, position) = RowIds::place(id);
        let rows: Vec<_> = self
            .files
            .read(&self.ids.file(number)?, Pick::Only([position].into()))
            .try_collect()
            .await?;
        let values = rows
            .iter()
            .filter(|row| row.num_rows() > 0)
            .flat_map(|row| row.schema_ref().fields().iter().zip(row.columns()));
        let values = values
            .take(SHOWN_COLUMNS)
            .map(|(column, values)| format!("{} = {:.60}", column.name(), shown(values, 0)));
        Ok(Error::invalid(format!(
            "more than one source row matches the same row of {}, which has {}.",
            self.table.location().root,
            Vec::from_iter(values).join(", ")
        ))
        .with_hint("Nothing was changed. Leave one source row for each, as QUALIFY row_number() OVER (…) = 1 does."))
    }

    /// `new` has the files of the updated rows, and those of the inserted.
    async fn write_feed(
        &self,
        marked: &[(DataFile, Marks)],
        new: &[Vec<DataFile>],
        layout: Arc<Layout>,
    ) -> Result<Vec<DataFile>> {
        let mut parts = Vec::new();
        for (file, Marks { deleted, updated }) in marked {
            let labelled = [
                (deleted, ChangeType::Delete),
                (updated, ChangeType::UpdatePreimage),
            ];
            let labelled = labelled.into_iter().filter(|(rows, _)| !rows.is_empty());
            parts.extend(
                labelled.map(|(rows, label)| (self.files.read(file, Pick::only(rows)), label)),
            );
        }
        for (files, label) in new
            .iter()
            .zip([ChangeType::UpdatePostimage, ChangeType::Insert])
        {
            parts.extend(
                files
                    .iter()
                    .map(|file| (self.files.read(file, Pick::Live), label)),
            );
        }
        let columns = layout.schema.columns();
        let labelled = |(rows, label): (DataReader<RecordBatch>, ChangeType)| {
            let columns = Arc::clone(columns);
            rows.map(move |rows| with_label(&rows?, label, &columns))
                .boxed()
        };
        let parts = Vec::from_iter(parts.into_iter().map(labelled));
        let writer = PartitionedWriter::new(&layout, Purpose::Feed, 0, &self.table.location().cx)?;
        writer.write_all(stream::iter(parts).flatten()).await
    }
}

/// Returns one of `ids` that was marked already, if any was.
fn mark(marked: &mut Marked, ids: &Int64Array, is_update: bool) -> Option<i64> {
    let mut repeated = None;
    for &id in ids.values() {
        let (number, position) = RowIds::place(id);
        let Marks { deleted, updated } = marked.entry(number).or_default();
        let (own, other) = if is_update {
            (updated, deleted)
        } else {
            (deleted, updated)
        };
        if other.contains(position) || !own.insert(position) {
            repeated = Some(id);
        }
    }
    repeated
}

impl EditRows for Editor {
    fn edit(
        &self,
        statement: RowStatement,
        edits: DataReader<RowEdit>,
    ) -> BoxFuture<'_, Result<RowCounts>> {
        self.run(statement, edits).boxed()
    }
}

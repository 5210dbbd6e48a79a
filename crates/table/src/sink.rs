//! A sink for any table format.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use lakehead_connector::{
    Advance, Committed, Error, Export, Partition, PartitionFilter, ReadContext, Result, Sink, Size,
    TableDefinition, WriteMode, WriteRequest, find_field,
};

use crate::maintenance::widen_columns;
use crate::versions::check_has_no_log;
use crate::{
    At, Change, DataFile, INFERRED_TYPES, Layout, OpenFormat, Operation, Placement, Positions,
    Purpose, Rules, Snapshot, Step, TableFormat, TableWriters, Transaction, Values, Written,
    attempt, declared, hive, rerun,
};

/// A job that writes a table in the format `F`, which it makes if there is none.
pub struct TableSink<F> {
    table: F,
    job: WriteJob,
}

impl<F: OpenFormat> Sink for TableSink<F> {
    type Source = F::Source;
    type Factory = TableWriters;

    /// Each commit makes a file in each partition, and nothing merges them unasked.
    const INTERVAL: Duration = Duration::from_secs(5);

    const REGISTERS_PARTITIONS: bool = true;
    const IS_FOLDER: bool = true;

    async fn export(table: &TableDefinition, cx: &ReadContext) -> Result<Option<Box<dyn Export>>> {
        F::export(table, cx).await
    }

    async fn create(definition: &TableDefinition, cx: &ReadContext) -> Result<()> {
        if definition.columns.is_empty() || !F::KEEPS_COLUMNS {
            return Ok(());
        }
        let table = F::open(definition, cx).await?;
        let vacant = table.snapshot(At::Latest).await?;
        if vacant.version().is_none() {
            let mut change = Change::new(Operation::Create);
            change.layout = Some(Arc::new(declared_layout(&vacant, definition).await?));
            // If another has made the table meanwhile, that is the one to open.
            attempt(vacant.as_ref(), &change).await?;
        }
        Ok(())
    }

    async fn take_snapshot(table: &TableDefinition, cx: &ReadContext) -> Result<()> {
        F::open(table, cx)
            .await?
            .snapshot(At::Statement)
            .await
            .map(drop)
    }

    async fn begin(
        definition: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        let table = F::open(definition, cx).await?;
        let at = match request
            .read_snapshot
            .as_ref()
            .and_then(|id| id.parse().ok())
        {
            _ if matches!(request.mode, WriteMode::Append | WriteMode::Create) => At::Latest,
            Some(version) => At::Version(Some(version)),
            None => At::Statement,
        };
        let base = table.snapshot(at).await?;
        Arc::clone(&base)
            .versioned()
            .as_deref()
            .map_or(Ok(()), check_has_no_log)?;
        let job = WriteJob::begin(base, request, cx).await?;
        // Each file of a folder has its own types, and a reader takes the widest.
        let widens = if F::KEEPS_COLUMNS {
            job.widens
        } else {
            definition.columns.is_empty()
        };
        Ok(Self {
            table,
            job: WriteJob { widens, ..job },
        })
    }

    fn factory(&self) -> TableWriters {
        self.job.writers()
    }

    fn widens_columns(&self) -> bool {
        self.job.widens_columns()
    }

    async fn commit(&self, messages: Vec<Written>, advance: Option<&Advance>) -> Result<Committed> {
        self.job.commit(&self.table, messages, advance).await
    }

    async fn abort(&self, messages: Vec<Written>) -> Result<()> {
        self.job.abort(&self.table, messages).await
    }

    async fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        Ok(Self::positions(table, cx).await?.remove(stream))
    }

    async fn positions(table: &TableDefinition, cx: &ReadContext) -> Result<Positions> {
        let table = F::open(table, cx).await?;
        rerun(|| async { table.snapshot(At::Latest).await?.positions().await }).await
    }
}

/// The layout of a table that is to be made as `definition` declares it.
pub async fn declared_layout(
    vacant: &Arc<dyn Snapshot>,
    definition: &TableDefinition,
) -> Result<Layout> {
    let layout = Arc::clone(vacant)
        .layout(&WriteRequest::new(declared(definition)?, WriteMode::Create))
        .await?;
    let required = definition
        .columns
        .iter()
        .filter(|column| !column.is_nullable());
    let required =
        required.filter_map(|column| find_field(layout.schema.columns().fields(), column.name()));
    let required = required.map(|(_, column)| column.as_ref().clone().with_nullable(false));
    Ok(Layout {
        rules: Rules {
            primary_key: layout.rules.primary_key.clone(),
            ..Rules::of_columns(&required.collect())
        },
        ..layout
    })
}

/// One write job: the snapshot that it started from, and how its tasks write.
pub struct WriteJob {
    base: Arc<dyn Snapshot>,
    layout: Arc<Layout>,
    request: WriteRequest,
    widens: bool,
    /// Whether the table has been given the types that the job writes.
    has_widened: AtomicBool,
    /// Whether a transaction has taken charge of the job's files.
    has_committed: AtomicBool,
}

impl WriteJob {
    /// Starts a job from `base`, and refuses now whatever can be known to fail.
    pub async fn begin(
        base: Arc<dyn Snapshot>,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        let layout = Arc::clone(&base).layout(request).await?;
        layout.rules.checker(layout.schema.columns(), cx)?;
        let stored = Arc::clone(&base).versioned();
        let may_widen =
            stored.is_none_or(|table| table.metadata().property(INFERRED_TYPES).is_some());
        Ok(Self {
            base,
            layout: Arc::new(Layout {
                is_inferred: request.is_inferred,
                ..layout
            }),
            request: request.clone(),
            widens: request.is_inferred && may_widen,
            has_widened: false.into(),
            has_committed: false.into(),
        })
    }

    /// How its tasks write.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Has each task mark `folder` too, and first, if the table is yet to be made.
    pub fn mark_also(&mut self, folder: &str) {
        if let Placement::InPlace { marks } = &mut Arc::make_mut(&mut self.layout).placement
            && !marks.is_empty()
        {
            marks.insert(0, folder.to_owned());
        }
    }

    /// The factory for its tasks.
    pub fn writers(&self) -> TableWriters {
        TableWriters {
            layout: Arc::clone(&self.layout),
            base: self.base.version(),
        }
    }

    /// See [`Sink::widens_columns`].
    pub fn widens_columns(&self) -> bool {
        self.widens
    }

    /// See [`Sink::commit`].
    pub async fn commit(
        &self,
        table: &dyn TableFormat,
        messages: Vec<Written>,
        advance: Option<&Advance>,
    ) -> Result<Committed> {
        let (base, layout) = match self.prepare(table, &messages).await {
            Ok(prepared) => prepared,
            Err(error) => return self.remove(table, messages).map(|_| Err(error)).await,
        };
        let (files, marks) = sorted(messages);
        let summary = summary(&layout, &files)?;
        let operation = match self.request.mode {
            WriteMode::Create => Operation::Create,
            WriteMode::ReplacePartitions => Operation::Overwrite,
            WriteMode::Replace => Operation::Replace,
            _ => Operation::Append,
        };
        let scope = match operation {
            Operation::Overwrite => {
                let partitions = summary
                    .partitions
                    .iter()
                    .chain(&self.request.named_partition);
                Some(PartitionFilter::only(
                    layout.schema.keys(),
                    &Vec::from_iter(partitions.cloned()),
                )?)
            }
            Operation::Replace => Some(PartitionFilter::all(layout.schema.keys())),
            _ => None,
        };
        self.has_committed.store(true, Ordering::SeqCst);
        let transaction = Transaction::new(table, base, operation).adding(layout, files);
        let mut transaction = transaction.moving(advance.cloned().map(Step::Advance));
        if let Some(scope) = scope {
            transaction = transaction.clearing(Arc::new(scope)).await?;
        }
        if self.request.mode == WriteMode::ReplacePartitions
            && self.request.named_partition.is_none()
        {
            transaction = transaction.sparing_hidden().await?;
        }
        let outcome = transaction.commit().await;
        if !outcome.as_ref().is_err_and(Error::is_outcome_unknown) {
            // A mark that stays does no harm.
            let _ = table
                .location()
                .store
                .remove(&marks, &self.layout.root)
                .await;
        }
        outcome.map(|_| summary)
    }

    /// See [`Sink::abort`].
    pub async fn abort(&self, table: &dyn TableFormat, messages: Vec<Written>) -> Result<()> {
        // A transaction that fails removes its own files. Any others go once they are orphans.
        match self.has_committed.load(Ordering::SeqCst) {
            true => Ok(()),
            false => self.remove(table, messages).await,
        }
    }

    /// Gives the table the wider types that the job writes, if it has any.
    pub async fn widen(&self, table: &dyn TableFormat) -> Result<()> {
        let known = Arc::clone(&self.base).versioned();
        let is_due = self.widens && !self.has_widened.load(Ordering::SeqCst);
        if is_due && known.is_none_or(|known| known.metadata().schema != self.layout.schema) {
            widen_columns(table, self.layout.schema.columns().fields()).await?;
        }
        self.has_widened.store(true, Ordering::SeqCst);
        Ok(())
    }

    /// The snapshot and the layout that the tasks had, which a job in another process may have given them.
    async fn prepare(
        &self,
        table: &dyn TableFormat,
        messages: &[Written],
    ) -> Result<(Arc<dyn Snapshot>, Arc<Layout>)> {
        self.widen(table).await?;
        let base = self.base_of(table, messages).await?;
        let layout = match base.version() == self.base.version() {
            true => Arc::clone(&self.layout),
            false => Arc::new(Arc::clone(&base).layout(&self.request).await?),
        };
        Ok((base, layout))
    }

    async fn base_of(
        &self,
        table: &dyn TableFormat,
        messages: &[Written],
    ) -> Result<Arc<dyn Snapshot>> {
        match messages.iter().map(|message| message.base).min() {
            Some(version) if version != self.base.version() => {
                table.snapshot(At::Version(version)).await
            }
            _ => Ok(Arc::clone(&self.base)),
        }
    }

    async fn remove(&self, table: &dyn TableFormat, messages: Vec<Written>) -> Result<()> {
        let (base, (files, marks)) = (self.base_of(table, &messages).await?, sorted(messages));
        Transaction::new(table, base, Operation::Append)
            .adding(Arc::clone(&self.layout), files)
            .abort()
            .await;
        table
            .location()
            .store
            .remove(&marks, &self.layout.root)
            .await
    }
}

fn sorted(messages: Vec<Written>) -> (Vec<DataFile>, Vec<String>) {
    let (files, marks): (Vec<_>, Vec<_>) = messages
        .into_iter()
        .map(|message| (message.files, message.marks))
        .unzip();
    (files.concat(), marks.concat())
}

fn summary(layout: &Layout, files: &[DataFile]) -> Result<Committed> {
    let partition = |values: &Values| {
        let partition = Partition::new(values.clone());
        Ok(match layout.placement {
            Placement::InPlace { .. } => partition,
            Placement::Staged { .. } => partition
                .with_location(layout.root.clone() + &hive::folder(layout.schema.keys(), values)?),
        })
    };
    let files = files
        .iter()
        .filter(|file| file.purpose() != Some(Purpose::Keys));
    let written: BTreeSet<_> = files.clone().map(|file| &file.partition).collect();
    let mut committed = Committed::default();
    committed.partitions = written.into_iter().map(partition).collect::<Result<_>>()?;
    committed.size = files.map(|file| Size::of_file(file.size)).sum();
    Ok(committed)
}

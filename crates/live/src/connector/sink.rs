//! One job: its tasks' rows go to the log if they are few and only add, and else to history.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::FutureExt;
use lakehead_connector::{
    Advance, Committed, Error, Maintenance, Partition, ReadContext, Result, Sink, TableDefinition,
    Task, WriteMode, WriteRequest,
};
use lakehead_store::if_found;
use lakehead_table::{Positions, Step, TableWriter, Upsert, WriteJob, Written};
use tokio::sync::OnceCell;

use super::source::Live;
use super::task::{LiveWriters, Output};
use crate::HistoryFormat;
use crate::create::{check_settings, create, declare};
use crate::formats::open_format;
use crate::history::{Format, History};
use crate::log::Group;
use crate::maintenance::{Background, Goal};
use crate::part::joined;
use crate::rows::Shape;
use crate::settings::Settings;
use crate::tiered_offset::POSITIONS;
use crate::write::{Pause, Writer};

/// A job that writes a live table, which it makes if there is none.
pub struct LiveSink<F> {
    history: Format,
    /// A table that is missing is made by the first commit, so that a job that fails leaves none.
    writer: OnceCell<Arc<Writer>>,
    job: WriteJob,
    shape: Arc<Shape>,
    pause: Pause,
    log_bytes: Option<usize>,
    /// A stream's maintenance runs beside it. A batch job, which ends with its commit, does its own.
    background: OnceLock<Background>,
    format: PhantomData<F>,
}

impl<F: HistoryFormat> Sink for LiveSink<F> {
    type Source = Live<F>;
    type Factory = LiveWriters;

    const IS_FOLDER: bool = true;

    async fn create(table: &TableDefinition, cx: &ReadContext) -> Result<()> {
        match table.options.flag("history_only")? {
            Some(true) => Ok(()),
            _ => declare(&open_format::<F>(table, cx).await?, table)
                .await
                .map(drop),
        }
    }

    async fn take_snapshot(table: &TableDefinition, cx: &ReadContext) -> Result<()> {
        match open_writer(&open_format::<F>(table, cx).await?).await? {
            Some((writer, _)) => writer.base_of_statement(None).await.map(drop),
            None => Ok(()),
        }
    }

    async fn begin(
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        let history = open_format::<F>(table, cx).await?;
        let (opened, location) = (open_writer(&history).await?, history.location());
        let writer = opened.as_ref().map(|(writer, _)| Arc::clone(writer));
        let mut pause = Pause::default();
        let base = match (opened, request.mode) {
            (None, _) => check_settings(location).map(|()| history.vacant(String::new()))?,
            (Some((writer, latest)), WriteMode::Append | WriteMode::Create) => {
                writer.snapshot_of(latest)
            }
            (Some((writer, _)), _) => {
                let base;
                (base, pause) = writer
                    .base_of_statement(request.read_snapshot.as_deref())
                    .await?;
                writer.snapshot_of(base)
            }
        };
        if request.is_distributed {
            // The job is begun again by the process that commits it.
            pause.end();
        }
        let mut job = WriteJob::begin(base, request, cx).await?;
        job.mark_also(POSITIONS.folder);
        let settings = writer.as_ref().map_or_else(
            || Settings::of(None, &location.options),
            |writer| Ok(writer.settings),
        )?;
        Ok(Self {
            writer: OnceCell::new_with(writer),
            shape: Arc::new(Shape {
                follows_columns: true,
                ..Shape::new(Arc::clone(job.layout()))
            }),
            pause,
            log_bytes: (request.mode == WriteMode::Append && !request.is_distributed)
                .then(|| settings.bulk_size()),
            history,
            job,
            background: OnceLock::new(),
            format: PhantomData,
        })
    }

    fn factory(&self) -> LiveWriters {
        LiveWriters {
            files: self.job.writers(),
            shape: self.shape.hashes,
            log_bytes: self.log_bytes,
        }
    }

    fn widens_columns(&self) -> bool {
        self.job.widens_columns()
    }

    fn has_primary_key(&self) -> bool {
        self.job.layout().has_primary_key()
    }

    async fn commit(&self, messages: Vec<Output>, advance: Option<&Advance>) -> Result<Committed> {
        let (groups, mut files) = sorted(messages)?;
        let make = || async {
            Writer::open(
                &create(
                    &self.history,
                    self.job.layout().as_ref().clone(),
                    advance.is_some() && self.has_primary_key(),
                )
                .await?,
            )
            .await
        };
        let writer = match self.writer.get_or_try_init(make).await {
            Ok(writer) => writer,
            Err(error) => {
                return self
                    .job
                    .abort(self.history.as_ref(), files)
                    .map(|_| Err(error))
                    .await;
            }
        };
        let bytes: usize = groups.iter().map(|group| group.data.len()).sum();
        let committed = if files.is_empty() && self.log_bytes.is_some_and(|most| bytes <= most) {
            self.commit_to_log(writer, groups, advance).await?
        } else {
            files.extend(self.to_files(groups).await?);
            self.job.commit(&writer.table(), files, advance).await?
        };
        self.pause.end();
        match advance {
            Some(_) => _ = self.background.get_or_init(|| Background::start(writer)),
            None => writer.maintain_if_due().await,
        }
        Ok(committed)
    }

    async fn abort(&self, messages: Vec<Output>) -> Result<()> {
        self.pause.end();
        self.job
            .abort(self.history.as_ref(), sorted(messages)?.1)
            .await
    }

    async fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        Ok(Self::positions(table, cx).await?.remove(stream))
    }

    async fn positions(table: &TableDefinition, cx: &ReadContext) -> Result<Positions> {
        match open_writer(&open_format::<F>(table, cx).await?).await? {
            Some((writer, _)) => writer.positions().await,
            None => Ok(Positions::new()),
        }
    }

    fn maintenance(&self) -> Option<Maintenance> {
        Some(self.writer.get()?.backlog.report())
    }

    async fn close(&self) -> Result<()> {
        match self.writer.get() {
            Some(writer) => writer.maintain(Goal::Tier).await.map(drop),
            None => Ok(()),
        }
    }
}

impl<F> LiveSink<F> {
    async fn commit_to_log(
        &self,
        writer: &Arc<Writer>,
        groups: Vec<Group>,
        advance: Option<&Advance>,
    ) -> Result<Committed> {
        self.job.widen(&writer.table()).await?;
        let mut committed = Committed::default();
        let written = groups
            .iter()
            .filter(|group| group.schema == self.shape.hashes.rows);
        let written: BTreeSet<_> = written.map(|group| group.values.clone()).collect();
        committed.partitions = written.into_iter().map(Partition::new).collect();
        let append = |_| {
            writer.append_groups(
                &self.shape,
                groups.clone(),
                advance.cloned().map(Step::Advance),
            )
        };
        writer.in_latest_shape(append).await?;
        Ok(committed)
    }

    /// Rows that were bound for the log, and must share a commit with files.
    async fn to_files(&self, groups: Vec<Group>) -> Result<Option<Written>> {
        if groups.is_empty() {
            return Ok(None);
        }
        let mut files = TableWriter::new(
            &self.job.writers(),
            Task::new(0),
            &self.history.location().cx,
        );
        let columns = self.shape.schema().columns();
        let key = Arc::new(columns.project(&self.shape.layout.key_positions())?);
        for group in &groups {
            let deletes = group.schema != self.shape.hashes.rows;
            let rows =
                joined([group].into_iter(), if deletes { &key } else { columns }).to_columns()?;
            let rows = if deletes {
                files.admit_keys(&rows)?
            } else {
                rows
            };
            files.write_admitted(Upsert { rows, deletes }).await?;
        }
        files.finish().await.map(Some)
    }
}

async fn open_writer(format: &Format) -> Result<Option<(Arc<Writer>, History)>> {
    match if_found(History::load(format).await)? {
        Some(history) => Ok(Some((Writer::open(&history).await?, history))),
        None => Ok(None),
    }
}

fn sorted(messages: Vec<Output>) -> Result<(Vec<Group>, Vec<Written>)> {
    let (mut groups, mut files) = (Vec::new(), Vec::new());
    for message in messages {
        match message {
            Output::Files(written) => files.push(written),
            Output::Rows(bytes) => groups.extend(
                Group::decode_all(&mut Bytes::from(bytes))
                    .ok_or_else(|| Error::damaged("a task's rows were damaged on their way"))?,
            ),
        }
    }
    Ok((groups, files))
}

//! One job: its tasks' rows go to the log if they are few and only add, and else to history.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lakehead_connector::{
    Advance, Committed, Error, Partition, ReadContext, Result, Sink, Size, TableDefinition,
    WriteMode, WriteRequest,
};
use lakehead_delta::FileAction;
use lakehead_store::if_found;

use super::task::{LiveWriters, Output};
use crate::fresh::joined;
use crate::history::History;
use crate::log::Group;
use crate::rows::Shape;
use crate::site::Site;
use crate::upkeep::{Effort, Keeper};
use crate::write::{Change, Dropping, Step, Writer};
use crate::{Live, create};

/// A job that writes a live table, which it makes if there is none.
pub struct LiveSink {
    writer: Arc<Writer>,
    /// The table's columns, with those that the job adds.
    shape: Arc<Shape>,
    mode: WriteMode,
    /// More bytes of rows than this go straight to history.
    bulk_size: usize,
    /// A stream's upkeep runs beside it. A batch job, which ends with its commit, does its own.
    keeper: OnceLock<Keeper>,
    /// Whether a commit has taken charge of this job's files.
    has_committed: AtomicBool,
}

impl Sink for LiveSink {
    type Source = Live;
    type Factory = LiveWriters;

    async fn create(table: &TableDefinition, cx: &ReadContext) -> Result<()> {
        match table.options.flag("history_only")? {
            Some(true) => Ok(()),
            _ => create::declare(&Site::new(table, cx)?, table)
                .await
                .map(drop),
        }
    }

    async fn begin(
        table: &TableDefinition,
        request: &WriteRequest,
        cx: &ReadContext,
    ) -> Result<Self> {
        let history =
            create::open_or_create(&Site::new(table, cx)?, || Ok(request.schema.clone())).await?;
        create::check_keys(
            &history,
            request.schema.keys().iter().map(|it| it.name().as_str()),
        )?;
        let writer = Writer::open(&history).await?;
        let shape = writer.shape().holding(request.schema.columns().fields())?;
        let may_log = request.mode == WriteMode::Append && !request.is_distributed;
        Ok(Self {
            bulk_size: if may_log {
                writer.settings.bulk_size()
            } else {
                0
            },
            writer,
            shape,
            mode: request.mode,
            keeper: OnceLock::new(),
            has_committed: false.into(),
        })
    }

    fn factory(&self) -> LiveWriters {
        LiveWriters {
            root: self.writer.site.root.clone(),
            options: self.writer.site.files.clone(),
            shape: Arc::clone(&self.shape),
            bulk_size: self.bulk_size,
        }
    }

    async fn commit(&self, messages: Vec<Output>, advance: Option<&Advance>) -> Result<Committed> {
        let (mut groups, mut files) = sort(messages)?;
        let (shape, step) = (Arc::clone(&self.shape), advance.cloned().map(Step::Advance));
        let bytes: usize = groups.iter().map(|it| it.data.len()).sum();
        let goes_to_log =
            self.mode == WriteMode::Append && files.is_empty() && bytes <= self.bulk_size;
        if !goes_to_log && !groups.is_empty() {
            let unpack = |it: Group| joined(&[it], shape.schema.columns()).to_columns();
            let batches: Vec<_> = groups.drain(..).map(unpack).collect::<Result<_>>()?;
            files.extend(self.writer.write_files(&shape, &batches).await?);
        }
        let committed = self.summary(&groups, &files);
        if goes_to_log {
            self.writer.enqueue(shape, groups, step).await?;
        } else {
            self.has_committed.store(true, Ordering::SeqCst);
            self.writer
                .change(Change {
                    shape,
                    added: files,
                    dropping: self.dropping()?,
                    step,
                })
                .await?;
        }
        match advance {
            Some(_) => _ = self.keeper.get_or_init(|| Keeper::start(&self.writer)),
            None => self.writer.keep_up().await,
        }
        Ok(committed)
    }

    async fn abort(&self, messages: Vec<Output>) -> Result<()> {
        let (_, mut files) = sort(messages)?;
        // A commit removes its own files if it fails. Any others go once they are orphans.
        if files.is_empty() || self.has_committed.load(Ordering::SeqCst) {
            return Ok(());
        }
        // Another process may have committed these for the job.
        let history = History::load(&self.writer.site).await?;
        let (current, keys) = (history.delta.files().await?, history.schema().keys());
        files.retain(|file| {
            !current
                .get(&file.values(keys))
                .is_some_and(|it| it.iter().any(|it| it.name() == file.name()))
        });
        self.writer.site.discard(&files).await;
        Ok(())
    }

    async fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        match if_found(History::load(&Site::new(table, cx)?).await)? {
            Some(history) => Writer::open(&history).await?.position(stream).await,
            None => Ok(None),
        }
    }

    async fn close(&self) -> Result<()> {
        self.writer.upkeep(Effort::Tier).await.map(drop)
    }
}

impl LiveSink {
    fn dropping(&self) -> Result<Dropping> {
        match self.mode {
            WriteMode::Create => Ok(Dropping::NothingThere),
            WriteMode::Append => Ok(Dropping::Nothing),
            WriteMode::ReplacePartitions => Ok(Dropping::Written),
            WriteMode::Replace => Ok(Dropping::Everything),
            other => Err(Error::unsupported(format!(
                "a live table cannot be written in the mode {other:?}"
            ))),
        }
    }

    fn summary(&self, groups: &[Group], files: &[FileAction]) -> Committed {
        let keys = self.shape.schema.keys();
        let written: BTreeSet<_> = groups
            .iter()
            .map(|it| it.values.clone())
            .chain(files.iter().map(|it| it.values(keys)))
            .collect();
        let mut committed = Committed::default();
        committed.partitions = written.into_iter().map(Partition::new).collect();
        committed.size = files.iter().map(|it| Size::of_file(it.size())).sum();
        committed
    }
}

fn sort(messages: Vec<Output>) -> Result<(Vec<Group>, Vec<FileAction>)> {
    let (mut groups, mut files) = (Vec::new(), Vec::new());
    for message in messages {
        match message {
            Output::Files(written) => files.extend(written),
            Output::Rows(bytes) => groups.extend(
                Group::decode_all(&mut Bytes::from(bytes))
                    .ok_or_else(|| Error::damaged("a task's rows were damaged on their way"))?,
            ),
        }
    }
    Ok((groups, files))
}

//! One job: its tasks' rows go to the log if they are few and only add, and else to history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::Fields;
use bytes::Bytes;
use lakehead_connector::{
    Advance, Committed, Error, Partition, ReadContext, Result, Sink, Size, TableDefinition,
    TableSchema, WriteMode, WriteRequest, find_field,
};
use lakehead_delta::{FileAction, retyped};
use lakehead_store::if_found;

use super::task::{LiveWriters, Output};
use crate::create::{INFERRED, Plan};
use crate::fresh::joined;
use crate::history::History;
use crate::log::Group;
use crate::rows::Shape;
use crate::settings::Settings;
use crate::site::Site;
use crate::upkeep::{Effort, Keeper};
use crate::write::{Change, Dropping, Step, Writer};
use crate::{Live, create};

/// A job that writes a live table, which it makes if there is none.
pub struct LiveSink {
    site: Arc<Site>,
    target: tokio::sync::Mutex<Target>,
    /// Their shape has the table's columns, with those that the job adds or widens.
    writers: LiveWriters,
    request: WriteRequest,
    widens: bool,
    /// A stream's upkeep runs beside it. A batch job, which ends with its commit, does its own.
    keeper: OnceLock<Keeper>,
    /// Whether a commit has taken charge of this job's files.
    has_committed: AtomicBool,
}

enum Target {
    Open(Arc<Writer>),
    /// The first commit makes it, so that a job that fails leaves none.
    Missing(Plan),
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
        let (site, given) = (Site::new(table, cx)?, request.schema.columns().fields());
        let found = if_found(History::load(&site).await)?;
        let (target, shape, required, widens) = match &found {
            None => {
                let plan = Plan::new(&request.schema, request.is_inferred)?;
                plan.check(&site).await?;
                let shape = Shape::new(plan.schema.clone());
                (
                    Target::Missing(plan),
                    shape,
                    Vec::new(),
                    request.is_inferred,
                )
            }
            Some(history) => {
                create::check_keys(
                    history,
                    request.schema.keys().iter().map(|key| key.name().as_str()),
                )?;
                let writer = Writer::open(history).await?;
                let widens = request.is_inferred && history.delta.property(INFERRED).is_some();
                let shape = match request.mode {
                    WriteMode::Replace => {
                        let keys = history.schema().keys();
                        let absent = keys
                            .iter()
                            .filter(|key| find_field(given, key.name()).is_none());
                        let columns: Fields = given.iter().chain(absent).cloned().collect();
                        let schema = TableSchema::new(columns)
                            .partitioned_by(keys.iter().map(|key| key.name()))?;
                        Shape::new(Plan::new(&schema, false)?.schema)
                    }
                    _ if widens => writer.shape().retyped(given)?.holding(given)?,
                    _ => writer.shape().holding(given)?,
                };
                let mut required = writer.required.clone();
                required.retain(|name| shape.schema.columns().fields().find(name).is_some());
                (Target::Open(writer), shape, required, widens)
            }
        };
        let may_log = request.mode == WriteMode::Append && !request.is_distributed;
        let settings = Settings::of(found.as_ref().map(|history| &history.delta), &site.options)?;
        Ok(Self {
            writers: LiveWriters {
                root: site.root.clone(),
                options: site.files.clone(),
                shape,
                required,
                bulk_size: if may_log { settings.bulk_size() } else { 0 },
                is_new: found.is_none(),
            },
            site,
            target: target.into(),
            request: request.clone(),
            widens,
            keeper: OnceLock::new(),
            has_committed: false.into(),
        })
    }

    fn factory(&self) -> LiveWriters {
        self.writers.clone()
    }

    fn widens_columns(&self) -> bool {
        self.widens
    }

    async fn commit(&self, messages: Vec<Output>, advance: Option<&Advance>) -> Result<Committed> {
        let (mut groups, mut files, stakes) = sort(messages)?;
        let prepared = self.prepare().await;
        if prepared.is_err() {
            self.site.discard(&files).await;
        }
        self.pull(&stakes).await;
        let writer = prepared?;
        let (shape, step) = (
            Arc::clone(&self.writers.shape),
            advance.cloned().map(Step::Advance),
        );
        let bytes: usize = groups.iter().map(|it| it.data.len()).sum();
        let goes_to_log = self.request.mode == WriteMode::Append
            && files.is_empty()
            && bytes <= self.writers.bulk_size;
        if !goes_to_log && !groups.is_empty() {
            let unpack = |it: Group| joined(&[it], shape.schema.columns()).to_columns();
            let batches: Vec<_> = groups.drain(..).map(unpack).collect::<Result<_>>()?;
            files.extend(writer.write_files(&shape, &batches).await?);
        }
        let committed = self.summary(&groups, &files);
        if goes_to_log {
            writer.enqueue(shape, groups, step).await?;
        } else {
            self.has_committed.store(true, Ordering::SeqCst);
            writer
                .change(Change {
                    shape,
                    added: files,
                    dropping: self.dropping()?,
                    step,
                })
                .await?;
        }
        match advance {
            Some(_) => _ = self.keeper.get_or_init(|| Keeper::start(&writer)),
            None => writer.keep_up().await,
        }
        Ok(committed)
    }

    async fn abort(&self, messages: Vec<Output>) -> Result<()> {
        let (_, mut files, stakes) = sort(messages)?;
        // A commit removes its own files if it fails. Any others go once they are orphans.
        if files.is_empty() || self.has_committed.load(Ordering::SeqCst) {
            return Ok(());
        }
        // Another process may have committed these for the job.
        let Some(history) = if_found(History::load(&self.site).await)? else {
            self.site.discard(&files).await;
            self.pull(&stakes).await;
            return Ok(());
        };
        let (current, keys) = (history.delta.files().await?, history.schema().keys());
        files.retain(|file| {
            !current
                .get(&file.values(keys))
                .is_some_and(|it| it.iter().any(|it| it.name() == file.name()))
        });
        self.site.discard(&files).await;
        Ok(())
    }

    async fn position(
        table: &TableDefinition,
        stream: &str,
        cx: &ReadContext,
    ) -> Result<Option<String>> {
        Ok(Self::positions(table, cx).await?.remove(stream))
    }

    async fn positions(
        table: &TableDefinition,
        cx: &ReadContext,
    ) -> Result<BTreeMap<String, String>> {
        match if_found(History::load(&Site::new(table, cx)?).await)? {
            Some(history) => Writer::open(&history).await?.positions().await,
            None => Ok(BTreeMap::new()),
        }
    }

    async fn close(&self) -> Result<()> {
        match &*self.target.lock().await {
            Target::Open(writer) => writer.upkeep(Effort::Tier).await.map(drop),
            Target::Missing(_) => Ok(()),
        }
    }
}

impl LiveSink {
    /// The table, once it exists and has the types that the job writes.
    async fn prepare(&self) -> Result<Arc<Writer>> {
        let mut target = self.target.lock().await;
        let writer = match &*target {
            Target::Open(writer) => Arc::clone(writer),
            Target::Missing(plan) => {
                let history = create::open_or_create(&self.site, || Ok(plan.clone())).await?;
                let names = |schema: &TableSchema| {
                    schema
                        .keys()
                        .iter()
                        .map(|key| key.name().clone())
                        .collect::<Vec<_>>()
                };
                if names(history.schema()) != names(&plan.schema) {
                    return Err(Error::conflict(format!(
                        "another job has made {} meanwhile, with other keys. Try again.",
                        self.site.root
                    )));
                }
                Writer::open(&history).await?
            }
        };
        *target = Target::Open(Arc::clone(&writer));
        let (known, needed) = (writer.shape(), self.writers.shape.schema.columns().fields());
        let known = known.schema.columns().fields();
        if self.widens && known != needed && retyped(known, needed) != *known {
            writer.retype(needed.clone()).await?;
        }
        Ok(writer)
    }

    /// One that stays does no harm.
    async fn pull(&self, stakes: &[String]) {
        if !stakes.is_empty() {
            let _ = self.site.store.remove(stakes, &self.site.root).await;
        }
    }

    fn dropping(&self) -> Result<Dropping> {
        match self.request.mode {
            WriteMode::Create => Ok(Dropping::NothingThere),
            WriteMode::Append => Ok(Dropping::Nothing),
            WriteMode::ReplacePartitions => {
                Ok(Dropping::Written(self.request.named_partition.clone()))
            }
            WriteMode::Replace => Ok(Dropping::Everything),
            other => Err(Error::unsupported(format!(
                "a live table cannot be written in the mode {other:?}"
            ))),
        }
    }

    fn summary(&self, groups: &[Group], files: &[FileAction]) -> Committed {
        let keys = self.writers.shape.schema.keys();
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

fn sort(messages: Vec<Output>) -> Result<(Vec<Group>, Vec<FileAction>, Vec<String>)> {
    let (mut groups, mut files, mut stakes) = (Vec::new(), Vec::new(), Vec::new());
    for message in messages {
        match message {
            Output::Files(written, stake) => {
                files.extend(written);
                stakes.extend(stake);
            }
            Output::Rows(bytes) => groups.extend(
                Group::decode_all(&mut Bytes::from(bytes))
                    .ok_or_else(|| Error::damaged("a task's rows were damaged on their way"))?,
            ),
        }
    }
    Ok((groups, files, stakes))
}

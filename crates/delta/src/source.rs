//! The connector itself: a snapshot, and its files by partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    Error, Estimate, Measure, Partition, Predicate, ReadContext, Result, Scan, ScanRequest, Size,
    Source, Support, TableDefinition, TableSchema, find_field,
};
use lakehead_formats::FileOptions;
use lakehead_store::{Access, Kind, if_found};
use tokio::sync::OnceCell;

use crate::columns::Columns;
use crate::log::{Log, refused};
use crate::scan::{DeltaScan, DeltaSplit};
use crate::{Commits, FileAction};

/// The property that names a live table's log, whose rows a reader of Delta alone would miss.
pub const LIVE_LOG: &str = "lakehead.log";
/// An estimate reads the statistics of up to this many files.
const ESTIMATED_FILES: usize = 256;

/// A Delta table, as of the moment when it was opened. Clones share the snapshot.
#[derive(Clone)]
pub struct Delta(Arc<Table>);

struct Table {
    log: Log,
    commits: Commits,
    columns: Columns,
    options: FileOptions,
    /// Replayed when a scan first needs it.
    files: OnceCell<PartitionedFiles>,
}

/// The files for each set of values of the keys, in the order of their paths.
pub type PartitionedFiles = BTreeMap<Vec<Option<String>>, Vec<FileAction>>;

impl Delta {
    /// The folder of the table that a definition names: absolute, and ending in `/`.
    pub fn root_of(table: &TableDefinition) -> Result<String> {
        let location = lakehead_store::absolute(&table.location)?;
        Ok(format!("{}/", location.trim_end_matches('/')))
    }

    /// The table at `root`, as of a version or of now.
    pub async fn load(
        root: &str,
        version: Option<u64>,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<Self> {
        let commits = Commits::new(root, options.access.store(root, cx)?);
        let log = match Log::open(root.to_owned(), version, commits.store.as_ref()).await {
            Ok(log) => log,
            Err(error) => return Err(commits.blame(error, version).await),
        };
        Ok(Self(Arc::new(Table {
            columns: Columns::new(&log.snapshot).map_err(|error| error.at(root))?,
            log,
            commits,
            options: options.clone(),
            files: OnceCell::new(),
        })))
    }

    /// The table's folder.
    pub fn root(&self) -> &str {
        &self.0.log.root
    }

    /// The snapshot's version.
    pub fn version(&self) -> u64 {
        self.0.log.snapshot.version()
    }

    /// The snapshot's data files.
    pub async fn files(&self) -> Result<&PartitionedFiles> {
        let replay = async || {
            let mut partitions = PartitionedFiles::new();
            let files = match self.0.log.files().await {
                Ok(files) => files,
                Err(error) => return Err(self.0.commits.blame(error, Some(self.version())).await),
            };
            for file in files {
                let values = file.values(self.0.columns.physical.keys());
                partitions.entry(values).or_default().push(file);
            }
            partitions
                .values_mut()
                .for_each(|files| files.sort_by(|a, b| a.uri.cmp(&b.uri)));
            Ok(partitions)
        };
        self.0.files.get_or_try_init(replay).await
    }

    /// The snapshot's partitions.
    pub async fn partitions(&self) -> Result<Vec<Partition>> {
        let partition = |values: &Vec<_>| Partition::new(values.clone());
        Ok(self.files().await?.keys().map(partition).collect())
    }

    /// The version of an application's `txn`, unless it has none or that has expired.
    pub async fn transaction(&self, id: &'static str) -> Result<Option<u64>> {
        let find = |log: &Log| {
            log.snapshot
                .get_app_id_version(id, log.engine.as_ref())
                .map_err(refused)
        };
        Ok(self.0.log.run(find).await?.map(i64::unsigned_abs))
    }

    /// Refuses a definition that declares a column or a key which the table lacks.
    pub fn check_declared(&self, table: &TableDefinition) -> Result<()> {
        let schema = self.schema();
        let columns = table
            .columns
            .iter()
            .map(|it| (it.name(), schema.columns().fields(), "column"));
        let mut declared =
            columns.chain(table.keys.iter().map(|it| (&it.name, schema.keys(), "key")));
        match declared.find(|(name, known, _)| find_field(known, name).is_none()) {
            Some((name, _, kind)) => Err(Error::invalid(format!(
                "{} has no {kind} {name}. A Delta table's log says what it has, so declare nothing.",
                self.root()
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn log(&self) -> &Log {
        &self.0.log
    }

    pub(crate) fn commits(&self) -> &Commits {
        &self.0.commits
    }

    pub(crate) fn columns(&self) -> &Columns {
        &self.0.columns
    }

    pub(crate) fn options(&self) -> &FileOptions {
        &self.0.options
    }
}

impl Source for Delta {
    const NAME: &str = "delta";
    const OPTIONS: &[&str] = &Access::OPTIONS;

    type Split = DeltaSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        let root = Self::root_of(table)?;
        let store = Access::new(&table.options)?.store(&root, cx)?;
        let log = if_found(store.kind(&format!("{root}_delta_log/")).await)?;
        Ok(log == Some(Kind::Folder))
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (root, options) = (Self::root_of(table)?, FileOptions::new(&table.options)?);
        if table.format.is_some() && !Self::recognizes(table, cx).await? {
            return Err(Error::not_found(format!(
                "{root} has no _delta_log, so it is not a Delta table. Check the path."
            )));
        }
        let delta = Self::load(&root, None, &options, cx).await?;
        if table.format.is_none() && delta.property(LIVE_LOG).is_some() {
            return Err(Error::not_found(format!(
                "{root} is the history of a live table, whose fresh rows are not at hand. Restore \
                 its folder _lakehead, or read the history alone with STORED AS DELTA."
            )));
        }
        delta.check_declared(table).map(|()| delta)
    }

    fn schema(&self) -> &TableSchema {
        &self.0.columns.logical
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<DeltaSplit> {
        Scan::Partitioned(Box::new(DeltaScan {
            table: self.clone(),
            request,
        }))
    }

    fn details(&self) -> Vec<(String, String)> {
        let log = &self.0.log;
        let details = [
            ("location", log.root.clone()),
            ("format", "Delta".to_owned()),
            ("version", log.snapshot.version().to_string()),
        ];
        details
            .map(|(label, value)| (label.to_owned(), value))
            .to_vec()
    }

    async fn estimate(&self, _: &ReadContext) -> Result<Option<Estimate>> {
        let files: Vec<_> = self.files().await?.values().flatten().collect();
        let sample = files.iter().step_by(files.len() / ESTIMATED_FILES + 1);
        let rows: Option<Vec<_>> = sample.map(|it| it.rows()).collect();
        let mean = |rows: Vec<u64>| {
            rows.iter().map(|&it| it as f64).sum::<f64>() / rows.len().max(1) as f64
        };
        Ok(rows.map(|it| Estimate::of_rows((mean(it) * files.len() as f64) as u64)))
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self)
    }
}

impl Measure for Delta {
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        _: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>> {
        let measure = async move {
            let files = self.files().await?;
            let size = |partition: &Partition| {
                let files = files.get(&partition.values).into_iter().flatten();
                files.map(|it| Size::of_file(it.size())).sum()
            };
            Ok(partitions.iter().map(size).collect())
        };
        measure.boxed()
    }
}

//! The connector itself: a snapshot, and its files by partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    Error, Measure, Partition, Predicate, ReadContext, Result, Scan, ScanRequest, Size, Source,
    Support, TableDefinition, TableSchema, Value, find_field,
};
use lakehead_formats::FileOptions;
use lakehead_store::{Access, Kind, if_found};
use tokio::sync::OnceCell;

use crate::columns::Columns;
use crate::log::{LiveFile, Log};
use crate::scan::{DeltaScan, DeltaSplit};

/// A Delta table, as of the moment when it was opened.
pub struct Delta(Arc<Table>);

pub(crate) struct Table {
    pub(crate) log: Log,
    pub(crate) columns: Columns,
    pub(crate) options: FileOptions,
    /// Replayed when a scan first needs it.
    partitions: OnceCell<Partitioned>,
}

/// The files for each set of values of the keys.
pub(crate) type Partitioned = BTreeMap<Vec<Option<String>>, Vec<LiveFile>>;

impl Table {
    pub(crate) async fn partitions(&self) -> Result<&Partitioned> {
        let replay = async || {
            let mut partitions = Partitioned::new();
            for mut file in self.log.files().await? {
                let written = std::mem::take(&mut file.partition);
                let values = self
                    .columns
                    .physical
                    .keys()
                    .iter()
                    .map(|key| key_value(&written, key));
                partitions.entry(values.collect()).or_default().push(file);
            }
            partitions
                .values_mut()
                .for_each(|files| files.sort_by(|a, b| a.path.cmp(&b.path)));
            Ok(partitions)
        };
        self.partitions.get_or_try_init(replay).await
    }
}

/// In Delta, an empty value is null whatever the key's type.
fn key_value(written: &[(Value, Value)], key: &FieldRef) -> Option<String> {
    written.iter().find_map(|entry| match entry {
        (Value::Text(name), Value::Text(value))
            if lakehead_connector::same_name(name, key.name()) =>
        {
            (!value.is_empty()).then(|| value.clone())
        }
        _ => None,
    })
}

fn root_of(table: &TableDefinition) -> Result<String> {
    Ok(format!(
        "{}/",
        lakehead_store::absolute(&table.location)?.trim_end_matches('/')
    ))
}

impl Source for Delta {
    const NAME: &str = "delta";
    const OPTIONS: &[&str] = &Access::OPTIONS;

    type Split = DeltaSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        let root = root_of(table)?;
        let store = Access::new(&table.options)?.store(&root, cx)?;
        let log = if_found(store.kind(&format!("{root}_delta_log/")).await)?;
        Ok(log == Some(Kind::Folder))
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (root, options) = (root_of(table)?, FileOptions::new(&table.options)?);
        if table.format.is_some() && !Self::recognizes(table, cx).await? {
            return Err(Error::not_found(format!(
                "{root} has no _delta_log, so it is not a Delta table. Check the path."
            )));
        }
        let store = options.access.store(&root, cx)?;
        let log = Log::open(root, store.as_ref()).await?;
        let columns = Columns::new(&log.snapshot).map_err(|error| error.at(&log.root))?;
        let schema = &columns.logical;
        let declared = table
            .columns
            .iter()
            .map(|it| (it.name(), schema.columns().fields(), "column"));
        let mut declared =
            declared.chain(table.keys.iter().map(|it| (&it.name, schema.keys(), "key")));
        if let Some((name, _, kind)) =
            declared.find(|(name, known, _)| find_field(known, name).is_none())
        {
            return Err(Error::invalid(format!(
                "{} has no {kind} {name}. A Delta table's log says what it has, so declare nothing.",
                log.root
            )));
        }
        Ok(Self(Arc::new(Table {
            log,
            columns,
            options,
            partitions: OnceCell::new(),
        })))
    }

    fn schema(&self) -> &TableSchema {
        &self.0.columns.logical
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<DeltaSplit> {
        Scan::Partitioned(Box::new(DeltaScan {
            table: Arc::clone(&self.0),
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
            let files = self.0.partitions().await?;
            let size = |partition: &Partition| {
                let files = files.get(&partition.values).into_iter().flatten();
                files
                    .map(|it| Size {
                        files: 1,
                        bytes: it.size,
                    })
                    .sum()
            };
            Ok(partitions.iter().map(size).collect())
        };
        measure.boxed()
    }
}

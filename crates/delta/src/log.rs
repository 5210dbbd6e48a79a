//! One snapshot of a table's log, read through the kernel, whose calls block.

use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{Engine, Snapshot};
use delta_kernel_default_engine::DefaultEngine;
use lakehead_connector::{Error, Result, Row, Value};
use lakehead_store::{Store, is_url};
use percent_encoding::percent_decode_str;
use url::Url;

/// A data file of the snapshot.
pub(crate) struct LiveFile {
    pub(crate) path: String,
    pub(crate) size: u64,
    /// Its partition's values, each under its key's physical name.
    pub(crate) partition: Vec<(Value, Value)>,
    /// As JSON.
    pub(crate) statistics: Option<String>,
    pub(crate) deletions: Option<DeletionVectorDescriptor>,
}

#[derive(Clone)]
pub(crate) struct Log {
    /// The table's folder.
    pub(crate) root: String,
    pub(crate) snapshot: Arc<Snapshot>,
    engine: Arc<dyn Engine>,
}

impl Log {
    pub(crate) async fn open(root: String, store: &dyn Store) -> Result<Self> {
        let (url, objects) = (url_of(&root)?, store.object_store().await?);
        let open = move |root: &str| {
            let engine = Arc::new(DefaultEngine::builder(objects).build());
            let snapshot = Snapshot::builder_for(url)
                .build(engine.as_ref())
                .map_err(refused)?;
            // It is a scan that checks whether the table's features can be read.
            Arc::clone(&snapshot)
                .scan_builder()
                .build()
                .map_err(refused)?;
            Ok(Self {
                root: root.to_owned(),
                snapshot,
                engine,
            })
        };
        blocking(root, open).await
    }

    pub(crate) async fn files(&self) -> Result<Vec<LiveFile>> {
        let log = self.clone();
        let replay = move |_: &str| {
            let scan = Arc::clone(&log.snapshot)
                .scan_builder()
                .without_row_transforms()
                .build()
                .map_err(refused)?;
            let mut files = Vec::new();
            for part in scan.scan_metadata(log.engine.as_ref()).map_err(refused)? {
                let live = part.and_then(|it| {
                    it.scan_files
                        .apply_selection_vector()?
                        .try_into_record_batch()
                });
                for Row(values) in rows(&live.map_err(refused)?)? {
                    files.push(log.file(values)?);
                }
            }
            Ok(files)
        };
        blocking(self.root.clone(), replay).await
    }

    /// The positions of the rows that a deletion vector removes, in ascending order.
    pub(crate) async fn deleted_rows(
        &self,
        vector: &DeletionVectorDescriptor,
    ) -> Result<Arc<[u64]>> {
        let (log, vector) = (self.clone(), vector.clone());
        let read = move |_: &str| {
            let rows = vector.row_indexes(log.engine.storage_handler(), log.snapshot.table_root());
            Ok(rows.map_err(refused)?.into())
        };
        blocking(self.root.clone(), read).await
    }

    fn file(&self, values: Vec<Value>) -> Result<LiveFile> {
        let Ok(
            [
                Value::Text(uri),
                Value::Int(size),
                statistics,
                deletions,
                Value::Struct(constants),
            ],
        ) = <[Value; 5]>::try_from(values)
        else {
            return Err(Error::damaged(
                "its log adds a file with no path or no size",
            ));
        };
        // The log escapes a path once more than the folder does.
        let path = percent_decode_str(&uri).decode_utf8_lossy();
        let path = match path.strip_prefix("file:").unwrap_or(&path) {
            local if local.starts_with('/') && !is_url(&self.root) => {
                format!("/{}", local.trim_start_matches('/'))
            }
            url if is_url(url) => lakehead_store::absolute(url)?,
            relative => format!("{}{relative}", self.root),
        };
        Ok(LiveFile {
            path,
            size: size.unsigned_abs(),
            partition: match constants.into_iter().next() {
                Some(Value::Map(values)) => values,
                _ => Vec::new(),
            },
            statistics: if let Value::Text(json) = statistics {
                Some(json)
            } else {
                None
            },
            deletions: if let Value::Struct(fields) = deletions {
                Some(descriptor(&fields)?)
            } else {
                None
            },
        })
    }
}

fn rows(files: &RecordBatch) -> Result<Vec<Row>> {
    let columns = [
        "path",
        "size",
        "stats",
        "deletionVector",
        "fileConstantValues",
    ];
    let columns = columns
        .iter()
        .map(|it| files.schema_ref().index_of(it))
        .collect::<Result<Vec<_>, _>>()?;
    Row::from_columns(&files.project(&columns)?)
}

fn descriptor(fields: &[Value]) -> Result<DeletionVectorDescriptor> {
    let [
        Value::Text(storage),
        Value::Text(place),
        offset,
        Value::Int(size),
        Value::Int(rows),
        ..,
    ] = fields
    else {
        return Err(Error::damaged(
            "its log has a deletion vector that lacks a field",
        ));
    };
    let offset = if let Value::Int(offset) = offset {
        Some(*offset as i32)
    } else {
        None
    };
    DeletionVectorDescriptor::try_new(
        storage.parse().map_err(refused)?,
        place,
        offset,
        *size as i32,
        *rows,
    )
    .map_err(refused)
}

fn url_of(root: &str) -> Result<Url> {
    let url = match root.split_once("://").filter(|_| is_url(root)) {
        None => std::fs::canonicalize(root)
            .ok()
            .and_then(|it| Url::from_directory_path(it).ok()),
        Some((scheme, rest)) => rest.split_once('/').and_then(|(bucket, key)| {
            let mut url = Url::parse(&format!("{scheme}://{bucket}/")).ok()?;
            url.path_segments_mut()
                .ok()?
                .pop_if_empty()
                .extend(key.split('/'));
            Some(url)
        }),
    };
    url.ok_or_else(|| Error::not_found(format!("{root} does not exist. Check the path.")))
}

/// Runs a call of the kernel's, and makes every failure name the table.
async fn blocking<T: Send + 'static>(
    root: String,
    work: impl FnOnce(&str) -> Result<T> + Send + 'static,
) -> Result<T> {
    let place = format!("the Delta table {root}");
    let outcome = tokio::task::spawn_blocking(move || work(&root)).await;
    let outcome = outcome
        .unwrap_or_else(|error| Err(Error::damaged(format!("its log cannot be read: {error}"))));
    outcome.map_err(|error| error.at(place))
}

fn refused(mut error: delta_kernel::KernelError) -> Error {
    use delta_kernel::KernelError::{Backtraced, Unsupported};
    while let Backtraced { source, .. } = error {
        error = *source;
    }
    match error {
        Unsupported(what) => {
            Error::unsupported(format!("{what}. Rewrite the table without that feature."))
        }
        other => Error::damaged(format!("its log cannot be read ({other}). Restore it.")),
    }
}

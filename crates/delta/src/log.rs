//! One snapshot of a table's log, read through the kernel, whose calls block.

use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{Engine, Snapshot};
use delta_kernel_default_engine::DefaultEngine;
use lakehead_connector::{Error, Result, Row, Value};
use lakehead_store::{Store, is_url};
use url::Url;

use crate::FileAction;
use crate::actions::DeletionVector;

#[derive(Clone)]
pub(crate) struct Log {
    /// The table's folder.
    pub(crate) root: String,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) engine: Arc<dyn Engine>,
}

impl Log {
    /// The snapshot of a version, or of the latest.
    pub(crate) async fn open(
        root: String,
        version: Option<u64>,
        store: &dyn Store,
    ) -> Result<Self> {
        let (url, objects) = (url_of(&root)?, store.object_store().await?);
        let open = move |root: &str| {
            let engine = Arc::new(DefaultEngine::builder(objects).build());
            let builder = Snapshot::builder_for(url);
            let builder = version
                .into_iter()
                .fold(builder, |builder, it| builder.at_version(it));
            let snapshot = builder.build(engine.as_ref()).map_err(refused)?;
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

    /// Runs `work` on a thread where it may block.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let log = self.clone();
        blocking(self.root.clone(), move |_| work(&log)).await
    }

    pub(crate) async fn files(&self) -> Result<Vec<FileAction>> {
        let replay = |log: &Self| {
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
                    files.push(file(values)?);
                }
            }
            Ok(files)
        };
        self.run(replay).await
    }

    /// The positions of the rows that a deletion vector removes, in ascending order.
    pub(crate) async fn deleted_rows(&self, vector: &DeletionVector) -> Result<Arc<[u64]>> {
        let vector = DeletionVectorDescriptor::try_new(
            vector.storage_type.parse().map_err(refused)?,
            &vector.path_or_inline_dv,
            vector.offset,
            vector.size_in_bytes,
            vector.cardinality,
        );
        let vector = vector.map_err(refused)?;
        let read = move |log: &Self| {
            let rows = vector.row_indexes(log.engine.storage_handler(), log.snapshot.table_root());
            Ok(rows.map_err(refused)?.into())
        };
        self.run(read).await
    }
}

fn file(values: Vec<Value>) -> Result<FileAction> {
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
    let text = |value| {
        if let Value::Text(text) = value {
            Some(text)
        } else {
            None
        }
    };
    let values = match constants.into_iter().next() {
        Some(Value::Map(values)) => values,
        _ => Vec::new(),
    };
    let values = values
        .into_iter()
        .filter_map(|(key, value)| Some((text(key)?, text(value))));
    Ok(FileAction {
        uri,
        partition_values: Some(values.collect()),
        size: Some(size.unsigned_abs()),
        data_change: true,
        stats: text(statistics),
        deletion_vector: match deletions {
            Value::Struct(fields) => Some(deletion_vector(&fields)?),
            _ => None,
        },
    })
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

fn deletion_vector(fields: &[Value]) -> Result<DeletionVector> {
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
    Ok(DeletionVector {
        storage_type: storage.clone(),
        path_or_inline_dv: place.clone(),
        offset,
        size_in_bytes: *size as i32,
        cardinality: *rows,
    })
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
    let url =
        url.ok_or_else(|| Error::not_found(format!("{root} does not exist. Check the path.")))?;
    if is_misread(&url) || root.contains(|it: char| it.is_ascii_control()) {
        return Err(Error::unsupported(format!(
            "{root}: the path of a Delta or live table cannot hold a backslash, a control \
             character, or an escape such as %20. Rename the folder."
        )));
    }
    Ok(url)
}

/// The kernel puts listed paths into URLs unescaped, so for `a%20b/` it would read the log of `a b/`.
fn is_misread(url: &Url) -> bool {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let path = url.path();
    path.split("%25").skip(1).any(is_escape) || (url.scheme() == "file" && path.contains("%5C"))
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

pub(crate) fn refused(mut error: delta_kernel::KernelError) -> Error {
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

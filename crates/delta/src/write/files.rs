//! Rows become Parquet files with statistics, in their partitions' folders. No reader sees them
//! until a commit names them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Fields};
use lakehead_connector::{Error, ReadContext, Result, TableSchema};
use lakehead_files::{Filing, Place, Spreader, Written, attempt_name};
use lakehead_formats::{FileEncoder, FileOptions, Format};

use super::bounds::Bounds;
use crate::FileAction;

/// Writes the data files of one task.
pub struct DataFiles {
    keys: Fields,
    files: Spreader<Naming>,
}

impl DataFiles {
    /// A writer for the table at `root`, whose files' names start with `prefix`.
    pub fn new(
        root: &str,
        schema: &TableSchema,
        prefix: &str,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<Self> {
        let (store, columns) = (options.access.store(root, cx)?, schema.data_columns());
        let encoder = FileEncoder::new(Format::Parquet, &columns, options)?;
        let files = Spreader::new(store, root, schema, encoder, Naming::new(prefix, schema));
        Ok(Self {
            keys: schema.keys().clone(),
            files,
        })
    }

    /// Takes rows that have the table's columns.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.files.write(batch).await
    }

    /// Makes the files durable. If that fails, they are removed.
    pub async fn finish(self) -> Result<Vec<FileAction>> {
        let written = self.files.finish().await?;
        written
            .into_iter()
            .map(|it| action(it, &self.keys))
            .collect()
    }

    /// Removes the files.
    pub async fn discard(self) -> Result<()> {
        self.files.discard().await
    }
}

/// The partition of one row of `keys`, spelled as the log of the table at `root` would. Whatever
/// [`DataFiles`] would refuse is refused.
pub fn partition_of(
    root: &str,
    schema: &TableSchema,
    keys: &[ArrayRef],
    row: usize,
) -> Result<Vec<Option<String>>> {
    respelled(&Place::of(root, schema, keys, row)?, schema.keys())
}

/// When the task started that wrote a file with this name, if it has one of `prefixes`.
pub fn started(name: &str, prefixes: &[&str]) -> Option<SystemTime> {
    let rest = prefixes
        .iter()
        .find_map(|it| name.strip_prefix(it))
        .filter(|it| it.contains(".parquet"))?;
    UNIX_EPOCH.checked_add(Duration::from_secs(rest.split('-').next()?.parse().ok()?))
}

pub(super) fn action(file: Written<String>, keys: &Fields) -> Result<FileAction> {
    let names = keys.iter().map(|it| it.name().clone());
    Ok(FileAction {
        uri: FileAction::uri_of(&file.path),
        partition_values: Some(names.zip(respelled(&file.place, keys)?).collect()),
        size: Some(file.size),
        data_change: true,
        stats: Some(file.note),
        deletion_vector: None,
    })
}

/// The log spells values as folders do, except for an instant.
fn respelled(place: &Place, keys: &Fields) -> Result<Vec<Option<String>>> {
    let respell = |(key, value): (&FieldRef, &Option<String>)| match (key.data_type(), value) {
        (time, Some(text))
            if time.is_temporal() && (text.find('-') != Some(4) || text.starts_with("0000")) =>
        {
            Err(Error::invalid(format!(
                "the key {} holds {text}, and Delta takes only the years 1 to 9999. Mend the value.",
                key.name()
            )))
        }
        (DataType::Timestamp(_, Some(_)), Some(text)) => {
            Ok(Some(text.replace(' ', "T").replace("+00:00", "Z")))
        }
        _ => Ok(value.clone()),
    };
    keys.iter().zip(&place.values).map(respell).collect()
}

pub(super) struct Naming {
    stem: String,
    columns: Fields,
    keys: Fields,
}

impl Naming {
    pub(super) fn new(prefix: &str, schema: &TableSchema) -> Self {
        Self {
            stem: format!("{prefix}{}", attempt_name()),
            columns: schema.data_columns(),
            keys: schema.keys().clone(),
        }
    }
}

impl Filing for Naming {
    type Note = String;

    fn path(&self, place: &Place, number: usize) -> String {
        format!("{}{}-{number:06}.parquet", place.folder, self.stem)
    }

    fn check(&self, place: &Place) -> Result<()> {
        respelled(place, &self.keys).map(drop)
    }

    fn note(&self, batches: &[RecordBatch]) -> Result<String> {
        let mut bounds = Bounds::new(&self.columns);
        batches.iter().for_each(|it| bounds.observe(it));
        bounds.to_json()
    }
}

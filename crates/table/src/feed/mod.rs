//! What commits did to rows, for `table_changes` and for followers.

mod derive;
mod on_change;
mod split;
mod stream;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use async_stream::try_stream;
use futures::StreamExt;
use lakehead_connector::{
    ChangeFeed, ChangeType, Error, ErrorKind, Result, TableSchema, Version, find_field,
};

pub use self::derive::{Changes, changes_of, is_readable, labelled};
pub use self::on_change::{ON_CHANGE, OnChange};
pub use self::split::StreamSplit;
pub use self::stream::VersionedStream;
use crate::{VersionedFormat, commits, version_at};

/// What to do about a position from which a stream cannot go on.
pub const START_HINT: &str =
    "Go on from its newest row with --start latest, or read all of it again with --start earliest.";

/// See [`History::changes`](lakehead_connector::History::changes).
pub(crate) async fn change_feed(
    table: &dyn VersionedFormat,
    from: Version,
    to: Version,
) -> Result<ChangeFeed> {
    let (snapshot, root) = (table.as_of(to).await?, table.location().root.clone());
    let (oldest, last) = (snapshot.first_version().await?, snapshot.metadata().version);
    let first = match from {
        Version::Number(label) => snapshot.version_labelled(label).await?,
        Version::AsOf(time) => {
            let before = time.checked_sub(Duration::from_nanos(1)).unwrap_or(time);
            version_at(snapshot.as_ref(), before)
                .await?
                .map_or(oldest, |version| version + 1)
        }
        _ => last,
    };
    let label = snapshot.metadata().label;
    // To ask for what follows the latest version is no mistake.
    if first < oldest || first > last + u64::from(to == Version::Latest) {
        return Err(Error::invalid(format!(
            "{root} has no changes from version {first} to {label}."
        ))
        .with_hint(match label == last {
            true => format!("The first must be from {oldest} to {last}."),
            false => "DESCRIBE HISTORY lists its versions.".to_owned(),
        }));
    }
    let own = snapshot.metadata().schema.columns().fields();
    let further = [
        ChangeType::field(),
        Field::new("_commit_version", DataType::Int64, true),
        Field::new(
            "_commit_timestamp",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            true,
        ),
    ];
    if let Some(twice) = further
        .iter()
        .find(|column| find_field(own, column.name()).is_some())
    {
        return Err(Error::unsupported(format!(
            "{root} has a column {}, and so has its change feed.",
            twice.name()
        ))
        .with_hint("Rename the table's."));
    }
    let schema = further
        .into_iter()
        .fold(TableSchema::new(own.clone()), TableSchema::followed_by);
    let columns = Arc::clone(schema.columns());
    Ok(ChangeFeed::new(schema, move || {
        let (snapshot, columns, root) = (Arc::clone(&snapshot), Arc::clone(&columns), root.clone());
        let rows = try_stream! {
            for await commit in commits(Arc::clone(&snapshot), first..=last) {
                let (version, commit) = commit?;
                let commit = commit.ok_or_else(|| Error::invalid(format!("version {version} of {root} has expired.")).with_hint("Start at a later one."))?;
                let version = commit.info.version;
                let time = commit.info.time.and_then(|time| i64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_micros()).ok());
                for await change in changes_of(&snapshot, commit) {
                    let (label, rows) = change.map_err(|error| vacuumed(error, version))?;
                    let count = rows.num_rows();
                    let times = TimestampMicrosecondArray::from(vec![time; count]).with_timezone("UTC");
                    let further: [ArrayRef; 3] = [label.column(count), Arc::new(Int64Array::from_value(version as i64, count)), Arc::new(times)];
                    yield RecordBatch::try_new(Arc::clone(&columns), [rows.columns(), &further].concat())?;
                }
            }
        };
        rows.boxed()
    }))
}

/// A file of a past version that is gone does not come back.
fn vacuumed(error: Error, version: u64) -> Error {
    match error.kind() {
        ErrorKind::Conflict => error
            .with_kind(ErrorKind::Invalid)
            .at(format_args!("the changes of version {version}"))
            .with_hint("A vacuum removes the files of old versions. Start at a later one."),
        _ => error,
    }
}

/// `rows` with a last column that has `label`, if `columns` have one more than they do.
pub(crate) fn with_label(
    rows: &RecordBatch,
    label: ChangeType,
    columns: &SchemaRef,
) -> Result<RecordBatch> {
    let mut values = rows.columns().to_vec();
    values.extend((columns.fields().len() > values.len()).then(|| label.column(rows.num_rows())));
    Ok(RecordBatch::try_new(Arc::clone(columns), values)?)
}

/// To a stream, a part of its source that has gone is no reason to try again.
pub fn overtaken(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conflict => error
            .with_kind(ErrorKind::Invalid)
            .at("the stream fell behind its source's retention")
            .with_hint(START_HINT),
        _ => error,
    }
}

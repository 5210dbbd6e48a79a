//! Finds a version by its number, by a time, or as the one that a statement reads.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use lakehead_connector::{
    Error, KeyDefinition, PartitionFilter, Result, TableDefinition, Version, find_field, same_name,
};

use crate::partitioning::Transform;
use crate::{Commit, Files, ROW_LOG, VersionedFormat, VersionedSnapshot};

/// How many commits are fetched at once.
const READ_AHEAD: usize = 16;

/// The latest snapshot, or the one that the statement has taken of this table already.
pub async fn pinned(table: &dyn VersionedFormat) -> Result<Arc<dyn VersionedSnapshot>> {
    let location = table.location();
    location
        .cx
        .snapshot(&location.identity(), table.load(None))
        .await
}

/// The snapshot of a version, where each has the number after the last.
pub async fn numbered(
    table: &dyn VersionedFormat,
    version: Version,
) -> Result<Arc<dyn VersionedSnapshot>> {
    let number = match version {
        Version::Number(number) => number,
        Version::AsOf(time) => version_at(pinned(table).await?.as_ref(), time)
            .await?
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{} has no version that is so old.",
                    table.location().root
                ))
                .with_hint("DESCRIBE HISTORY shows the time of each.")
            })?,
        _ => return pinned(table).await,
    };
    table.load(Some(number)).await
}

/// The last version, up to that of `snapshot`, that was committed by `time`.
pub async fn version_at(snapshot: &dyn VersionedSnapshot, time: SystemTime) -> Result<Option<u64>> {
    let (first, latest) = (snapshot.first_version().await?, snapshot.metadata().version);
    let (mut low, mut high) = (first, latest + 1);
    while low < high {
        let middle = low.midpoint(high);
        // One that has expired just now is older than any that is left.
        let committed = snapshot
            .summary(middle)
            .await?
            .map_or(Some(UNIX_EPOCH), |commit| commit.info.time);
        let committed = committed.ok_or_else(|| {
            Error::unsupported(format!(
                "version {middle} of {} does not say when it was made.",
                snapshot.location().root
            ))
            .with_hint("Use VERSION AS OF.")
        })?;
        match committed <= time {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    Ok((low > first).then(|| low - 1))
}

type Read = fn(&dyn VersionedSnapshot, u64) -> BoxFuture<'_, Result<Option<Commit>>>;
type Commits = BoxStream<'static, Result<(u64, Option<Commit>)>>;

/// The commits with these versions, in this order. One that is missing is `None`.
pub fn commits(
    snapshot: Arc<dyn VersionedSnapshot>,
    versions: impl Iterator<Item = u64> + Send + 'static,
) -> Commits {
    each(snapshot, versions, |snapshot, version| {
        snapshot.commit(version)
    })
}

/// The same, perhaps without their files.
pub fn summaries(
    snapshot: Arc<dyn VersionedSnapshot>,
    versions: impl Iterator<Item = u64> + Send + 'static,
) -> Commits {
    each(snapshot, versions, |snapshot, version| {
        snapshot.summary(version)
    })
}

fn each(
    snapshot: Arc<dyn VersionedSnapshot>,
    versions: impl Iterator<Item = u64> + Send + 'static,
    read: Read,
) -> Commits {
    let read = move |version| {
        let snapshot = Arc::clone(&snapshot);
        async move { Ok((version, read(snapshot.as_ref(), version).await?)) }
    };
    stream::iter(versions)
        .map(read)
        .buffered(READ_AHEAD)
        .boxed()
}

/// The commits with these versions. It is a conflict for one to have expired.
pub fn commits_between(
    snapshot: &dyn VersionedSnapshot,
    versions: RangeInclusive<u64>,
) -> BoxFuture<'_, Result<Vec<Commit>>> {
    let read = move |version| async move {
        snapshot
            .commit(version)
            .await?
            .ok_or_else(|| snapshot.location().expired(version))
    };
    stream::iter(versions)
        .map(read)
        .buffered(READ_AHEAD)
        .try_collect()
        .boxed()
}

/// The moment that lies this long before now. No time at all takes in every commit, even one whose
/// time is ahead, as that of one which follows another closely is.
pub fn ago(time: Duration) -> SystemTime {
    match time {
        Duration::ZERO => SystemTime::now() + Duration::from_hours(24),
        _ => SystemTime::now().checked_sub(time).unwrap_or(UNIX_EPOCH),
    }
}

/// Refuses to change the history of a live table behind the back of its log.
pub(crate) fn check_has_no_log(snapshot: &dyn VersionedSnapshot) -> Result<()> {
    match snapshot.metadata().property(ROW_LOG) {
        Some(_) => Err(Error::invalid(format!(
            "{} is a live table, and its history alone can only be read.",
            snapshot.location().root
        ))
        .with_hint("Leave STORED AS out, or say LIVE.")),
        None => Ok(()),
    }
}

/// Refuses a definition that declares a column or a partition column which the table lacks.
pub fn check_declared(snapshot: &dyn VersionedSnapshot, table: &TableDefinition) -> Result<()> {
    let schema = &snapshot.metadata().schema;
    let terms = snapshot.metadata().partition_terms();
    let is_foreign = |key: &&KeyDefinition| {
        !terms
            .iter()
            .any(|term| term.transform == Transform::Identity && same_name(&term.column, &key.name))
    };
    let columns = table
        .columns
        .iter()
        .map(|column| (column.name(), schema.columns().fields(), "column"));
    let mut declared = columns.chain(
        table
            .keys
            .iter()
            .filter(is_foreign)
            .map(|key| (&key.name, schema.keys(), "partition column")),
    );
    match declared.find(|(name, known, _)| find_field(known, name).is_none()) {
        Some((name, _, kind)) => Err(Error::invalid(format!(
            "{} has no {kind} {name}.",
            snapshot.location().root
        ))
        .with_hint("The table itself says what it has, so declare nothing.")),
        None => Ok(()),
    }
}

/// The files of every partition.
pub fn all_files(snapshot: &Arc<dyn VersionedSnapshot>) -> Files {
    let everywhere = PartitionFilter::all(snapshot.metadata().schema.keys());
    Arc::clone(snapshot).files(Arc::new(everywhere))
}

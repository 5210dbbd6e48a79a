//! The rows that one commit changed: from its change files, or else from the files that came and went.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{ChangeType, DataReader, PackedRows, Result, ScanRequest};
use lakehead_store::if_found;
use roaring::RoaringTreemap;
use twox_hash::XxHash64;

use crate::split::{read, with_row_id};
use crate::{Commit, DataFile, KeySet, Operation, Pick, Purpose, VersionedSnapshot};

/// Rows in a table's columns, each batch with what has become of it. Those that go come first.
pub type Changes = BoxStream<'static, Result<(ChangeType, RecordBatch)>>;

type Snapshot = Arc<dyn VersionedSnapshot>;
/// Some rows of some files.
type Pieces = Vec<(DataFile, Pick)>;

/// What `commit` changed, in the columns of `snapshot`, which is of that version or a later one.
pub fn changes_of(snapshot: &Snapshot, commit: Commit) -> Changes {
    let snapshot = Arc::clone(snapshot);
    let changes = match commit.feed.is_empty() || !snapshot.metadata().primary_key.is_empty() {
        true => derived(snapshot, commit),
        false => recorded(snapshot, commit.feed),
    };
    changes
        .try_filter(|(_, rows)| std::future::ready(rows.num_rows() > 0))
        .boxed()
}

/// Whether the files are still there that show what `commit` did.
pub async fn is_readable(snapshot: &dyn VersionedSnapshot, commit: &Commit) -> Result<bool> {
    let removed = commit.removed.iter().filter(|_| commit.changes_rows());
    for path in commit.added.iter().chain(removed).flat_map(DataFile::paths) {
        if if_found(snapshot.location().store.kind(path).await)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn recorded(snapshot: Snapshot, files: Vec<DataFile>) -> Changes {
    use ChangeType::*;
    let changes = try_stream! {
        let schema = snapshot.metadata().schema.clone().followed_by(ChangeType::field());
        let own = Vec::from_iter(0..schema.columns().fields().len() - 1);
        let pieces = Vec::from_iter(files.into_iter().map(|file| (file, Pick::Live)));
        for labels in [[Delete, UpdatePreimage], [UpdatePostimage, Insert]] {
            for await batch in rows_of(&snapshot, &pieces, schema.columns()) {
                let batch = batch?;
                let (rows, names) = (batch.project(&own)?, batch.column(own.len()).as_string_view());
                for label in labels {
                    yield (label, filter_record_batch(&rows, &BooleanArray::from_unary(names, |name| name == label.name()))?);
                }
            }
        }
    };
    changes.boxed()
}

fn derived(snapshot: Snapshot, commit: Commit) -> Changes {
    use ChangeType::*;
    let changes = try_stream! {
        let (mut left, mut came) = pieces(&snapshot, &commit).await?;
        let has_old_rows = |(file, _): &mut (DataFile, Pick)| match commit.operation {
            _ if file.purpose() == Some(Purpose::Merge) => true,
            Operation::Restore(_) => true,
            Operation::Overwrite | Operation::Replace => false,
            _ => file.purpose().is_none(),
        };
        let mut rewritten = Vec::from_iter(came.extract_if(.., has_old_rows));
        if !left.is_empty() && !rewritten.is_empty() {
            (left, rewritten) = difference(&snapshot, left, rewritten).await?;
        }
        came.extend(rewritten);
        let (metadata, columns) = (snapshot.metadata(), snapshot.metadata().schema.columns());
        if !metadata.primary_key.is_empty() && !left.is_empty() && !came.is_empty() {
            for (own, others, labels) in [(&left, &came, [UpdatePreimage, Delete]), (&came, &left, [UpdatePostimage, Insert])] {
                let keys = keys_of(&snapshot, others).await?;
                for await rows in rows_of(&snapshot, own, columns) {
                    let rows = rows?;
                    for change in labelled(&rows, keys.contains(&rows)?, labels)? {
                        yield change;
                    }
                }
            }
            return;
        }
        // Nothing tells the rows that a `MERGE` updated from those that it deleted.
        let is_update = |(file, _): &(DataFile, Pick)| commit.operation == Operation::Update || file.purpose() == Some(Purpose::Update);
        let updates = commit.deletes_rows != Some(true) && came.iter().any(is_update);
        let (updated, inserted): (Pieces, Pieces) = came.into_iter().partition(|piece| updates && is_update(piece));
        for (pieces, label) in [(left, if updates { UpdatePreimage } else { Delete }), (updated, UpdatePostimage), (inserted, Insert)] {
            for await rows in rows_of(&snapshot, &pieces, columns) {
                yield (label, rows?);
            }
        }
    };
    changes.boxed()
}

/// The `chosen` rows with the first label, and the others with the second.
pub fn labelled(
    rows: &RecordBatch,
    chosen: BooleanBuffer,
    labels: [ChangeType; 2],
) -> Result<[(ChangeType, RecordBatch); 2]> {
    let others = filter_record_batch(rows, &(!&chosen).into())?;
    Ok([
        (labels[0], filter_record_batch(rows, &chosen.into())?),
        (labels[1], others),
    ])
}

/// The rows that left the table, and those that came. A file that is on both sides has only another deletion vector.
async fn pieces(snapshot: &Snapshot, commit: &Commit) -> Result<(Pieces, Pieces)> {
    let deleted = async |file: &DataFile| file.deleted_rows(snapshot.location()).await;
    let mut removed: HashMap<_, _> = commit
        .removed
        .iter()
        .map(|file| (&file.path, file))
        .collect();
    let (mut left, mut came) = (Pieces::new(), Pieces::new());
    for file in &commit.added {
        let Some(before) = removed.remove(&file.path) else {
            came.push((file.clone(), Pick::Live));
            continue;
        };
        let (before, after) = (deleted(before).await?, deleted(file).await?);
        for (side, rows) in [(&mut left, &after - &before), (&mut came, &before - &after)] {
            side.extend((!rows.is_empty()).then(|| (file.clone(), Pick::only(&rows))));
        }
    }
    let gone = commit
        .removed
        .iter()
        .filter(|file| removed.contains_key(&file.path));
    left.extend(gone.map(|file| (file.clone(), Pick::Live)));
    Ok((left, came))
}

/// Each side without the rows that the other has too. It holds 24 bytes for each row.
async fn difference(snapshot: &Snapshot, left: Pieces, came: Pieces) -> Result<(Pieces, Pieces)> {
    let (old, new) = (
        fingerprints(snapshot, &left).await?,
        fingerprints(snapshot, &came).await?,
    );
    let remainder = |pieces: Pieces, own: &[Fingerprint], others: &[Fingerprint]| {
        let (mut rows, mut others) = (
            vec![RoaringTreemap::new(); pieces.len()],
            others.iter().peekable(),
        );
        for row in own {
            while others.next_if(|other| other.hash < row.hash).is_some() {}
            if others.next_if(|other| other.hash == row.hash).is_none() {
                rows[row.piece as usize].insert(row.position.into());
            }
        }
        let remaining = pieces
            .into_iter()
            .zip(rows)
            .filter(|(_, rows)| !rows.is_empty());
        Vec::from_iter(remaining.map(|((file, _), rows)| (file, Pick::only(&rows))))
    };
    Ok((remainder(left, &old, &new), remainder(came, &new, &old)))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fingerprint {
    hash: [u64; 2],
    piece: u32,
    position: u32,
}

/// That of each row, sorted.
async fn fingerprints(snapshot: &Snapshot, pieces: &Pieces) -> Result<Vec<Fingerprint>> {
    let columns = snapshot.metadata().schema.columns();
    let (request, own) = (
        ScanRequest::new(with_row_id(columns), &snapshot.location().cx),
        Vec::from_iter(0..columns.fields().len()),
    );
    let mut all = Vec::new();
    for (piece, (file, pick)) in (0..).zip(pieces) {
        let mut batches = read(snapshot, file, pick.clone(), &request);
        while let Some(batch) = batches.try_next().await? {
            let (packed, positions) = (
                PackedRows::from_columns(&batch.project(&own)?)?,
                batch.column(own.len()).as_primitive::<Int64Type>(),
            );
            all.extend(
                packed
                    .iter()
                    .zip(positions.values())
                    .map(|(row, &position)| Fingerprint {
                        hash: [0, 1].map(|seed| XxHash64::oneshot(seed, row)),
                        piece,
                        position: position as u32,
                    }),
            );
        }
    }
    all.sort_unstable();
    Ok(all)
}

async fn keys_of(snapshot: &Snapshot, pieces: &Pieces) -> Result<KeySet> {
    let count = |(file, pick): &(DataFile, Pick)| match pick {
        Pick::Only(positions) => positions.len(),
        _ => file.rows.unwrap_or(0) as usize,
    };
    let mut keys = KeySet::new(
        snapshot.metadata().key_columns()?,
        pieces.iter().map(count).sum(),
    )?;
    let mut batches = rows_of(snapshot, pieces, keys.columns());
    while let Some(batch) = batches.try_next().await? {
        keys.insert(&batch)?;
    }
    Ok(keys)
}

fn rows_of(snapshot: &Snapshot, pieces: &Pieces, columns: &SchemaRef) -> DataReader<RecordBatch> {
    let (snapshot, request) = (
        Arc::clone(snapshot),
        ScanRequest::new(Arc::clone(columns), &snapshot.location().cx),
    );
    stream::iter(pieces.clone())
        .flat_map(move |(file, pick)| read(&snapshot, &file, pick, &request))
        .boxed()
}

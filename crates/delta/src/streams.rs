//! Where the streams that write a table stand.

use lakehead_connector::{Error, Result};
use lakehead_table::{Change, Metadata, PositionRecords, Positions, TableLocation};

use crate::actions::{Action, Txn};

/// A `txn` holds only a number, so the positions of streams lie beside the log.
pub(crate) const STREAMS: PositionRecords = PositionRecords::STREAMS;
/// The property under which other writers let a `txn` expire.
const EXPIRY: &str = "delta.setTransactionRetentionDuration";

pub(crate) async fn positions(location: &TableLocation, table: &Metadata) -> Result<Positions> {
    if let Some(&number) = table.markers.get(STREAMS.marker) {
        return STREAMS.read(location, number).await;
    }
    match table.property(EXPIRY).is_some() && !STREAMS.numbers(location).await?.is_empty() {
        true => Err(Error::damaged(format!(
            "{} no longer says where its streams stand, since it has the property {EXPIRY}.",
            location.root
        ))
        .with_hint(format!(
            "To land them from their start, remove its folder {}.",
            STREAMS.folder
        ))),
        false => Ok(Positions::new()),
    }
}

/// If `change` moves a stream of `table`, stores every position and returns the action that names them.
pub(crate) async fn record(
    location: &TableLocation,
    table: Option<&Metadata>,
    change: &Change,
    now: u64,
) -> Result<Option<Action>> {
    if change.positions.is_empty() {
        return Ok(None);
    }
    let (all, last) = match table {
        Some(table) => (
            positions(location, table).await?,
            table.markers.get(STREAMS.marker).copied(),
        ),
        None => Default::default(),
    };
    let number = STREAMS
        .put_after(location, last, all, &change.positions)
        .await?;
    let txn = Txn {
        app_id: STREAMS.marker.to_owned(),
        version: number as i64,
        last_updated: Some(now as i64),
    };
    Ok(Some(Action {
        txn: Some(txn),
        ..Action::default()
    }))
}

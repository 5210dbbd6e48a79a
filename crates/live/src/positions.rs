//! The numbered records, beside history, that hold where each stream stood at a seam.

use std::collections::BTreeMap;

use lakehead_connector::{Error, Result};
use lakehead_store::if_found;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::site::{POSITIONS, Site};

const RECORD_VERSION: u32 = 1;

/// The position of each stream, by its name.
pub(crate) type Positions = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    streams: Positions,
}

/// All that is known of a record whose version may be a later one.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl History {
    /// Where the streams stood at the seam.
    pub(crate) async fn positions(&self) -> Result<Positions> {
        let path = record_path(&self.site, self.seam.record);
        let Some(bytes) = if_found(self.site.store.read(&path).await)? else {
            let message = format!(
                "{path}, which holds the positions of streams, is gone. Try again, or restore it."
            );
            return Err(Error::conflict(message));
        };
        let damaged = |error| Error::damaged(format!("{path} is damaged ({error}). Restore it."));
        match serde_json::from_slice(&bytes).map_err(damaged)? {
            Versioned {
                version: RECORD_VERSION,
            } => Ok(serde_json::from_slice::<Record>(&bytes)
                .map_err(damaged)?
                .streams),
            Versioned { version } => Err(Error::unsupported(format!(
                "{path} has version {version}, and this Lakehead reads {RECORD_VERSION}. Upgrade Lakehead."
            ))),
        }
    }
}

/// Stores positions under the first number from `number` on that is free, and returns that.
pub(crate) async fn put_record(site: &Site, mut number: u64, streams: Positions) -> Result<u64> {
    let bytes = bytes::Bytes::from(
        serde_json::json!(Record {
            version: RECORD_VERSION,
            streams
        })
        .to_string(),
    );
    while !site
        .store
        .put_if_absent(&record_path(site, number), bytes.clone())
        .await?
    {
        number += 1;
    }
    Ok(number)
}

/// The numbers of the records that are stored.
pub(crate) async fn records(site: &Site) -> Result<Vec<u64>> {
    let entries = site
        .store
        .list_one(&format!("{}{POSITIONS}", site.root))
        .await?;
    Ok(entries
        .iter()
        .filter_map(|it| it.name.strip_suffix(".json")?.parse().ok())
        .collect())
}

pub(crate) fn record_path(site: &Site, number: u64) -> String {
    format!("{}{POSITIONS}{number:020}.json", site.root)
}

//! Where streams stand, and how a commit moves one.

use std::collections::BTreeMap;

use bytes::Bytes;
use lakehead_connector::{Advance, Error, Result};
use lakehead_store::if_found;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::TableLocation;

const RECORD_VERSION: u32 = 1;
/// The most that a stream's name and position may take together.
const MAX_POSITION_BYTES: usize = 16 << 20;

/// The position of each stream, by its name.
pub type Positions = BTreeMap<String, String>;

/// How a write moves a stream.
#[derive(Clone, Debug)]
pub enum Step {
    /// From just this position, or the write is a conflict.
    Advance(Advance),
    /// To this number. If the stream has reached it, the write is a repeat and adds nothing.
    Sequence(String, u64),
}

impl Step {
    /// The stream's name.
    pub fn stream(&self) -> &str {
        let (Self::Advance(Advance { stream, .. }) | Self::Sequence(stream, _)) = self;
        stream
    }

    /// The position that follows `current` in the table at `root`, or `None` for a repeat.
    pub fn take(&self, current: Option<&String>, root: &str) -> Result<Option<String>> {
        let stream = self.stream();
        let to = match self {
            Self::Advance(Advance { from, to, .. }) if current == from.as_ref() => to.clone(),
            Self::Advance(_) => {
                return Err(Error::conflict(format!(
                    "another job has written the stream {stream} to {root}. Run only one."
                )));
            }
            Self::Sequence(_, number) => match current.map(|position| position.parse::<u64>()) {
                Some(Ok(reached)) if reached >= *number => return Ok(None),
                Some(Ok(_)) | None => number.to_string(),
                Some(Err(_)) => {
                    return Err(Error::invalid(format!(
                        "the stream {stream} of {root} belongs to an ingest, and has no sequence. Choose another name."
                    )));
                }
            },
        };
        if stream.len() + to.len() > MAX_POSITION_BYTES {
            return Err(Error::invalid(format!(
                "the position of the stream {stream:.200} takes over {} MiB. Split its source.",
                MAX_POSITION_BYTES >> 20
            )));
        }
        Ok(Some(to))
    }
}

/// Numbered files that each hold every stream's position, for metadata that has room only for a
/// number. A record that no commit names means nothing.
#[derive(Clone, Copy, Debug)]
pub struct PositionRecords {
    /// Their folder, below the table's.
    pub folder: &'static str,
    /// The marker by which a commit names one.
    pub marker: &'static str,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    #[serde(default)]
    streams: T,
}

impl PositionRecords {
    /// Those of a table that has no log.
    pub const STREAMS: Self = Self {
        folder: "_lakehead/streams/",
        marker: "lakehead.streams",
    };

    /// Stores the positions `now`, which the record `last` has, with some that have `moved`. Returns the new record's number.
    pub async fn put_after(
        &self,
        location: &TableLocation,
        last: Option<u64>,
        mut now: Positions,
        moved: &Positions,
    ) -> Result<u64> {
        now.extend(moved.clone());
        self.put(location, last.map_or(0, |last| last + 1), now)
            .await
    }

    /// The record with this number.
    pub async fn read(&self, location: &TableLocation, number: u64) -> Result<Positions> {
        let path = self.path(location, number);
        let Some(bytes) = if_found(location.store.read(&path).await)? else {
            let gone = Error::conflict(format!(
                "{path}, which holds the positions of streams, is gone."
            ));
            return Err(gone.about(&path).with_hint("Try again, or restore it."));
        };
        let damaged = |error| {
            Error::damaged(format!("{path} is damaged ({error}). Restore it.")).about(&path)
        };
        match serde_json::from_slice::<Record<Json>>(&bytes)
            .map_err(damaged)?
            .version
        {
            RECORD_VERSION => Ok(serde_json::from_slice::<Record<_>>(&bytes)
                .map_err(damaged)?
                .streams),
            version => Err(Error::unsupported(format!(
                "{path} has version {version}, and this Lakehead reads {RECORD_VERSION}. Upgrade Lakehead."
            ))),
        }
    }

    /// Stores positions under the first number from `number` on that is free, and returns that.
    pub async fn put(
        &self,
        location: &TableLocation,
        mut number: u64,
        streams: Positions,
    ) -> Result<u64> {
        let bytes = Bytes::from(
            json!(Record {
                version: RECORD_VERSION,
                streams
            })
            .to_string(),
        );
        while !location
            .store
            .put_if_absent(&self.path(location, number), bytes.clone())
            .await?
        {
            number += 1;
        }
        Ok(number)
    }

    /// The numbers of the records that are stored.
    pub async fn numbers(&self, location: &TableLocation) -> Result<Vec<u64>> {
        let (folder, ending) = location.own_records(self.folder);
        let entries = location
            .store
            .list_one(&format!("{}{folder}", location.root))
            .await;
        let number = |entry: &lakehead_store::Entry| entry.name.strip_suffix(ending)?.parse().ok();
        Ok(if_found(entries)?
            .unwrap_or_default()
            .iter()
            .filter_map(number)
            .collect())
    }

    /// Removes the records before `number`.
    pub async fn remove_before(&self, location: &TableLocation, number: u64) -> Result<()> {
        let old = self
            .numbers(location)
            .await?
            .into_iter()
            .filter(|&old| old < number);
        let paths: Vec<_> = old.map(|old| self.path(location, old)).collect();
        location.store.remove(&paths, &location.root).await
    }

    fn path(&self, location: &TableLocation, number: u64) -> String {
        let (folder, ending) = location.own_records(self.folder);
        format!("{}{folder}{number:020}{ending}", location.root)
    }
}

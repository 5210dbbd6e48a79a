//! The log of the rows that history lacks: segments of checksummed frames, in one folder. Every call blocks.

mod append;
pub(crate) mod disk;
mod file;
mod frame;
mod read;
mod tail;

use std::sync::Arc;

use bytes::Bytes;
use lakehead_connector::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::append::{Appender, Turn};
use self::disk::{Access, Locking};
pub(crate) use self::file::{Folder, LogFile};
pub(crate) use self::frame::{Body, Group};
pub(crate) use self::read::{Frame, Seal};

/// A log of version 2 has upserts and deletes, which a reader of version 1 would take for appends.
const VERSION: u32 = 2;
const IDENTITY: &str = "log.json";
const HEAD: &str = "head";
const APPEND_LOCK: &str = "append.lock";
const MAINTENANCE_LOCK: &str = "upkeep.lock";

/// What a log says about itself. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    version: u32,
    pub(crate) id: String,
    /// The id of its table.
    pub(crate) table: String,
    /// Where that table is, if the log lies outside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) location: Option<String>,
    /// A segment holds the frames that start within this many offsets.
    pub(crate) span: u64,
}

impl Identity {
    pub(crate) fn new(table: &str, location: Option<String>, span: u64, has_upserts: bool) -> Self {
        let id = lakehead_store::unique_id();
        Self {
            version: if has_upserts { VERSION } else { 1 },
            id,
            table: table.to_owned(),
            location,
            span,
        }
    }

    pub(crate) fn has_upserts(&self) -> bool {
        self.version > 1
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        if let Some(newer) = json["version"]
            .as_u64()
            .filter(|&version| version > VERSION.into())
        {
            return Err(Error::unsupported(format!(
                "this log has version {newer}, and this Lakehead reads {VERSION}. Upgrade Lakehead."
            )));
        }
        let identity = serde_json::from_value::<Self>(json)
            .ok()
            .filter(|identity| (1 << 10..=1 << 30).contains(&identity.span));
        identity.ok_or_else(|| Error::damaged(format!("it is damaged. {LOST_LOG_HINT}")))
    }
}

/// What can be done about a log that cannot be read.
pub(crate) const LOST_LOG_HINT: &str = "Restore the log, or give up its rows and go on from history with `lakehead check --reset-log`.";

/// Clones are cheap.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) folder: Arc<Folder>,
    pub(crate) identity: Arc<Identity>,
    /// Where every checksum starts, so that no other log's bytes pass for this one's.
    seed: u32,
}

impl Log {
    /// The log in `folder`, if there is one.
    pub(crate) fn open(folder: &Folder) -> Result<Option<Self>> {
        let parse = |bytes: Bytes| {
            Identity::parse(&bytes)
                .map_err(|error| error.at(format_args!("{}{IDENTITY}", folder.path)))
        };
        Ok(folder
            .read(IDENTITY)?
            .map(parse)
            .transpose()?
            .map(|identity| Self::new(folder, identity)))
    }

    pub(crate) fn new(folder: &Folder, identity: Identity) -> Self {
        Self {
            folder: Arc::new(folder.clone()),
            seed: crc32fast::hash(identity.id.as_bytes()),
            identity: Arc::new(identity),
        }
    }

    /// Makes the folder, and keeps out appends and others who would create a log there.
    pub(crate) fn lock_folder(folder: &Folder) -> Result<LogFile> {
        folder.make()?;
        let mut lock = folder.open(APPEND_LOCK, Access::Create)?;
        lock.lock(Locking::Wait).map(|_| lock)
    }

    /// Whether a name in a log's folder is one that a log would have put there.
    pub(crate) fn owns(name: &str) -> bool {
        [HEAD, APPEND_LOCK, MAINTENANCE_LOCK].contains(&name)
            || name.starts_with('.')
            || name.ends_with(".seg")
            || name.ends_with(".json")
    }

    /// Makes an empty log in a locked folder. It starts at or after the offset `start`.
    pub(crate) fn create(folder: &Folder, identity: Identity, start: u64) -> Result<Self> {
        let log = Self::new(folder, identity);
        let start = start.next_multiple_of(log.identity.span);
        if log.segments()?.iter().any(|&base| base != start) || !log.tail(start)?.is_empty() {
            return Err(Error::invalid(format!(
                "{} holds segments of another log. Move them away, or choose another folder.",
                folder.path
            )));
        }
        for name in [&segment_name(start), MAINTENANCE_LOCK] {
            folder.open(name, Access::Create)?.sync()?;
        }
        folder.put(HEAD, &log.mark(start))?;
        folder
            .put(
                IDENTITY,
                serde_json::json!(*log.identity).to_string().as_bytes(),
            )
            .map(|()| log)
    }

    /// The right to tier, compact and remove, which spares two processes the same work. Nothing
    /// goes wrong without it. `None` is that another has it, and `waits` is false.
    pub(crate) fn lock_maintenance(&self, waits: bool) -> Result<Option<LogFile>> {
        let mut lock = self.folder.open(MAINTENANCE_LOCK, Access::Create)?;
        Ok(lock
            .lock(if waits { Locking::Wait } else { Locking::Try })?
            .then_some(lock))
    }

    /// The first offset of each segment, in order.
    pub(crate) fn segments(&self) -> Result<Vec<u64>> {
        let names = self.folder.names()?;
        let mut bases: Vec<u64> = names
            .iter()
            .filter_map(|name| name.strip_suffix(".seg")?.parse().ok())
            .collect();
        bases.sort_unstable();
        Ok(bases)
    }

    /// Removes the segments that lie wholly below `offset`, except the last, and returns their paths.
    pub(crate) fn remove_below(&self, offset: u64, is_dry_run: bool) -> Result<Vec<String>> {
        let segments = self.segments()?;
        let mut removed = Vec::new();
        for pair in segments.windows(2).take_while(|pair| pair[1] <= offset) {
            removed.push(format!("{}{}", self.folder.path, segment_name(pair[0])));
            if is_dry_run {
                continue;
            }
            // A power cut must leave no gap between two segments, and must not take the next one,
            // whose maker may have died before it synced the folder.
            self.folder.sync()?;
            self.folder.remove(&segment_name(pair[0]))?;
        }
        Ok(removed)
    }

    /// Makes sure that the schema with this hash is stored.
    pub(crate) fn keep_schema(&self, hash: u64, json: &str) -> Result<()> {
        match self.folder.read(&schema_name(hash))? {
            Some(stored) if stored == json => self.folder.sync(),
            _ => self.folder.put(&schema_name(hash), json.as_bytes()),
        }
    }

    /// The schema with this hash, as `parse` reads it.
    pub(crate) fn schema<T>(&self, hash: u64, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let name = schema_name(hash);
        self.folder
            .read(&name)?
            .and_then(|bytes| parse(&bytes))
            .ok_or_else(|| {
                Error::damaged(format!(
                    "{}{name} is missing or damaged. {LOST_LOG_HINT}",
                    self.folder.path
                ))
            })
    }

    /// A note that may have been lost, or never made.
    pub(crate) fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self
            .folder
            .read(name)?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub(crate) fn put_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        self.folder
            .put(name, serde_json::json!(note).to_string().as_bytes())
    }

    /// The first offset of the segment in which a frame at `offset` lies.
    fn base(&self, offset: u64) -> u64 {
        offset - offset % self.identity.span
    }

    /// Where the frame starts that follows one of `length` bytes at `offset`.
    fn after(&self, offset: u64, length: usize) -> u64 {
        match offset + length as u64 {
            end if self.base(end) == self.base(offset) => end,
            end => end.next_multiple_of(self.identity.span),
        }
    }

    fn segment(&self, offset: u64, access: Access) -> Result<LogFile> {
        self.folder.open(&segment_name(self.base(offset)), access)
    }

    fn damage(&self, offset: u64, what: &str) -> Error {
        let (base, folder) = (self.base(offset), &self.folder.path);
        Error::damaged(format!(
            "{folder}{} is damaged at offset {offset} (byte {} of the segment): {what}.",
            segment_name(base),
            offset - base
        ))
        .with_hint(LOST_LOG_HINT)
    }
}

fn segment_name(base: u64) -> String {
    format!("{base:020}.seg")
}

fn schema_name(hash: u64) -> String {
    format!("schema-{hash:016x}.json")
}

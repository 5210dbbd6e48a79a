//! The marks of files that are done with, kept beside the table so that a position stays small.
//!
//! A position names its segments, oldest first. Each is written whole before any position names it, and never
//! changes. It adds some marks and removes others, and is merged with the one before it once it is half as large.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use lakehead_connector::{Consumer, Error, ErrorKind, ReadContext, Result};
use lakehead_store::{Stamp, blocking, if_found};
use lakehead_table::TableLocation;
use serde::{Deserialize, Serialize};

use crate::position::{Mark, Position, SegmentName, hash};

const VERSION: u32 = 1;
/// Below the table's folder. Each job has a folder in it.
const FOLDER: &str = "_lakehead_streams/";
/// A position keeps up to this many marks itself,
const MAX_MARKS: usize = 256;
/// and then only the newest, whose files are the likeliest to grow.
const RECENT_MARKS: usize = 64;
/// How long a segment stays once another has taken its place. A table that loses its log goes back to an earlier position.
const RETENTION: Duration = Duration::from_hours(1);

/// As it is stored: JSON, compressed with zstd.
#[derive(Default, Serialize, Deserialize)]
struct Segment {
    version: u32,
    /// The paths of the marks that it takes out of those before it.
    removed: Vec<String>,
    added: Vec<Mark>,
}

pub(crate) struct Ledger {
    /// Where a job keeps it. Without one that has a folder, positions keep every mark.
    home: Option<(TableLocation, String)>,
    /// The segments that have been read, and their marks by their paths.
    loaded: Vec<SegmentName>,
    marks: HashMap<String, Mark>,
    /// The number of the last segment when old ones were last looked for.
    swept: u64,
}

impl Ledger {
    pub(crate) fn new(cx: &ReadContext) -> Result<Self> {
        let home = |job: &Consumer| {
            Some(TableLocation::new(job.folder.as_ref()?, cx).map(|table| (table, job.id.clone())))
        };
        Ok(Self {
            home: cx.resource().and_then(home).transpose()?,
            loaded: Vec::new(),
            marks: HashMap::new(),
            swept: 0,
        })
    }

    /// Makes it that of `position`.
    pub(crate) async fn load(&mut self, position: &Position) -> Result<()> {
        if self.loaded != position.ledger {
            (self.loaded, self.marks) = Default::default();
            for name in &position.ledger {
                let segment = self.read(name).await?;
                self.apply(segment);
            }
            self.loaded.clone_from(&position.ledger);
        }
        Ok(())
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.marks.values()
    }

    /// The mark of the file at `path`, if that is as it was.
    pub(crate) fn unchanged(&self, path: &str, stamp: Stamp) -> Option<&Mark> {
        self.marks.get(path).filter(|mark| mark.stamp == stamp)
    }

    /// Gives `position` a ledger that lacks the marks which were `revived`, and has those of its own that it has no room for.
    pub(crate) async fn update(
        &mut self,
        position: &mut Position,
        revived: &[Mark],
        is_done: impl Fn(&Mark) -> bool,
    ) -> Result<()> {
        position.ledger.clone_from(&self.loaded);
        let Some((_, job)) = self.home.clone() else {
            return Ok(());
        };
        let mut removed: HashSet<_> = revived.iter().map(|mark| mark.path.clone()).collect();
        // One that has proved to be as it was stays where it is.
        position.files.retain(|mark| {
            !(self.marks.get(&mark.path) == Some(mark) && removed.remove(&mark.path))
        });
        let mut segment = Segment {
            version: VERSION,
            removed: removed.into_iter().collect(),
            added: Vec::new(),
        };
        if position.files.len() > MAX_MARKS {
            let mut ids = Vec::from_iter(position.files.iter().map(|mark| mark.id));
            let oldest_kept = *ids
                .select_nth_unstable(position.files.len() - RECENT_MARKS)
                .1;
            segment.added.extend(
                position
                    .files
                    .extract_if(.., |mark| mark.id < oldest_kept && is_done(mark)),
            );
        }
        if segment.removed.is_empty() && segment.added.is_empty() {
            return Ok(());
        }
        let number = self.loaded.last().map_or(0, |last| last.number) + 1;
        // Until the segment is stored, the marks here are those of no position.
        let mut names = std::mem::replace(&mut self.loaded, vec![SegmentName::default()]);
        self.apply(Segment {
            version: VERSION,
            removed: segment.removed.clone(),
            added: segment.added.clone(),
        });
        while let Some(earlier) = names
            .pop_if(|earlier| earlier.entries <= 2 * (segment.added.len() + segment.removed.len()))
        {
            segment = self.read(&earlier).await?.followed_by(segment);
        }
        if names.is_empty() {
            segment.removed.clear();
        }
        let entries = segment.added.len() + segment.removed.len();
        let bytes = blocking(move || segment.encode()).await?;
        let name = SegmentName {
            job,
            number,
            hash: hash(&bytes),
            entries,
            seconds: now(),
        };
        let (table, path) = self.place(&name)?;
        table.store.put(&path, bytes.into()).await?;
        names.push(name);
        (position.ledger, self.loaded) = (names.clone(), names);
        Ok(())
    }

    /// Removes the segments that have long given way to those of a `committed` position.
    pub(crate) async fn sweep(&mut self, committed: &Position) -> Result<()> {
        let Some(last) = committed
            .ledger
            .last()
            .filter(|last| last.number != self.swept)
        else {
            return Ok(());
        };
        let (table, path) = self.place(last)?;
        let folder = &path[..=path.rfind('/').unwrap_or_default()];
        let mut old = Vec::new();
        for entry in table.store.list_one(folder).await? {
            let Some(number) = entry
                .name
                .split('-')
                .next()
                .and_then(|digits| digits.parse::<u64>().ok())
            else {
                continue;
            };
            let (path, heir) = (
                format!("{folder}{}", entry.name),
                committed.ledger.iter().find(|name| name.number >= number),
            );
            if let Some(heir) = heir
                && heir.seconds + RETENTION.as_secs() < now()
                && self.place(heir)?.1 != path
            {
                old.push(path);
            }
        }
        table.store.remove(&old, folder).await?;
        self.swept = last.number;
        Ok(())
    }

    fn apply(&mut self, segment: Segment) {
        segment
            .removed
            .iter()
            .for_each(|path| _ = self.marks.remove(path));
        self.marks.extend(
            segment
                .added
                .into_iter()
                .map(|mark| (mark.path.clone(), mark)),
        );
    }

    async fn read(&self, name: &SegmentName) -> Result<Segment> {
        let (table, path) = self.place(name)?;
        let bytes = if_found(table.store.read(&path).await)?
            .filter(|bytes| hash(bytes) == name.hash)
            .ok_or_else(|| {
                Error::damaged(format!(
                    "{path}, which lists files that have landed, is missing or damaged."
                ))
                .with_hint("Restore it from a backup of the table's folder.")
            })?;
        blocking(move || {
            let segment = zstd::decode_all(&bytes[..]).ok().and_then(|json| serde_json::from_slice::<Segment>(&json).ok());
            let newer = || Error::unsupported(format!("{path} has a newer version than {VERSION}, which this Lakehead reads. Upgrade Lakehead."));
            segment.filter(|segment| segment.version == VERSION).ok_or_else(newer)
        })
        .await
    }

    fn place(
        &self,
        SegmentName {
            job, number, hash, ..
        }: &SegmentName,
    ) -> Result<(&TableLocation, String)> {
        let (table, _) = self.home.as_ref().ok_or_else(|| {
            Error::unsupported("only the table that has this position can go on from it")
        })?;
        Ok((
            table,
            format!(
                "{}{}{job}/{number:010}-{hash:016x}",
                table.root,
                table.own_records(FOLDER).0
            ),
        ))
    }
}

impl Segment {
    fn followed_by(mut self, later: Self) -> Self {
        let gone: HashSet<_> = later
            .removed
            .iter()
            .chain(later.added.iter().map(|mark| &mark.path))
            .collect();
        self.added.retain(|mark| !gone.contains(&mark.path));
        self.removed.retain(|path| !gone.contains(path));
        self.added.extend(later.added);
        self.removed.extend(later.removed);
        self
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from);
        json.and_then(|json| zstd::encode_all(&json[..], 1))
            .map_err(|error| {
                Error::new(
                    ErrorKind::Io,
                    format!("cannot encode a list of files: {error}"),
                )
            })
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

//! One snapshot of history, with its seam, and the commits that follow one.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakehead_connector::{Error, ErrorKind, Result, Source, TableSchema};
use lakehead_delta::{Commit, Delta};
use lakehead_store::{blocking, if_found, is_url};
use serde::{Deserialize, Serialize};

use crate::log::{Folder, LOST_LOG_CURE, Log};
use crate::seam::{self, Seam};
use crate::site::{POSITIONS, Site};

/// The property that holds the log's folder: absolute, or below the table's.
pub(crate) const LOG_FOLDER: &str = "lakehead.log";
pub(crate) const LOG_ID: &str = "lakehead.logId";
const RECORD_VERSION: u32 = 1;
/// Each try that fails means that another writer committed, so this is reached only under a flood.
pub(crate) const MAX_TRIES: usize = 100;

/// The position of each stream, by its name.
pub(crate) type Positions = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    #[serde(default)]
    streams: Positions,
}

#[derive(Clone)]
pub(crate) struct History {
    pub(crate) site: Arc<Site>,
    pub(crate) delta: Delta,
    pub(crate) seam: Seam,
}

/// What came of a try to commit.
#[must_use]
pub(crate) enum Claim {
    Won,
    /// Another commit has the version.
    Lost,
    /// It is not committed, and never will be.
    Failed(Error),
    /// It may be committed, so its files must stay.
    Unknown(Error),
}

impl Claim {
    /// False asks for another try, from a new snapshot.
    pub(crate) fn into_won(self) -> Result<bool> {
        match self {
            Self::Won => Ok(true),
            Self::Lost => Ok(false),
            Self::Failed(error) | Self::Unknown(error) => Err(error),
        }
    }

    /// Whether a commit names its files, or may.
    pub(crate) fn keeps_files(&self) -> bool {
        matches!(self, Self::Won | Self::Unknown(_))
    }
}

impl History {
    pub(crate) async fn load(site: &Arc<Site>) -> Result<Self> {
        Self::load_at(site, None).await
    }

    pub(crate) async fn load_at(site: &Arc<Site>, version: Option<u64>) -> Result<Self> {
        let delta = snapshot(site, version).await?;
        Ok(Self {
            seam: seam::find(site, &delta).await?,
            site: Arc::clone(site),
            delta,
        })
    }

    /// The latest history for one who does not read the log, and so has no use for the seam.
    pub(crate) async fn without_seam(site: &Arc<Site>) -> Result<Self> {
        let delta = snapshot(site, None).await?;
        site.commits.sync([]).await?;
        Ok(Self {
            site: Arc::clone(site),
            delta,
            seam: Seam::default(),
        })
    }

    pub(crate) fn version(&self) -> u64 {
        self.delta.version()
    }

    pub(crate) fn schema(&self) -> &TableSchema {
        self.delta.schema()
    }

    /// Where the streams stood at the seam.
    pub(crate) async fn positions(&self) -> Result<Positions> {
        let path = record_path(&self.site, self.seam.record);
        let Some(bytes) = if_found(self.site.store.read(&path).await)? else {
            let message = format!(
                "{path}, which holds the positions of streams, is gone. Try again, or restore it."
            );
            return Err(Error::conflict(message));
        };
        match serde_json::from_slice(&bytes) {
            Ok(Record {
                version: RECORD_VERSION,
                streams,
            }) => Ok(streams),
            Ok(Record { version, .. }) => Err(Error::unsupported(format!(
                "{path} has version {version}, and this Lakehead reads {RECORD_VERSION}. Upgrade Lakehead."
            ))),
            Err(error) => Err(Error::damaged(format!(
                "{path} is damaged ({error}). Restore it."
            ))),
        }
    }

    /// The folder in which the log should be: the one that the option `log` names, if a log is
    /// there, and else the one that the table records.
    pub(crate) async fn log_folder(&self) -> Result<Folder> {
        let site = Arc::clone(&self.site);
        let recorded = site.log_folder(self.delta.property(LOG_FOLDER).unwrap_or_default());
        blocking(
            move || match site.chosen_log()?.map(|it| Folder::new(&it, &site.cx)) {
                Some(chosen) if Log::open(&chosen)?.is_some() => Ok(chosen),
                _ => Ok(Folder::new(&recorded, &site.cx)),
            },
        )
        .await
    }

    /// The table's log, once each has proved to be the other's.
    pub(crate) async fn open_log(&self) -> Result<Log> {
        let (folder, root) = (self.log_folder().await?, &self.site.root);
        let path = folder.path.clone();
        let Some(log) = blocking(move || Log::open(&folder)).await? else {
            return Err(Error::not_found(format!(
                "the fresh rows of {root} are in the log {path}, which is not on this machine. If \
                 it has moved, set the option log. To read without it, set the option \
                 history_only to true. If its disk is lost, run `lakehead check --reset-log`."
            )));
        };
        self.check_owns(&log)?;
        self.check_current(&log).map(|()| log)
    }

    /// Refuses the log of another table, or of another copy of this one.
    pub(crate) fn check_owns(&self, log: &Log) -> Result<()> {
        let (root, folder) = (&self.site.root, &log.folder.path);
        match &log.identity.location {
            _ if log.identity.table != self.delta.id() => Err(Error::invalid(format!(
                "the log in {folder} belongs to another table than {root}. Set the option log to the right one."
            ))),
            Some(home) if *home != self.site.canonical() => Err(Error::invalid(format!(
                "the log in {folder} belongs to {home}, and {root} is a copy of that. Read the copy \
                 with the option history_only, or give it a log of its own with `lakehead check \
                 --reset-log --option log=FOLDER`. If the table has moved, change the location in \
                 {folder}log.json."
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses a log that a reset has put another in the place of.
    pub(crate) fn check_current(&self, log: &Log) -> Result<()> {
        if self.delta.property(LOG_ID) == Some(&log.identity.id) {
            return Ok(());
        }
        let (root, folder) = (&self.site.root, &log.folder.path);
        Err(Error::damaged(format!(
            "the log in {folder} is not the one that {root} names now. {LOST_LOG_CURE}"
        )))
    }

    /// Refuses a log that ends before the seam.
    pub(crate) fn check_end(&self, log: &Log, end: u64) -> Result<()> {
        if self.seam.offset <= end {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the log in {} ends at offset {end}, and history has rows up to {}, so the log is an \
             old copy or has been cut. {LOST_LOG_CURE}",
            log.folder.path, self.seam.offset
        )))
    }

    /// Tries to make `commit` the next version, with its seam at `offset`. If any stream has
    /// moved, `positions` are those of all.
    pub(crate) async fn commit(
        &self,
        log: &Log,
        mut commit: Commit,
        offset: u64,
        positions: Option<Positions>,
    ) -> Claim {
        let record = match positions {
            Some(streams) => match put_record(&self.site, self.seam.record + 1, streams).await {
                Ok(number) => number,
                Err(error) => return Claim::Failed(error),
            },
            None => self.seam.record,
        };
        let seam = Seam { offset, record };
        commit.transactions = seam.transactions();
        let (commits, version) = (&self.site.commits, self.version() + 1);
        let claim = match commits.write(version, &commit).await {
            Ok(true) => Claim::Won,
            Ok(false) => Claim::Lost,
            Err(error) => {
                match async { self.fill().await.and(commits.holds(version, &commit).await) }.await {
                    Ok(true) => Claim::Won,
                    Ok(false) => Claim::Failed(error),
                    Err(_) => Claim::Unknown(Error::new(
                        ErrorKind::Io,
                        format!(
                            "{error} Whether that was committed is unknown: query the table to see."
                        ),
                    )),
                }
            }
        };
        if matches!(claim, Claim::Won) && seam != self.seam {
            let log = log.clone();
            // The note only helps to mend a seam that another writer breaks.
            let _ = blocking(move || seam.note(&log)).await;
        }
        claim
    }

    /// Makes sure that the next version is taken, so that no request on its way can take it later.
    pub(crate) async fn fill(&self) -> Result<()> {
        let mut nothing = Commit::new("FENCE");
        nothing.transactions = self.seam.transactions();
        self.site
            .commits
            .write(self.version() + 1, &nothing)
            .await
            .map(drop)
    }
}

/// A snapshot of a Delta table that has a log, whatever the state of its seam.
async fn snapshot(site: &Site, version: Option<u64>) -> Result<Delta> {
    let root = &site.root;
    let delta = match Delta::load(root, version, &site.files, &site.cx).await {
        Ok(delta) => delta,
        // It may have been made just now. If not, this fails as the first try did.
        Err(_) if site.commits.first().await?.is_some() => {
            Delta::load(root, version, &site.files, &site.cx).await?
        }
        Err(_) => {
            return Err(Error::not_found(format!(
                "there is no live table at {root}. Check the path, or make one with CREATE \
                 EXTERNAL TABLE and STORED AS LIVE{}.",
                if is_url(root) {
                    " and the option log"
                } else {
                    ""
                }
            )));
        }
    };
    match delta.property(LOG_FOLDER) {
        Some(_) => Ok(delta),
        None => Err(Error::invalid(format!(
            "{root} is a Delta table with no log, not a live table. Read it STORED AS DELTA, or \
             copy it to a live table with COPY."
        ))),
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

pub(crate) fn flooded(site: &Site) -> Error {
    Error::conflict(format!(
        "other writers kept committing to {} first. Try again.",
        site.root
    ))
}

//! One snapshot of history, with its seam, and the commits that follow one.

use std::sync::Arc;

use lakehead_connector::{Error, ErrorKind, Result, Source, TableSchema};
use lakehead_delta::{Commit, Delta};
use lakehead_store::{blocking, is_url};

use crate::log::Log;
use crate::positions::{Positions, put_record};
use crate::seam::{self, Seam};
use crate::site::Site;

/// The property that holds the log's folder: absolute, or below the table's.
pub(crate) const LOG_FOLDER: &str = lakehead_delta::LIVE_LOG;
pub(crate) const LOG_ID: &str = "lakehead.logId";
/// Each try that fails means that another writer committed, so this is reached only under a flood.
pub(crate) const MAX_TRIES: usize = 100;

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

pub(crate) fn flooded(site: &Site) -> Error {
    Error::conflict(format!(
        "other writers kept committing to {} first. Try again.",
        site.root
    ))
}

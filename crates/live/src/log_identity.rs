//! Finds a history's log, and refuses one that is another's, replaced or cut.

use lakehead_connector::{Error, Result};
use lakehead_store::{blocking, canonical};
use lakehead_table::ROW_LOG;

use crate::history::{History, LOG_ID};
use crate::log::{Folder, LOST_LOG_HINT, Log};
use crate::log_folder::{chosen_log, log_path};

impl History {
    /// The folder in which the log should be: the one that the option `log` names, if a log is
    /// there, and else the one that the table records.
    pub(crate) async fn log_folder(&self) -> Result<Folder> {
        let (location, cx) = (self.location(), self.location().cx.clone());
        let recorded = log_path(
            location,
            self.metadata().property(ROW_LOG).unwrap_or_default(),
        );
        let chosen = chosen_log(location)?.map(|path| Folder::new(&path, &cx));
        blocking(move || match chosen {
            Some(chosen) if Log::open(&chosen)?.is_some() => Ok(chosen),
            _ => Ok(Folder::new(&recorded, &cx)),
        })
        .await
    }

    /// The table's log, once each has proved to be the other's.
    pub(crate) async fn open_log(&self) -> Result<Log> {
        let (folder, root) = (self.log_folder().await?, &self.location().root);
        let path = folder.path.clone();
        let Some(log) = blocking(move || Log::open(&folder)).await? else {
            return Err(Error::not_found(format!(
                "the newest rows of {root} are in the log {path}, which is not on this machine. If \
                 it has moved, set the option log. To read without it, set the option \
                 history_only to true. If its disk is lost, run `lakehead check --reset-log`."
            )));
        };
        self.check_owns(&log)?;
        self.check_current(&log).map(|()| log)
    }

    /// Refuses the log of another table, or of another copy of this one.
    pub(crate) fn check_owns(&self, log: &Log) -> Result<()> {
        let (root, folder) = (&self.location().root, &log.folder.path);
        match &log.identity.location {
            _ if log.identity.table != self.metadata().id => Err(Error::invalid(format!(
                "the log in {folder} belongs to another table than {root}. Set the option log to the right one."
            ))),
            Some(home) if *home != canonical(root) => Err(Error::invalid(format!(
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
        if self.metadata().property(LOG_ID) == Some(&log.identity.id) {
            return Ok(());
        }
        let (root, folder) = (&self.location().root, &log.folder.path);
        Err(Error::damaged(format!(
            "the log in {folder} is not the one that {root} names now. {LOST_LOG_HINT}"
        )))
    }

    /// Refuses a log that ends before the tiered offset.
    pub(crate) fn check_end(&self, log: &Log, end: u64) -> Result<()> {
        if self.tiered.offset <= end {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the log in {} ends at offset {end}, and history has rows up to {}, so the log is an \
             old copy or has been cut. {LOST_LOG_HINT}",
            log.folder.path, self.tiered.offset
        )))
    }
}

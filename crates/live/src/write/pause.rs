//! Keeps tiering and loads off a table with a primary key while a statement changes its rows.
//!
//! They would make the statement start again, since they decide which row of a key is the latest.
//! Nothing else goes wrong without the pause, and appends go on.

use std::sync::{Arc, Mutex};

use lakehead_connector::Result;
use lakehead_store::{blocking, canonical};
use lakehead_table::TableLocation;

use super::{Writer, locked};
use crate::log::LogFile;

/// Clones are the same pause, which lasts as long as any of them.
#[derive(Clone, Default)]
pub(crate) struct Pause(Arc<Mutex<Option<LogFile>>>);

impl Pause {
    pub(crate) fn end(&self) {
        locked(&self.0).take();
    }
}

impl Writer {
    /// Waits for any maintenance or statement that is under way, and keeps others waiting.
    pub(crate) async fn pause(&self) -> Result<Pause> {
        if !self.log.identity.has_upserts() {
            return Ok(Pause::default());
        }
        let log = self.log.clone();
        Ok(Pause(Arc::new(Mutex::new(
            blocking(move || log.lock_maintenance(true)).await?,
        ))))
    }

    /// The one pause of the statement in whose context the table was opened.
    pub(crate) async fn pause_for_statement(&self) -> Result<Pause> {
        let TableLocation { root, cx, .. } = self.format.location();
        cx.snapshot(&canonical(root), self.pause()).await
    }
}

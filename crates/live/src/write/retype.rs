//! Gives columns wider types. Delta has no way from integers to doubles, so every file is written
//! again, while appends wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use lakehead_connector::{Result, TableSchema};
use lakehead_delta::{Commit, retyped};

use super::Writer;
use super::view::{Exclusive, wait};
use crate::history::{MAX_TRIES, flooded};
use crate::upkeep::{MERGED, write_tiered};

impl Writer {
    /// Gives the table those types of `columns` that are wider than its own.
    pub(crate) async fn retype(self: &Arc<Self>, columns: Fields) -> Result<()> {
        self.exclusively(move |exclusive| exclusive.retype(&columns))
            .await
    }
}

impl Exclusive<'_> {
    fn retype(&mut self, columns: &Fields) -> Result<()> {
        let Writer { site, log, .. } = self.writer;
        for _ in 0..MAX_TRIES {
            let fresh = self.reload()?;
            let history = self.view.history.clone();
            let (known, keys) = (history.schema().columns().fields(), history.schema().keys());
            let wider = retyped(known, columns);
            if wider == *known {
                return Ok(());
            }
            // The log's rows go first, so that none is left in the old types.
            let is_tiering = fresh.rows > 0;
            let mut commit = Commit::new(if is_tiering { "WRITE" } else { "CHANGE COLUMN" });
            if is_tiering {
                commit.added = wait(write_tiered(&history, log, &fresh))?;
            } else {
                let schema = TableSchema::new(wider.clone())
                    .partitioned_by(keys.iter().map(|key| key.name()))?;
                commit.removed = wait(history.delta.files())?
                    .values()
                    .flatten()
                    .cloned()
                    .collect();
                for file in &commit.removed {
                    let written =
                        history
                            .delta
                            .merge(std::slice::from_ref(file), &schema, MERGED, &site.cx);
                    let written =
                        wait(written).inspect_err(|_| wait(site.discard(&commit.added)))?;
                    commit.added.push(written);
                }
                history.delta.alter(&mut commit, &wider, &BTreeMap::new());
            }
            let written = commit.added.clone();
            let moved =
                (is_tiering && !fresh.positions.is_empty()).then(|| self.view.positions.clone());
            let claim = self.announce(commit, is_tiering, moved);
            match claim.keeps_files() {
                true => self.writer.backlog.note_commit(),
                false => wait(site.discard(&written)),
            }
            claim.into_won()?;
        }
        Err(flooded(site))
    }
}

//! Changes that go straight to history: bulk loads, overwrites, deletes and new columns.
//!
//! Each is announced in the log by an intent. One that changes rows tiers the log in the same
//! commit, so that it is atomic across both, and history stays a prefix of the table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Fields};
use lakehead_connector::{
    Error, Partition, PartitionFilter, Result, Row, TableSchema, find_field, type_name,
};
use lakehead_delta::{Commit, FileAction, widened};
use lakehead_store::blocking;

use super::view::{Exclusive, wait};
use super::{Step, Writer};
use crate::fresh::Fresh;
use crate::history::{Claim, History, MAX_TRIES, flooded};
use crate::log::Body;
use crate::positions::Positions;
use crate::rows::Shape;
use crate::upkeep::{check_young, write_tiered};

pub(crate) struct Change {
    /// The columns of the `added` files.
    pub(crate) shape: Arc<Shape>,
    pub(crate) added: Vec<FileAction>,
    pub(crate) dropping: Dropping,
    pub(crate) step: Option<Step>,
}

/// Which of the partitions that are there go.
pub(crate) enum Dropping {
    Nothing,
    /// There must be none.
    NothingThere,
    /// Those that the change adds to, and one more.
    Written(Option<Partition>),
    Where(Arc<PartitionFilter>),
    /// All go, and the table gets the columns of the change.
    Everything,
}

impl Change {
    pub(crate) fn load(shape: Arc<Shape>, added: Vec<FileAction>, step: Option<Step>) -> Self {
        Self {
            shape,
            added,
            dropping: Dropping::Nothing,
            step,
        }
    }

    /// Those of `partitions` that go.
    fn dropped(&self, partitions: Vec<Partition>, root: &str) -> Result<Vec<Partition>> {
        let keys = self.shape.schema.keys();
        match &self.dropping {
            Dropping::NothingThere if !partitions.is_empty() => Err(Error::invalid(format!(
                "{root} has rows already. Set the option mode to append, replace_partitions or replace."
            ))),
            Dropping::Nothing | Dropping::NothingThere => Ok(Vec::new()),
            Dropping::Where(filter) => filter.retain(partitions),
            Dropping::Written(named) if !keys.is_empty() => {
                let spelling = |Row(values): Row| format!("{values:?}");
                let typed = |it: &[Partition]| Row::from_columns(&Partition::to_columns(it, keys)?);
                let written: Vec<_> = self
                    .added
                    .iter()
                    .map(|it| Partition::new(it.values(keys)))
                    .chain(named.clone())
                    .collect();
                let written: BTreeSet<_> = typed(&written)?.into_iter().map(spelling).collect();
                let goes: Vec<_> = typed(&partitions)?
                    .into_iter()
                    .map(|it| written.contains(&spelling(it)))
                    .collect();
                Ok(partitions
                    .into_iter()
                    .zip(goes)
                    .filter_map(|(it, goes)| goes.then_some(it))
                    .collect())
            }
            Dropping::Written(_) | Dropping::Everything => Ok(partitions),
        }
    }
}

impl Writer {
    /// Commits a change, and returns the partitions that it dropped, or `None` if it is a repeat.
    /// Its files are removed unless it is committed, or may be.
    pub(crate) async fn change(self: &Arc<Self>, change: Change) -> Result<Option<Vec<Partition>>> {
        let (writer, mut state) = (Arc::clone(self), Arc::clone(&self.state).lock_owned().await);
        blocking(move || {
            let mut may_be_committed = false;
            let outcome =
                state.exclusively(&writer, |it| it.change(&change, &mut may_be_committed));
            match may_be_committed {
                true => writer.backlog.note_commit(),
                false => wait(writer.site.discard(&change.added)),
            }
            outcome
        })
        .await
    }
}

impl Exclusive<'_> {
    fn change(
        &mut self,
        change: &Change,
        may_be_committed: &mut bool,
    ) -> Result<Option<Vec<Partition>>> {
        let Writer { site, log, .. } = self.writer;
        for _ in 0..MAX_TRIES {
            let mut fresh = self.reload()?;
            let (history, mut positions) = (self.view.history.clone(), self.view.positions.clone());
            if let Some(step) = &change.step {
                match step.take(positions.get(step.stream()), &site.root)? {
                    Some(position) => positions.insert(step.stream().to_owned(), position),
                    None => return Ok(None),
                };
            }
            let mut commit = Commit::new(if matches!(change.dropping, Dropping::Where(_)) {
                "DELETE"
            } else {
                "WRITE"
            });
            let dropped = self.drop_partitions(change, &mut fresh, &mut commit)?;
            let (known, needed) = (history.schema(), change.shape.schema.columns().fields());
            let columns = match change.dropping {
                Dropping::Everything => {
                    Some(needed.clone()).filter(|needed| needed != known.columns().fields())
                }
                _ => wider(known, needed)?,
            };
            if let Some(columns) = columns {
                history.delta.alter(&mut commit, &columns, &BTreeMap::new());
            } else if dropped.is_empty() && change.added.is_empty() && change.step.is_none() {
                return Ok(Some(dropped));
            }
            let tiered = wait(write_tiered(&history, log, &fresh))?;
            commit.added = [&tiered[..], &change.added].concat();
            let moved = (change.step.is_some() || !fresh.positions.is_empty()).then_some(positions);
            let claim = match check_young(&change.added, &site.root) {
                Ok(()) => self.announce(commit, true, moved),
                Err(error) => Claim::Failed(error),
            };
            *may_be_committed = claim.keeps_files();
            if !*may_be_committed {
                wait(site.discard(&tiered));
            }
            if claim.into_won()? {
                return Ok(Some(dropped));
            }
        }
        Err(flooded(site))
    }

    /// Takes the partitions that go out of `fresh`, and has `commit` remove their files.
    fn drop_partitions(
        &self,
        change: &Change,
        fresh: &mut Fresh,
        commit: &mut Commit,
    ) -> Result<Vec<Partition>> {
        if matches!(change.dropping, Dropping::Nothing) {
            return Ok(Vec::new());
        }
        let (delta, root) = (&self.view.history.delta, &self.writer.site.root);
        let files = wait(delta.files())?;
        let all: BTreeSet<_> = files.keys().chain(fresh.partitions()).cloned().collect();
        let dropped = change.dropped(all.into_iter().map(Partition::new).collect(), root)?;
        if !dropped.is_empty() && delta.is_append_only() {
            return Err(Error::invalid(format!(
                "{root} has the property delta.appendOnly, so no row can leave it. Unset that first."
            )));
        }
        for Partition { values, .. } in &dropped {
            commit
                .removed
                .extend(files.get(values).into_iter().flatten().cloned());
            fresh
                .parts
                .iter_mut()
                .for_each(|it| _ = it.partitions.remove(values));
        }
        Ok(dropped)
    }

    /// Gives the table those of `columns` that it lacks, and sets `properties`.
    pub(super) fn alter(
        &mut self,
        columns: &Fields,
        properties: &BTreeMap<String, String>,
    ) -> Result<()> {
        for attempt in 0..MAX_TRIES {
            let history = self.view.history.clone();
            if is_as_asked(&history, columns, properties)? {
                return Ok(());
            }
            // The view may be behind by commits that no intent announces.
            if attempt > 0 {
                let wider = wider(history.schema(), columns)?;
                let mut commit = Commit::new(if wider.is_some() {
                    "ADD COLUMNS"
                } else {
                    "SET TBLPROPERTIES"
                });
                history.delta.alter(
                    &mut commit,
                    wider
                        .as_ref()
                        .unwrap_or(history.schema().columns().fields()),
                    properties,
                );
                self.announce(commit, false, None).into_won()?;
            }
            self.reload()?;
        }
        Err(flooded(&self.writer.site))
    }

    /// Appends the intent to make `commit` the next version, and then tries to.
    pub(super) fn announce(
        &mut self,
        commit: Commit,
        moves_seam: bool,
        positions: Option<Positions>,
    ) -> Claim {
        let history = &self.view.history;
        if let Err(error) = self.turn.append(&Body::Intent(history.version() + 1)) {
            return Claim::Failed(error);
        }
        let seam = if moves_seam {
            self.turn.end()
        } else {
            history.seam.offset
        };
        wait(history.commit(&self.writer.log, commit, seam, positions))
    }
}

/// Whether the table has `columns` and `properties` already.
pub(crate) fn is_as_asked(
    history: &History,
    columns: &Fields,
    properties: &BTreeMap<String, String>,
) -> Result<bool> {
    let is_set = |(name, value): (&String, &String)| history.delta.property(name) == Some(value);
    Ok(wider(history.schema(), columns)?.is_none() && properties.iter().all(is_set))
}

/// The table's columns with what only `needed` has, or `None` if that is nothing.
fn wider(table: &TableSchema, needed: &Fields) -> Result<Option<Fields>> {
    let known = table.columns().fields();
    let wider = widened(known, needed);
    // Rows that were fitted to `needed` must read back, whoever added their columns first.
    let as_needed = widened(needed, &wider);
    for (ours, fitted) in needed.iter().zip(&as_needed) {
        match find_field(&wider, ours.name()) {
            Some((_, theirs)) if is_alike(theirs, fitted) => {}
            theirs => {
                let theirs =
                    theirs.map(|(_, it)| format!("{} {}", it.name(), type_name(it.data_type())));
                return Err(Error::invalid(format!(
                    "the table has the column {}, not {} {}. Use the table's type.",
                    theirs.unwrap_or_default(),
                    ours.name(),
                    type_name(ours.data_type())
                )));
            }
        }
    }
    Ok((wider != *known).then_some(wider))
}

/// Whether two fields are the same, but for the order of the fields within them.
fn is_alike(a: &Field, b: &Field) -> bool {
    use arrow::datatypes::DataType::*;
    a.name() == b.name()
        && match (a.data_type(), b.data_type()) {
            (Struct(a), Struct(b)) => a.iter().all(|it| {
                b.find(it.name())
                    .is_some_and(|(_, other)| is_alike(it, other))
            }),
            (List(a), List(b)) | (Map(a, _), Map(b, _)) => is_alike(a, b),
            (a, b) => a == b,
        }
}

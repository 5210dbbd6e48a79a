//! Plans a job anew whenever its columns change, so that no record can stop it for good. A field
//! that the query or the table cannot take makes bad records of those that have it, and a bad
//! record changes no column.

use std::collections::HashSet;

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{
    Connectors, Error, ErrorKind, ReadContext, Result, TableDefinition, TableSchema, find_field,
};

use crate::Transform;
use crate::plan::Plan;
use crate::sinking::Sinking;

/// How many columns of a first sample are each left out, in search of one that is at fault.
const MAX_SUSPECTS: usize = 64;

pub(crate) struct Planner<'a> {
    pub(crate) connectors: &'a Connectors,
    pub(crate) cx: &'a ReadContext,
    pub(crate) transform: Option<&'a dyn Transform>,
    pub(crate) declared: &'a Fields,
    pub(crate) metadata: &'a Fields,
    /// The table's definition with its keys, and its schema if it exists.
    pub(crate) table: TableDefinition,
    pub(crate) stored: Option<TableSchema>,
    /// The source's columns as they were last planned, or else as the position has them.
    pub(crate) accepted: Fields,
    /// Whether the sink has said that it widens columns.
    pub(crate) may_widen: bool,
    /// The columns whose types cannot grow.
    pub(crate) rigid: HashSet<String>,
    /// See [`Novelty::is_held`](crate::sinking::Novelty). One that was released is not held again.
    pub(crate) held: HashSet<String>,
    pub(crate) released: HashSet<String>,
    /// See [`StreamRequest::refused`](lakehead_connector::StreamRequest::refused).
    pub(crate) refused: Vec<(String, String)>,
}

pub(crate) type Planned = (Plan, Option<Sinking>);

impl Planner<'_> {
    pub(crate) async fn plan(&mut self, source: &TableSchema) -> Result<Planned> {
        self.look_at_table().await?;
        let mut planned = self.despite_new_columns(source).await?;
        if !self.may_widen
            && planned
                .1
                .as_ref()
                .is_some_and(|sinking| sinking.job.widens_columns())
        {
            self.may_widen = true;
            planned = self.despite_new_columns(source).await?;
        }
        // The source would ask for ever for a type that the table has turned down.
        let read = planned.0.source.columns().fields();
        if *read == self.accepted {
            self.rigid.extend(retyped(source, read));
            planned.0.settled.extend(self.rigid.iter().cloned());
        }
        self.accepted = planned.0.source.columns().fields().clone();
        Ok(planned)
    }

    /// Holds the columns that no row has needed, and releases those that one has. Returns whether
    /// that changed anything.
    pub(crate) fn review(&mut self, sinking: &Sinking) -> bool {
        let needed = sinking
            .novelties
            .iter()
            .filter(|novelty| novelty.is_held && novelty.is_needed());
        let needed: Vec<_> = needed.map(|novelty| novelty.name.clone()).collect();
        let before = self.held.len();
        self.held.retain(|name| !needed.contains(name));
        if needed.is_empty() {
            self.held.extend(self.to_hold(sinking));
        }
        self.released.extend(needed);
        self.held.len() != before
    }

    pub(crate) fn to_hold(&self, sinking: &Sinking) -> Vec<String> {
        sinking
            .idle()
            .into_iter()
            .filter(|name| !self.released.contains(*name))
            .cloned()
            .collect()
    }

    /// The table's column for the one of `own` that is called `name`.
    pub(crate) fn stored_column(&self, name: &str, own: &Fields) -> Option<&FieldRef> {
        crate::plan::counterpart(name, own, self.stored.as_ref()?.columns().fields())
    }

    async fn look_at_table(&mut self) -> Result<()> {
        let keys = std::mem::take(&mut self.table.keys);
        self.stored = match self.connectors.open(&self.table, self.cx).await {
            Ok(open) => Some(open.schema().clone()),
            Err(error) if *error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let stored_keys = self
            .stored
            .iter()
            .filter(|_| keys.is_empty())
            .flat_map(TableSchema::keys);
        self.table = stored_keys.fold(self.table.clone(), |table, key| {
            table.with_key(key.name(), None)
        });
        self.table.keys.extend(keys);
        Ok(())
    }

    async fn attempt(&self, source: TableSchema) -> Result<Planned> {
        // A query cannot be planned for a source that has shown no column yet.
        let transform = self
            .transform
            .filter(|_| !source.columns().fields().is_empty());
        if let Some(transform) = transform {
            self.check_shadows(&source, transform).await?;
        }
        let mut plan = Plan::new(source, self.metadata, transform)
            .await?
            .fitted(self, transform)
            .await;
        plan.settled.extend(self.rigid.iter().cloned());
        let sinking = Sinking::begin(self, &plan).await?;
        Ok((plan, sinking))
    }

    /// Refuses a new field that would take the place of metadata that the query uses.
    async fn check_shadows(&self, source: &TableSchema, transform: &dyn Transform) -> Result<()> {
        let is_new = |name: &&String| {
            find_field(source.columns().fields(), name).is_some()
                && find_field(&self.accepted, name).is_none()
                && !self.accepted.is_empty()
        };
        for name in self
            .metadata
            .iter()
            .map(|column| column.name())
            .filter(is_new)
        {
            let others = self.metadata.iter().filter(|column| column.name() != name);
            let (before, others) = (
                TableSchema::new(self.accepted.clone()),
                others.cloned().collect(),
            );
            if transform.plan(&before, &others).await.is_err() {
                return Err(Error::invalid(format!(
                    "the query uses the source's own {name}"
                )));
            }
        }
        Ok(())
    }

    async fn despite_new_columns(&mut self, source: &TableSchema) -> Result<Planned> {
        let of = |columns: &[FieldRef]| TableSchema::new(columns).provisional(true);
        let mut columns = source.columns().fields().to_vec();
        columns.retain(|column| !self.refused.iter().any(|(name, _)| name == column.name()));
        let failure = match self
            .attempt(if self.refused.is_empty() {
                source.clone()
            } else {
                of(&columns)
            })
            .await
        {
            Err(error)
                if source.is_provisional()
                    && matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) =>
            {
                error
            }
            outcome => return outcome,
        };
        let is_known = |column: &FieldRef| {
            self.accepted.find(column.name()).is_some()
                || find_field(self.declared, column.name()).is_some()
        };
        let (known, new): (Vec<_>, Vec<_>) = columns.iter().cloned().partition(is_known);
        if self.accepted.is_empty() {
            for suspect in new.iter().take(MAX_SUSPECTS).filter(|_| columns.len() > 1) {
                let others: Vec<_> = columns
                    .iter()
                    .filter(|column| *column != suspect)
                    .cloned()
                    .collect();
                if let Ok(planned @ (_, Some(_))) = self.attempt(of(&others)).await {
                    self.refused
                        .push((suspect.name().clone(), failure.to_string()));
                    return Ok(planned);
                }
            }
            return Err(failure);
        }
        let mut taken = known;
        let mut planned = self.attempt(of(&taken)).await;
        if planned.is_err() {
            self.rigid.extend(retyped(source, &self.accepted));
            for column in &mut taken {
                *column = FieldRef::clone(
                    self.accepted
                        .find(column.name())
                        .map_or(column, |(_, old)| old),
                );
            }
            planned = self.attempt(of(&taken)).await;
        }
        let mut planned = planned.map_err(|_| failure)?;
        for column in new {
            taken.push(column);
            match self.attempt(of(&taken)).await {
                Ok(wider) => planned = wider,
                Err(error)
                    if !matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) =>
                {
                    return Err(error);
                }
                Err(error) => self.refused.extend(
                    taken
                        .pop()
                        .map(|column| (column.name().clone(), error.to_string())),
                ),
            }
        }
        Ok(planned)
    }
}

/// The names of the columns of `source` that have other types among `others`.
fn retyped(source: &TableSchema, others: &Fields) -> Vec<String> {
    let pairs = source.columns().fields().iter().zip(others);
    let differing = pairs
        .filter(|(own, other)| own.name() == other.name() && own.data_type() != other.data_type());
    differing.map(|(own, _)| own.name().clone()).collect()
}

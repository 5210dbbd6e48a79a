//! Plans a job anew whenever its columns change, so that no record can stop it for good. A field
//! that the query or the table cannot take makes bad records of those that have it, and a bad
//! record changes no column.

use std::collections::HashSet;

use arrow::datatypes::{FieldRef, Fields};
use lakehead_connector::{Error, ErrorKind, ReadContext, Result, TableSchema, find_field};
use lakehead_planner::Connectors;

use crate::Transform;
use crate::mirror::Mirror;
use crate::plan::Plan;
use crate::sinking::Sinking;
use crate::target::Target;

/// How many columns of a first sample are each left out, in search of one that is at fault.
const MAX_SUSPECTS: usize = 64;

pub(crate) struct Planner<'a> {
    pub(crate) connectors: &'a Connectors,
    pub(crate) cx: &'a ReadContext,
    pub(crate) transform: Option<&'a dyn Transform>,
    pub(crate) metadata: &'a Fields,
    pub(crate) target: Target<'a>,
    /// The source's primary key, as it was last planned.
    pub(crate) source_key: Option<Vec<String>>,
    /// The source's columns as they were last planned, or else as the position has them.
    pub(crate) accepted: Fields,
    /// The columns that were [held](Target::held) and are no longer. None is held twice.
    pub(crate) released: HashSet<String>,
    /// See [`StreamRequest::refused`](lakehead_connector::StreamRequest::refused).
    pub(crate) refused: Vec<(String, String)>,
}

pub(crate) type Planned = (Plan, Option<Sinking>);

impl<'a> Planner<'a> {
    pub(crate) fn new(
        target: Target<'a>,
        transform: Option<&'a dyn Transform>,
        metadata: &'a Fields,
        connectors: &'a Connectors,
        cx: &'a ReadContext,
    ) -> Self {
        Self {
            connectors,
            cx,
            transform,
            metadata,
            target,
            source_key: None,
            accepted: Fields::empty(),
            released: HashSet::new(),
            refused: Vec::new(),
        }
    }

    pub(crate) async fn plan(&mut self, source: &TableSchema) -> Result<Planned> {
        self.target.refresh(self.connectors, self.cx).await?;
        Mirror::adopt_key(
            &mut self.target,
            self.source_key.as_deref().unwrap_or_default(),
        )?;
        let mut planned = self.despite_new_columns(source).await?;
        if !self.target.may_widen
            && planned
                .1
                .as_ref()
                .is_some_and(|sinking| sinking.job.widens_columns())
        {
            self.target.may_widen = true;
            planned = self.despite_new_columns(source).await?;
        }
        // The source would ask for ever for a type that the table has turned down.
        let read = planned.0.source.columns().fields();
        if *read == self.accepted {
            self.target.rigid.extend(retyped(source, read));
            planned.0.settled.extend(self.target.rigid.iter().cloned());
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
        let before = self.target.held.len();
        self.target.held.retain(|name| !needed.contains(name));
        if needed.is_empty() {
            self.target.held.extend(self.to_hold(sinking));
        }
        self.released.extend(needed);
        self.target.held.len() != before
    }

    pub(crate) fn to_hold(&self, sinking: &Sinking) -> Vec<String> {
        sinking
            .idle()
            .into_iter()
            .filter(|name| !self.released.contains(*name))
            .cloned()
            .collect()
    }

    /// What keeps the table equal to a source that has a primary key.
    pub(crate) fn mirror(&self, plan: &Plan) -> Result<Option<Mirror<'_>>> {
        match self.source_key {
            Some(_) => Mirror::new(&self.target, plan, self.connectors, self.cx),
            None => Ok(None),
        }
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
            .fitted(&self.target, self.metadata, transform)
            .await;
        plan.settled.extend(self.target.rigid.iter().cloned());
        let sinking = Sinking::begin(&self.target, &plan, self.connectors, self.cx).await?;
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
                || find_field(self.target.declared, column.name()).is_some()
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
            self.target.rigid.extend(retyped(source, &self.accepted));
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

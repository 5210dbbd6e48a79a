//! What a writer does with a snapshot: the commit that follows it, and its checkpoint.

use std::sync::Arc;
use std::time::SystemTime;

use futures::TryStreamExt;
use lakehead_connector::{Alteration, ChangeType, Error, Result, TableSchema, find_field};
use lakehead_store::blocking;
use lakehead_table::{
    Change, DEFAULT_RETENTION, Layout, Operation, Snapshot, VersionedSnapshot, ago, attempt,
};

use super::DeltaSnapshot;
use crate::actions::{Action, milliseconds};
use crate::checkpoint::encode;
use crate::commit::{self, commit_info};
use crate::definition::{Definition, ENABLES_FEED};
use crate::streams::{self, STREAMS};

const FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];
const FEED_FOLDER: &str = "_change_data/";

impl DeltaSnapshot {
    pub(super) fn layout_in(
        &self,
        definition: &Definition,
        schema: &TableSchema,
    ) -> Result<Layout> {
        self.definition.check_writable(&self.log.location.root)?;
        let is_new = |name: &&str| {
            find_field(schema.columns().fields(), name).is_some()
                && (find_field(self.metadata.schema.columns().fields(), name).is_none()
                    || !self.has_feed())
        };
        if let Some(name) = FEED_COLUMNS
            .into_iter()
            .find(is_new)
            .filter(|_| definition.metadata.says(ENABLES_FEED, "true"))
        {
            return Err(Error::invalid(format!(
                "the change feed of {} has a column {name} of its own.",
                self.log.location.root
            ))
            .with_hint("Rename yours."));
        }
        let layout = Layout::in_place(
            &self.log.location,
            schema,
            &definition.stored(schema)?,
            None,
        )?;
        let rules = definition.rules()?;
        Layout { rules, ..layout }.with_primary_key(&definition.primary_key())
    }

    pub(super) fn has_feed(&self) -> bool {
        self.definition.metadata.says(ENABLES_FEED, "true")
    }

    pub(super) fn layout_of_feed(&self) -> Result<Layout> {
        let schema = &self.metadata.schema;
        let [schema, stored] = [schema.clone(), self.definition.stored(schema)?]
            .map(|schema| schema.followed_by(ChangeType::field()));
        let mut layout = Layout::in_place(&self.log.location, &schema, &stored, None)?;
        layout.root.push_str(FEED_FOLDER);
        Ok(layout)
    }

    /// The table's definition after `alteration`, if that leaves it one that can be written.
    pub(super) fn altered(&self, alteration: &Alteration) -> Result<Definition> {
        let altered = self
            .definition
            .altered(alteration)
            .map_err(|error| error.at(&self.log.location.root))?;
        self.layout_in(&altered, &altered.schema()?)
            .map(|_| altered)
    }

    /// Refuses columns that other tools could not read at the table's protocol.
    pub(super) fn check_keeps_protocol(&self, schema: &TableSchema) -> Result<()> {
        if self.definition.protocol.allowing(schema.columns().fields()) == self.definition.protocol
        {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "a TIMESTAMP with no zone needs the feature timestampNtz, which {} lacks, and which older readers refuse.",
            self.log.location.root
        ))
        .with_hint("Cast it to TIMESTAMPTZ, or turn the feature on by adding the column with ALTER TABLE … ADD COLUMN."))
    }

    /// The actions of the commit that makes `change`.
    pub(super) async fn actions_of(&self, change: &Change) -> Result<Vec<Action>> {
        let (location, table) = (&self.log.location, &self.definition.metadata);
        if !change.removed.is_empty() && table.says("delta.appendOnly", "true") {
            return Err(Error::invalid(format!(
                "{} has the property delta.appendOnly, so no row can leave it.",
                location.root
            ))
            .with_hint("Unset that first."));
        }
        self.layout_of(&self.metadata.schema)?;
        let (now, is_timed) = self.next_time().await?;
        let mut info = commit_info(change, now);
        if is_timed {
            info["inCommitTimestamp"] = now.into();
        }
        let mut actions = vec![Action {
            commit_info: Some(info),
            ..Action::default()
        }];
        if let Some(Definition {
            protocol, metadata, ..
        }) = self.definition_after(change).await?
        {
            actions.extend((protocol != self.definition.protocol).then(|| Action {
                protocol: Some(protocol),
                ..Action::default()
            }));
            actions.extend((metadata != *table).then(|| Action {
                meta_data: Some(metadata),
                ..Action::default()
            }));
        }
        actions.extend(streams::record(location, Some(&self.metadata), change, now).await?);
        let stored = change
            .layout
            .as_ref()
            .map_or(&self.metadata.stored, |layout| &layout.stored);
        actions.extend(commit::actions_of(change, &location.root, stored, now)?);
        Ok(actions)
    }

    /// Writes the checkpoint of the next version, which has just been committed, if it is due.
    pub(super) async fn checkpoint_next(&self) -> Result<()> {
        if !self.is_due_after(1) {
            return Ok(());
        }
        self.write_next_checkpoint().await?;
        match self.marker(STREAMS.marker) {
            Some(number) => STREAMS.remove_before(&self.log.location, number).await,
            None => Ok(()),
        }
    }

    pub(super) async fn checkpoint_if_due(self: Arc<Self>, even_early: bool) -> Result<()> {
        if self.is_due_after(0) || even_early && !self.commits.is_empty() {
            return self.write_checkpoint().await;
        }
        // Another writer's checkpoint cannot be replaced, so a better one needs a version of its own.
        if even_early
            && !self.checkpoint.prunes_well()
            && attempt(self.as_ref(), &Change::new(Operation::Optimize)).await?
        {
            return self.write_next_checkpoint().await;
        }
        Ok(())
    }

    fn is_due_after(&self, commits: u64) -> bool {
        self.metadata.version + commits - self.start.saturating_sub(1)
            >= self.definition.metadata.checkpoint_interval()
    }

    async fn write_next_checkpoint(&self) -> Result<()> {
        match Self::load(&self.log, Some(self.metadata.version + 1)).await? {
            Some(next) => Arc::new(next).write_checkpoint().await,
            None => Ok(()),
        }
    }

    async fn write_checkpoint(self: Arc<Self>) -> Result<()> {
        let cutoff = ago(self.metadata.file_retention.unwrap_or(DEFAULT_RETENTION));
        self.checkpoint_with(cutoff).await.map(drop)
    }

    /// Writes its checkpoint, with the files that were removed after `cutoff`. Returns false if it has one.
    pub(super) async fn checkpoint_with(self: Arc<Self>, cutoff: SystemTime) -> Result<bool> {
        self.layout_of(&self.metadata.schema)?;
        let added = Arc::clone(&self).added(None).try_concat().await?;
        let removed = self.tombstones(cutoff).await?;
        let (table_actions, keys) = (self.table_actions(), self.metadata.stored.keys().clone());
        let count = table_actions.len() + added.len() + removed.len();
        let bytes = blocking(move || encode(&table_actions, &added, &removed, &keys)).await?;
        self.log
            .put_checkpoint(self.metadata.version, bytes, count)
            .await
    }

    /// The table's definition once it has `change`, unless that is sure to leave it as it is.
    async fn definition_after(&self, change: &Change) -> Result<Option<Definition>> {
        let mut definition = match (&change.operation, &change.layout) {
            _ if let Some(alteration) = &change.alteration => self.altered(alteration)?,
            (&Operation::Restore(version), _) => {
                let earlier = Self::load(&self.log, Some(version)).await?;
                self.definition
                    .restored(&earlier.as_ref().unwrap_or(self).definition)
            }
            (_, Some(layout)) if layout.schema != self.metadata.schema => self
                .definition
                .with_columns(layout.schema.columns().fields()),
            _ if change.properties.is_empty() => return Ok(None),
            _ => self.definition.clone(),
        };
        change
            .properties
            .iter()
            .for_each(|(name, value)| definition.set(name, value));
        Ok(Some(definition))
    }

    /// The time of the next commit, which lies after that of the last, and whether the table demands that.
    async fn next_time(&self) -> Result<(u64, bool)> {
        let is_timed = self
            .definition
            .metadata
            .says("delta.enableInCommitTimestamps", "true");
        let last = match self.commits.last() {
            Some(commit) => commit.milliseconds(),
            None if is_timed => self
                .log
                .read(self.metadata.version)
                .await?
                .and_then(|commit| commit.milliseconds()),
            None => None,
        };
        Ok((
            milliseconds(SystemTime::now()).max(last.map_or(0, |time| time.saturating_add(1))),
            is_timed,
        ))
    }
}

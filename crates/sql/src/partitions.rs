//! Keeps the catalog's list of a table's partitions.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use futures::TryStreamExt;
use lakehead_connector::{
    CatalogEntry, Comparison, Condition, Error, Partition, PartitionChange, PartitionFilter,
    Predicate, ReadContext, Result, Value, WriteMode, WriteRequest, find_field,
};
use lakehead_planner::Table;

use crate::Session;
use crate::outcome::counted;
use crate::parse::{AlterTable, PartitionSpec};
use crate::relation::Relation;

impl Session {
    pub(crate) async fn alter_partitions(&self, alter: &AlterTable) -> Result<String> {
        let (name, entry, stored) = self
            .as_stored(Relation::resolve(self, &alter.table).await?)
            .await?;
        let keys = stored.schema().keys();
        let mut named = Vec::new();
        for (spec, location) in &alter.partitions {
            let spec = self.with_instants(spec, keys)?;
            let conditions = conditions(&spec, &stored, alter.adds)?;
            let added = if alter.adds {
                self.entries(&stored, &spec, &conditions, location.as_deref())
                    .await?
            } else {
                Vec::new()
            };
            named.push((spec, Predicate::And(conditions), added));
        }
        let mut count = 0;
        let any = Predicate::Or(
            named
                .iter()
                .map(|(_, predicate, _)| predicate.clone())
                .collect(),
        );
        let filter = Arc::new(PartitionFilter::new(
            keys,
            &[any.into()],
            None,
            &ReadContext::default(),
        ));
        entry
            .catalog
            .change_partitions(&entry.name, filter, &mut |known| {
                let (values, mut change) = (
                    Partition::to_columns(&known, keys)?,
                    PartitionChange::default(),
                );
                for (spec, predicate, added) in &named {
                    let truths = predicate.evaluate(&values)?;
                    let matching = known
                        .iter()
                        .zip(&truths)
                        .filter(|(_, truth)| *truth == Some(true));
                    let matching: Vec<_> =
                        matching.map(|(partition, _)| partition.clone()).collect();
                    match (alter.adds, matching.is_empty()) {
                        (true, true) => change.added.extend_from_slice(added),
                        (false, false) => change.removed.extend(matching),
                        _ if alter.is_lenient => {}
                        (true, false) => {
                            return Err(Error::invalid(format!(
                                "{name} has the partition {} already. Drop it first.",
                                shown(spec)
                            )));
                        }
                        (false, true) => {
                            return Err(Error::not_found(format!(
                                "{name} has no partition {}. SHOW PARTITIONS lists them.",
                                shown(spec)
                            )));
                        }
                    }
                }
                count = HashSet::<_>::from_iter(Partition::identities(
                    &[&change.added[..], &change.removed].concat(),
                    keys,
                )?)
                .len() as u64;
                Ok(change)
            })
            .await?;
        Ok(match alter.adds {
            true => format!("Added {} to {name}.", counted(count, "partition")),
            false => format!(
                "Dropped {} from {name}. The data stays.",
                counted(count, "partition")
            ),
        })
    }

    pub(crate) async fn repair(&self, relation: Relation) -> Result<String> {
        if !relation.definition.lists_partitions_in_catalog()? {
            return Ok(format!(
                "{} finds its partitions by itself, so there is nothing to repair.",
                relation.key
            ));
        }
        let (name, entry, stored) = self.as_stored(relation).await?;
        let found: Vec<_> = stored.partitions(&[], &self.cx)?.try_concat().await?;
        let (keys, mut count) = (stored.schema().keys(), 0);
        let mut decide = |known: Vec<Partition>| {
            let [places, taken] = [&found, &known].map(|all| {
                HashSet::<_>::from_iter(
                    all.iter()
                        .filter_map(|partition| partition.location.clone()),
                )
            });
            // A partition that was given a place elsewhere does not get its old folder back.
            let is_elsewhere = |partition: &Partition| {
                partition
                    .location
                    .as_ref()
                    .is_some_and(|own| !places.contains(own))
            };
            let moved: HashSet<_> = Partition::identities(&known, keys)?
                .into_iter()
                .zip(&known)
                .filter(|(_, entry)| is_elsewhere(entry))
                .map(|(id, _)| id)
                .collect();
            let is_new = |(id, partition): &(String, &Partition)| {
                !moved.contains(id)
                    && partition
                        .location
                        .as_ref()
                        .is_none_or(|own| !taken.contains(own))
            };
            let new = Vec::from_iter(
                Partition::identities(&found, keys)?
                    .into_iter()
                    .zip(&found)
                    .filter(is_new)
                    .map(|(_, partition)| partition.clone()),
            );
            let change = PartitionChange::of_write(known, &new, keys, false)?;
            count = change.added.len().saturating_sub(change.removed.len()) as u64;
            Ok(change)
        };
        entry
            .catalog
            .change_partitions(
                &entry.name,
                Arc::new(PartitionFilter::all(keys)),
                &mut decide,
            )
            .await?;
        Ok(format!("Added {} to {name}.", counted(count, "partition")))
    }

    /// A table whose partitions a catalog lists: its name, its entry, and the table as its store shows it.
    async fn as_stored(&self, mut relation: Relation) -> Result<(String, CatalogEntry, Table)> {
        let Some(entry) = relation.definition.partition_list()?.cloned() else {
            return Err(Error::invalid(format!(
                "{} finds its partitions by itself. To list them by hand, create it with \
                 OPTIONS ('partitions' 'catalog').",
                relation.key
            )));
        };
        let listed = relation.definition.clone();
        relation.definition.options.set("partitions", "store");
        let stored = self.open(&relation).await?;
        // A job first registers what a dead one has left, which would else undo a later drop. Not every table can have one.
        let _ = self
            .connectors
            .write(
                &listed,
                &WriteRequest::new(stored.schema().clone(), WriteMode::Append),
                &self.cx,
            )
            .await;
        Ok((relation.key, entry, stored))
    }

    /// The entries for a new partition. With no location, its folders are looked for, since `day = 6`
    /// may be spelled `day=06`.
    async fn entries(
        &self,
        stored: &Table,
        spec: &PartitionSpec,
        conditions: &[Predicate],
        location: Option<&str>,
    ) -> Result<Vec<Partition>> {
        let value = |key: &FieldRef| {
            spec.iter()
                .find(|(name, _)| lakehead_connector::same_name(name, key.name()))?
                .1
                .clone()
        };
        let values = stored.schema().keys().iter().map(value).collect();
        let location = location.map(|path| format!("{}/", path.trim_end_matches('/')));
        let conditions: Vec<Condition> = conditions.iter().cloned().map(Into::into).collect();
        let found = match location {
            Some(_) => Vec::new(),
            None => {
                stored
                    .partitions(&conditions, &self.cx)?
                    .try_concat()
                    .await?
            }
        };
        Ok(if found.is_empty() {
            let mut new = Partition::new(values);
            new.location = location;
            vec![new]
        } else {
            found
        })
    }
}

/// A condition for each partition column that `spec` names. If it must be `whole`, that is every
/// partition column.
fn conditions(spec: &PartitionSpec, table: &Table, whole: bool) -> Result<Vec<Predicate>> {
    let keys = table.schema().keys();
    let names = keys
        .iter()
        .map(|key| key.name().as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let condition = |(name, text): &(String, Option<String>)| {
        let unknown = || {
            Error::invalid(format!(
                "{name} is not a partition column. These are: {names}."
            ))
        };
        let (_, key) = find_field(keys, name).ok_or_else(unknown)?;
        let partition = [Partition::new(vec![text.clone()])];
        let typed = Partition::to_columns(&partition, std::slice::from_ref(key))?;
        let value = Value::from_column(typed.column(0))?
            .pop()
            .unwrap_or_default();
        Ok(match value.is_null() {
            true => Predicate::IsNull(key.name().clone()),
            false => Predicate::compare(key.name(), Comparison::Eq, value),
        })
    };
    let conditions: Vec<_> = spec.iter().map(condition).collect::<Result<_>>()?;
    if whole
        && (conditions.len() != keys.len()
            || Predicate::And(conditions.clone()).columns().len() != keys.len())
    {
        return Err(Error::invalid(format!(
            "the partition {} needs one value for each of: {names}",
            shown(spec)
        )));
    }
    Ok(conditions)
}

fn shown(spec: &PartitionSpec) -> String {
    let parts: Vec<_> = spec
        .iter()
        .map(|(key, value)| format!("{key} = {}", value.as_deref().unwrap_or("NULL")))
        .collect();
    format!("({})", parts.join(", "))
}

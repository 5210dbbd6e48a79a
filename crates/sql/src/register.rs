//! Keeps the catalog's list of a table's partitions.

use std::collections::HashSet;

use arrow::datatypes::FieldRef;
use datafusion::sql::sqlparser::ast::Ident;
use futures::TryStreamExt;
use lakehead_connector::{
    Comparison, Condition, Error, Partition, PartitionChange, Predicate, Result, Row, Value,
    find_field,
};
use lakehead_planner::Table;

use crate::Session;
use crate::parse::{AlterTable, PartitionSpec};
use crate::relation::Relation;

impl Session {
    pub(crate) async fn alter(&self, alter: &AlterTable) -> Result<String> {
        let (name, stored) = self.as_stored(&alter.table).await?;
        let keys = stored.schema().keys();
        let mut named = Vec::new();
        for (spec, location) in &alter.partitions {
            let conditions = conditions(spec, &stored, alter.adds)?;
            let added = if alter.adds {
                self.entries(&stored, spec, &conditions, location.as_deref())
                    .await?
            } else {
                Vec::new()
            };
            named.push((spec, Predicate::And(conditions), added));
        }
        let mut count = 0;
        self.catalog.change_partitions(&name, &mut |known| {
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
                let matching: Vec<_> = matching.map(|(partition, _)| partition.clone()).collect();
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
            let changed = identified([&change.added[..], &change.removed].concat(), keys)?;
            count = changed
                .iter()
                .map(|(id, _)| id)
                .collect::<HashSet<_>>()
                .len() as u64;
            Ok(change)
        })?;
        Ok(match alter.adds {
            true => format!("Added {} to {name}.", counted(count, "partition")),
            false => format!(
                "Dropped {} from {name}. The data stays.",
                counted(count, "partition")
            ),
        })
    }

    pub(crate) async fn repair(&self, table: &Ident) -> Result<String> {
        let relation = Relation::resolve(self, table)?;
        if !relation.definition.lists_partitions_in_catalog()? {
            return Ok(format!(
                "{} finds its partitions by itself, so there is nothing to repair.",
                relation.key
            ));
        }
        let (name, stored) = self.as_stored(table).await?;
        let found: Vec<_> = stored.partitions(&[], &self.cx)?.try_concat().await?;
        let keys = stored.schema().keys();
        let (filled, added) = self.catalog.change_partitions(&name, &mut |known| {
            // A partition that was given a place elsewhere does not get its old folder back.
            let places: HashSet<_> = found
                .iter()
                .map(|partition| partition.location.clone())
                .chain([None])
                .collect();
            let known = identified(known, keys)?;
            let moved: HashSet<_> = known
                .iter()
                .filter(|(_, partition)| !places.contains(&partition.location))
                .map(|(id, _)| id.clone())
                .collect();
            let mut found = identified(found.clone(), keys)?;
            found.retain(|(id, _)| !moved.contains(id));
            Ok(merge(known, found, false))
        })?;
        Ok(format!(
            "Added {} to {name}.",
            counted(added.saturating_sub(filled) as u64, "partition")
        ))
    }

    /// Notes the partitions that a write made. If it `replaced` them, their other places go.
    pub(crate) fn register(
        &self,
        name: &str,
        keys: &[FieldRef],
        written: &[Partition],
        replaced: bool,
    ) -> Result<()> {
        let mut decide = |known| {
            Ok(merge(
                identified(known, keys)?,
                identified(written.to_vec(), keys)?,
                replaced,
            ))
        };
        self.catalog.change_partitions(name, &mut decide).map(drop)
    }

    /// A table whose partitions the catalog lists: its name, and the table as its store shows it.
    async fn as_stored(&self, table: &Ident) -> Result<(String, Table)> {
        let mut relation = Relation::resolve(self, table)?;
        if !relation.definition.lists_partitions_in_catalog()? {
            return Err(Error::invalid(format!(
                "{} finds its partitions by itself. To list them by hand, create it with \
                 OPTIONS ('partitions' 'catalog').",
                relation.key
            )));
        }
        relation.definition.options.set("partitions", "store");
        let stored = self.open(&relation).await?;
        Ok((relation.key, stored))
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

/// Partitions, each with a text that is the same for the same typed values.
type Identified = Vec<(String, Partition)>;

fn identified(partitions: Vec<Partition>, keys: &[FieldRef]) -> Result<Identified> {
    let values = Row::from_columns(&Partition::to_columns(&partitions, keys)?)?;
    Ok(values
        .iter()
        .map(|row| format!("{row:?}"))
        .zip(partitions)
        .collect())
}

/// Adds `new` entries. An entry of the same partition gives way if it has no place or the same
/// one, which would be read twice, or if the new ones `replace` it.
fn merge(known: Identified, new: Identified, replace: bool) -> PartitionChange {
    let ids: HashSet<_> = new.iter().map(|(id, _)| id).collect();
    let places: HashSet<_> = new
        .iter()
        .map(|(id, partition)| (id, &partition.location))
        .collect();
    let gives_way = |(id, partition): &(String, Partition)| {
        ids.contains(id)
            && (replace
                || partition.location.is_none()
                || places.contains(&(id, &partition.location)))
    };
    let removed = known
        .iter()
        .filter(|entry| gives_way(entry))
        .map(|(_, partition)| partition.clone())
        .collect();
    PartitionChange {
        removed,
        added: new.into_iter().map(|(_, partition)| partition).collect(),
    }
}

fn shown(spec: &PartitionSpec) -> String {
    let parts: Vec<_> = spec
        .iter()
        .map(|(key, value)| format!("{key} = {}", value.as_deref().unwrap_or("NULL")))
        .collect();
    format!("({})", parts.join(", "))
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

//! The partitions of tables whose store is not listed.

use lakehead_connector::{Error, Partition, PartitionChange, Result};
use rusqlite::{Transaction, params};

use super::database::Outcome;
use crate::secrets::storable;

/// Runs a statement for each partition. An empty location is the table's default one.
fn each(
    db: &Transaction<'_>,
    statement: &str,
    table: &str,
    partitions: &[Partition],
) -> Outcome<()> {
    let mut statement = db.prepare(statement)?;
    let run = |partition: &Partition| {
        let (values, location) = (
            serde_json::to_string(&partition.values)?,
            partition.location.as_deref().unwrap_or_default(),
        );
        Ok(statement
            .execute(params![table, values, location])
            .map(drop)?)
    };
    partitions.iter().try_for_each(run)
}

pub(crate) fn select(db: &Transaction<'_>, table: &str) -> Outcome<Vec<Partition>> {
    let mut query = db.prepare("SELECT key_values, nullif(location, '') FROM partitions WHERE folded_name = ? ORDER BY 1, 2")?;
    let partitions = query.query_and_then([table], |row| {
        let mut partition = Partition::new(serde_json::from_str(&row.get::<_, String>(0)?)?);
        partition.location = row.get(1)?;
        Ok(partition)
    });
    partitions?.collect()
}

pub(crate) fn change(
    db: &Transaction<'_>,
    table: &str,
    decide: impl FnOnce(Vec<Partition>) -> Result<PartitionChange>,
) -> Outcome<()> {
    let folded = table.to_lowercase();
    if !db
        .prepare("SELECT 1 FROM tables WHERE folded_name = ?")?
        .exists([&folded])?
    {
        return Err(Error::not_found(format!("the table {table} was dropped")).into());
    }
    let PartitionChange { removed, mut added } = decide(select(db, &folded)?)?;
    for location in added
        .iter_mut()
        .filter_map(|partition| partition.location.as_mut())
    {
        *location = storable(location)?;
    }
    let remove = "DELETE FROM partitions WHERE folded_name = ? AND key_values = ? AND location = ?";
    let add = "INSERT OR IGNORE INTO partitions VALUES (?, ?, ?)";
    each(db, remove, &folded, &removed)?;
    each(db, add, &folded, &added)
}

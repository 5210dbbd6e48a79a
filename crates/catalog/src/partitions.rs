//! The partitions of tables whose store is not listed.

use std::sync::Arc;

use futures::{StreamExt, stream};
use lakehead_connector::{Error, Partition, PartitionCatalog, PartitionFilter, Partitions, Result};
use rusqlite::{Transaction, params};

use crate::Catalog;
use crate::database::Outcome;
use crate::secrets::storable;

/// How many partitions go to the planner at once.
const CHUNK: usize = 4096;

/// A change to one table's partitions. Entries are removed first, and then added.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Entries to forget.
    pub removed: Vec<Partition>,
    /// Entries to store. One that is there already stays as it is.
    pub added: Vec<Partition>,
}

impl Catalog {
    /// The planner's way to a table's partitions. They are read when a scan starts.
    pub fn partitions_of(&self, table: &str) -> Arc<dyn PartitionCatalog> {
        Arc::new(TablePartitions {
            catalog: self.clone(),
            table: table.to_lowercase(),
        })
    }

    /// Shows `decide` a table's partitions, and makes its change with no other in between.
    /// Returns how many entries were really removed, and how many added.
    pub fn change_partitions(
        &self,
        table: &str,
        decide: impl FnOnce(Vec<Partition>) -> Result<Change>,
    ) -> Result<(usize, usize)> {
        let folded = table.to_lowercase();
        self.write(|db| {
            if !db
                .prepare("SELECT 1 FROM tables WHERE folded_name = ?")?
                .exists([&folded])?
            {
                return Err(Error::not_found(format!("the table {table} was dropped")).into());
            }
            let Change { removed, mut added } = decide(select(db, &folded)?)?;
            for location in added.iter_mut().filter_map(|it| it.location.as_mut()) {
                *location = storable(location)?;
            }
            let remove =
                "DELETE FROM partitions WHERE folded_name = ? AND key_values = ? AND location = ?";
            let add = "INSERT OR IGNORE INTO partitions VALUES (?, ?, ?)";
            Ok((
                each(db, remove, &folded, &removed)?,
                each(db, add, &folded, &added)?,
            ))
        })
    }
}

/// Runs a statement for each partition. An empty location is the table's default one.
fn each(
    db: &Transaction<'_>,
    statement: &str,
    table: &str,
    partitions: &[Partition],
) -> Outcome<usize> {
    let mut statement = db.prepare(statement)?;
    let run = |it: &Partition| {
        let (values, location) = (
            serde_json::to_string(&it.values)?,
            it.location.as_deref().unwrap_or_default(),
        );
        Ok(statement.execute(params![table, values, location])?)
    };
    partitions.iter().map(run).sum()
}

fn select(db: &Transaction<'_>, table: &str) -> Outcome<Vec<Partition>> {
    let mut query = db.prepare("SELECT key_values, nullif(location, '') FROM partitions WHERE folded_name = ? ORDER BY 1, 2")?;
    let partitions = query.query_and_then([table], |row| {
        let mut partition = Partition::new(serde_json::from_str(&row.get::<_, String>(0)?)?);
        partition.location = row.get(1)?;
        Ok(partition)
    });
    partitions?.collect()
}

struct TablePartitions {
    catalog: Catalog,
    table: String,
}

impl PartitionCatalog for TablePartitions {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Partitions {
        match self.catalog.read(|db| select(db, &self.table)) {
            Ok(partitions) => stream::iter(partitions).chunks(CHUNK).map(Ok).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

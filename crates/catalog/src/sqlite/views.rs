//! Queries that have a name.

use lakehead_connector::Result;
use rusqlite::params;

use super::SqliteCatalog;
use crate::secrets::storable;

/// What `CREATE VIEW` has stored.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// The name that it was given.
    pub name: String,
    /// Its SQL.
    pub query: String,
    /// The working folder, in which its relative paths start.
    pub folder: String,
    /// The catalog that `USE` had chosen, in which its names are sought.
    pub catalog: String,
    /// The schema there for its bare names, or nothing.
    pub schema: String,
}

impl SqliteCatalog {
    /// The view of this name, or else every view, sorted by name.
    pub fn views(&self, name: Option<&str>) -> Result<Vec<View>> {
        self.read(3, |db| {
            let mut query = db.prepare(
                "SELECT name, query, folder, catalog, schema FROM views WHERE ?1 IS NULL OR folded_name = ?1 ORDER BY folded_name",
            )?;
            let all = query.query_and_then([name.map(str::to_lowercase)], |row| {
                Ok(View { name: row.get(0)?, query: row.get(1)?, folder: row.get(2)?, catalog: row.get(3)?, schema: row.get(4)? })
            });
            all?.collect()
        })
    }

    /// Stores a view that reads these `locations`. Returns false if a table has its name, or a view that may stay.
    pub fn create_view(&self, view: &View, locations: &[&str], may_replace: bool) -> Result<bool> {
        locations
            .iter()
            .try_for_each(|location| storable(location).map(drop))?;
        let on_conflict = if may_replace { "REPLACE" } else { "IGNORE" };
        let insert = format!(
            "INSERT OR {on_conflict} INTO views SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE ?1 NOT IN (SELECT folded_name FROM tables)"
        );
        let View {
            name,
            query,
            folder,
            catalog,
            schema,
        } = view;
        self.write(|db| {
            Ok(db.execute(
                &insert,
                params![name.to_lowercase(), name, query, folder, catalog, schema],
            )? == 1)
        })
    }

    /// Returns whether there was one.
    pub fn drop_view(&self, name: &str) -> Result<bool> {
        Ok(self.exists()
            && self.write(|db| {
                Ok(db.execute(
                    "DELETE FROM views WHERE folded_name = ?",
                    [name.to_lowercase()],
                )? == 1)
            })?)
    }
}

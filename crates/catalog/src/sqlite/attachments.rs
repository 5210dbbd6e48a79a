//! The other catalogs that this one gives names to.

use std::collections::BTreeMap;

use lakehead_connector::{Options, Result, same_name};
use rusqlite::params;

use super::SqliteCatalog;
use crate::secrets::{check_options, storable};

/// What `ATTACH` has stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    /// The name that it was given.
    pub name: String,
    /// The catalog's URL.
    pub url: String,
    /// Its options, but for secrets.
    pub options: Options,
}

impl SqliteCatalog {
    /// Every attachment, sorted by name.
    pub fn attachments(&self) -> Result<Vec<Attachment>> {
        self.read(2, |db| {
            let mut query =
                db.prepare("SELECT name, url, options FROM attachments ORDER BY folded_name")?;
            let all = query.query_and_then([], |row| {
                let options: BTreeMap<String, String> =
                    serde_json::from_str(&row.get::<_, String>(2)?)?;
                Ok(Attachment {
                    name: row.get(0)?,
                    url: row.get(1)?,
                    options: options.into_iter().collect(),
                })
            });
            all?.collect()
        })
    }

    /// The one that has this name, in any letter case.
    pub fn attachment(&self, name: &str) -> Result<Option<Attachment>> {
        Ok(self
            .attachments()?
            .into_iter()
            .find(|stored| same_name(&stored.name, name)))
    }

    /// Returns false if the name is taken.
    pub fn attach(&self, Attachment { name, url, options }: &Attachment) -> Result<bool> {
        check_options(options)?;
        let url = storable(url)?;
        self.write(|db| {
            let options = serde_json::to_string(&BTreeMap::from_iter(options.iter()))?;
            Ok(db.execute(
                "INSERT OR IGNORE INTO attachments VALUES (?, ?, ?, ?)",
                params![name.to_lowercase(), name, url, options],
            )? == 1)
        })
    }

    /// Returns whether there was one.
    pub fn detach(&self, name: &str) -> Result<bool> {
        Ok(self.exists()
            && self.write(|db| {
                Ok(db.execute(
                    "DELETE FROM attachments WHERE folded_name = ?",
                    [name.to_lowercase()],
                )? == 1)
            })?)
    }
}

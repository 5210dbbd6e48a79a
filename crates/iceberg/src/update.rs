//! What one commit does to a metadata file. All that it does not know of stays as it is.

use std::collections::BTreeSet;

use lakehead_connector::Result;
use serde_json::{Value as Json, json};

use crate::error::unreadable;
use crate::metadata::MAIN;
use crate::properties::{Properties, Settings};
use crate::schema::Schema;
use crate::table::Table;

pub(crate) struct Update {
    /// In milliseconds.
    pub(crate) time: u64,
    /// The one that is to be current, which the file may lack.
    pub(crate) schema: Schema,
    pub(crate) last_column_id: i32,
    pub(crate) properties: Properties,
    /// The one that is to be current.
    pub(crate) snapshot: Option<Json>,
    /// The ids of those that are no longer to be listed.
    pub(crate) unlisted: BTreeSet<i64>,
}

impl Update {
    /// The metadata file that follows that of `table`.
    pub(crate) fn apply(self, table: &Table) -> Result<String> {
        let (known, mut file) = (
            table.metadata(),
            serde_json::from_slice::<Json>(&table.file.json).map_err(unreadable)?,
        );
        if known
            .schemas
            .iter()
            .all(|schema| schema.schema_id != self.schema.schema_id)
        {
            list(&mut file, "schemas").push(self.schema.json());
        }
        let is_unlisted = |item: &Json| {
            item["snapshot-id"]
                .as_i64()
                .is_some_and(|id| self.unlisted.contains(&id))
        };
        for name in ["snapshots", "statistics", "partition-statistics"] {
            file.get_mut(name)
                .and_then(Json::as_array_mut)
                .into_iter()
                .for_each(|items| items.retain(|item| !is_unlisted(item)));
        }
        // A log with a gap would give the wrong snapshot for a time.
        let log = list(&mut file, "snapshot-log");
        log.drain(..log.iter().rposition(is_unlisted).map_or(0, |last| last + 1));
        if let Some(snapshot) = self.snapshot {
            let id = &snapshot["snapshot-id"];
            log.push(json!({"snapshot-id": id, "timestamp-ms": self.time}));
            (file["current-snapshot-id"], file["last-sequence-number"]) =
                (id.clone(), snapshot["sequence-number"].clone());
            let main = &mut file["refs"][MAIN];
            (main["snapshot-id"], main["type"]) = (id.clone(), "branch".into());
            list(&mut file, "snapshots").push(snapshot);
        }
        let log = list(&mut file, "metadata-log");
        let earlier = json!({"metadata-file": table.paths.spell(&table.file.path), "timestamp-ms": known.last_updated_ms});
        log.extend((table.file.number != Some(0)).then_some(earlier));
        log.drain(
            ..log
                .len()
                .saturating_sub(Settings(&self.properties).kept_metadata()),
        );
        (file["current-schema-id"], file["last-column-id"]) =
            (self.schema.schema_id.into(), self.last_column_id.into());
        (file["last-updated-ms"], file["properties"]) = (self.time.into(), json!(self.properties));
        Ok(file.to_string())
    }
}

/// The list with this name, which is empty if the file had none.
fn list<'a>(file: &'a mut Json, name: &str) -> &'a mut Vec<Json> {
    match &mut file[name] {
        Json::Array(items) => items,
        other => {
            *other = json!([]);
            other.as_array_mut().expect("it has just become a list")
        }
    }
}

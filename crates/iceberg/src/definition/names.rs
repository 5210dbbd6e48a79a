//! The stored name of each field, by which the table layer follows it through renames. Iceberg itself has only ids.
//!
//! It is the name that the field had first, with its id added if a sibling or a dropped field has that too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lakehead_connector::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::metadata::TableMetadata;
use crate::note::{VERSION, versioned};
use crate::properties::Properties;
use crate::schema::{Schema, all_fields, structs};

/// The property that has them once they cannot be told from today's schema, since others remove old schemas.
const NAMES: &str = "lakehead.names";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Names {
    stored: BTreeMap<i32, String>,
    /// The first id of each field that has a later one, as it gets with a type to which it cannot be promoted.
    origins: BTreeMap<i32, i32>,
}

impl Names {
    pub(super) fn of(table: &TableMetadata) -> Result<Self> {
        let mut names: Self = versioned(&table.properties, NAMES)?.unwrap_or_default();
        table.schemas.iter().for_each(|schema| names.cover(schema));
        Ok(names)
    }

    /// Names those fields of a schema that are new.
    pub(super) fn cover(&mut self, schema: &Schema) {
        if all_fields(&schema.fields)
            .iter()
            .all(|field| self.stored.contains_key(&self.origin(field.id)))
        {
            return;
        }
        let dropped: HashSet<_> = self
            .dropped(schema)
            .iter()
            .map(|name| name.to_lowercase())
            .collect();
        for siblings in structs(&schema.fields) {
            let (known, new): (Vec<_>, Vec<_>) = siblings
                .iter()
                .partition(|field| self.stored.contains_key(&self.origin(field.id)));
            let mut taken: HashSet<_> = known
                .iter()
                .map(|field| self.stored(field.id).to_lowercase())
                .collect();
            for field in new {
                let mut name = field.name.clone();
                while dropped.contains(&name.to_lowercase()) || !taken.insert(name.to_lowercase()) {
                    name = format!("{name}_{}", field.id);
                }
                self.stored.insert(self.origin(field.id), name);
            }
        }
    }

    /// Notes that the field with the id `old` now has another.
    pub(super) fn pass_on(&mut self, old: i32, new: i32) {
        self.origins.insert(new, self.origin(old));
    }

    /// That of a field in a schema which it covers.
    pub(crate) fn stored(&self, id: i32) -> &str {
        self.stored.get(&self.origin(id)).map_or("", String::as_str)
    }

    /// Those of the fields that `schema` lacks.
    pub(crate) fn dropped(&self, schema: &Schema) -> BTreeSet<String> {
        let kept: HashSet<_> = all_fields(&schema.fields)
            .iter()
            .map(|field| self.origin(field.id))
            .collect();
        self.stored
            .iter()
            .filter(|(id, _)| !kept.contains(id))
            .map(|(_, name)| name.clone())
            .collect()
    }

    /// Gives each id that a field has had the name which `names` have for that field.
    pub(crate) fn add_aliases(&self, names: &mut BTreeMap<i32, String>) {
        for (&later, &first) in &self.origins {
            names.extend(names.get(&later).cloned().map(|name| (first, name)));
        }
        for (&later, first) in &self.origins {
            names.extend(names.get(first).cloned().map(|name| (later, name)));
        }
    }

    /// Keeps them among the `properties` of a table that is to have `schema`.
    pub(super) fn store(&self, schema: &Schema, properties: &mut Properties) {
        let fields = all_fields(&schema.fields);
        let is_evident = self.origins.is_empty()
            && fields.len() == self.stored.len()
            && fields
                .iter()
                .all(|field| self.stored(field.id) == field.name);
        properties.remove(NAMES);
        properties.extend((!is_evident).then(|| {
            (
                NAMES.to_owned(),
                json!({"version": VERSION, "stored": self.stored, "origins": self.origins})
                    .to_string(),
            )
        }));
    }

    fn origin(&self, id: i32) -> i32 {
        self.origins.get(&id).copied().unwrap_or(id)
    }
}

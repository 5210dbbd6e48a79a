//! What a version says of its table.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use lakehead_connector::{Result, TableSchema, same_name};
use lakehead_formats::FieldIds;

use crate::layout::columns_named;
use crate::partitioning::{Partitioning, Term};

/// A version's columns and properties.
#[derive(Clone, Debug)]
pub struct Metadata {
    /// The version's number.
    pub version: u64,
    /// The number by which users know it.
    pub label: u64,
    /// The earlier version that another writer has gone back to with no commit, so that this one now has its rows.
    pub rolled_back_to: Option<u64>,
    /// Unique to the table.
    pub id: String,
    /// Its columns.
    pub schema: TableSchema,
    /// The same, under the names that the files have for them.
    pub stored: TableSchema,
    /// How its new files are partitioned, unless the names of their folders tell that.
    pub partitioning: Option<Partitioning>,
    /// The columns of its primary key, if it has one.
    pub primary_key: Vec<String>,
    /// Whether a stored name stays with its column, and is never given to another.
    pub maps_columns: bool,
    /// Whether a file may have a column in a narrower type than the table does.
    pub widens_types: bool,
    /// The stored names of the columns and fields that an `ALTER TABLE` has dropped.
    pub dropped: BTreeSet<String>,
    /// How files are matched to [its columns](Self::in_files).
    pub field_ids: FieldIds,
    /// Its properties.
    pub properties: BTreeMap<String, String>,
    /// Numbers that writers have set by name, and that no restore takes back.
    pub markers: BTreeMap<String, u64>,
    /// How long the properties ask a replaced file to stay, if they say.
    pub file_retention: Option<Duration>,
    /// How long they ask a commit to stay.
    pub commit_retention: Option<Duration>,
}

impl Metadata {
    /// The columns of its primary key, with their types.
    pub fn key_columns(&self) -> Result<SchemaRef> {
        columns_named(self.schema.columns(), &self.primary_key)
    }

    /// Whether a file's columns are found by their ids alone.
    pub(crate) fn goes_by_ids(&self) -> bool {
        self.field_ids.mapping.is_some()
    }

    /// Its columns under the names that they are read by.
    pub fn in_files(&self) -> &TableSchema {
        if self.goes_by_ids() {
            &self.schema
        } else {
            &self.stored
        }
    }

    /// Its partitioning as a user spells it.
    pub(crate) fn partition_terms(&self) -> Vec<Term> {
        match &self.partitioning {
            Some(partitioning) => partitioning.terms(&self.schema, &self.stored),
            None => self
                .schema
                .keys()
                .iter()
                .map(|key| Term::identity(key.name()))
                .collect(),
        }
    }

    /// The same as one text, if it has more than the partition columns.
    pub fn transforms(&self) -> Option<String> {
        let terms = Vec::from_iter(self.partition_terms().iter().map(Term::to_string));
        (terms.len() > self.schema.keys().len()).then(|| terms.join(", "))
    }

    /// Whether a user's name is that of the column called `own`, or was. A job that is running has the names from before a rename.
    pub fn is_called(&self, own: &str, given: &str) -> bool {
        let stored = self
            .schema
            .columns()
            .index_of(own)
            .map(|position| self.stored.columns().field(position).name());
        same_name(own, given) || stored.is_ok_and(|stored| same_name(stored, given))
    }

    /// A property, whose name matches in any letter case.
    pub fn property(&self, name: &str) -> Option<&str> {
        let any_case = || {
            self.properties
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
        };
        self.properties
            .get_key_value(name)
            .or_else(any_case)
            .map(|(_, value)| value.as_str())
    }
}

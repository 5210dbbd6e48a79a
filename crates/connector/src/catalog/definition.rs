//! What a user says about a table.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::{DataType, Fields};

use crate::{CatalogEntry, CatalogRole, Options, Result, TableSchema};

/// The option that names the columns of a primary key, parted by commas. A name that has a comma or a
/// quote is in double quotes.
pub const PRIMARY_KEY: &str = "primary_key";

/// The option that partitions a table by transforms of its columns, as `day(ts), bucket(16, id), region` does.
pub const PARTITIONING: &str = "partitioning";

/// The names that a transform may have there.
const TRANSFORMS: [&str; 10] = [
    "year", "years", "month", "months", "day", "days", "hour", "hours", "bucket", "truncate",
];

/// The option that names the branch or the tag to read, as `VERSION AS OF` does with a name.
pub const REFERENCE: &str = "ref";

/// A table as the user named it: by a location alone, or with `CREATE EXTERNAL TABLE`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableDefinition {
    /// A path or a URL.
    pub location: String,
    /// What `STORED AS` said, in lower case: a connector's name or one of its aliases.
    pub format: Option<String>,
    /// The declared columns. If there are none, the connector finds them out.
    pub columns: Fields,
    /// The declared partition columns, outermost first.
    pub keys: Vec<KeyDefinition>,
    /// The options, all of which the connector knows.
    pub options: Options,
    /// How to find out what was not declared.
    pub inference: Inference,
    /// The version to read. Only a source that has a [`History`](crate::History) is asked for a past one.
    pub version: Version,
    /// Whether it is opened by a statement that [edits](crate::EditRows) its rows.
    pub is_edited: bool,
    /// The catalog in which it was found by its name.
    pub entry: Option<CatalogEntry>,
    /// What that is to it.
    pub role: CatalogRole,
}

impl TableDefinition {
    /// The table at `location`, with nothing declared.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            ..Self::default()
        }
    }

    /// Names the connector.
    #[must_use]
    pub fn with_format(mut self, format: &str) -> Self {
        self.format = Some(format.to_lowercase());
        self
    }

    /// Declares the columns.
    #[must_use]
    pub fn with_columns(mut self, columns: impl Into<Fields>) -> Self {
        self.columns = columns.into();
        self
    }

    /// Declares the next partition column. With no type, it has that of the column of its name, or
    /// else an inferred one.
    #[must_use]
    pub fn with_key(mut self, name: impl Into<String>, data_type: Option<DataType>) -> Self {
        let name = name.into();
        self.keys.push(KeyDefinition { name, data_type });
        self
    }

    /// Declares how it is partitioned, if there are any `terms`. Each is a column, or a transform such as `day(ts)`.
    /// With a transform, they become the option [`PARTITIONING`].
    #[must_use]
    pub fn with_partitioning(mut self, terms: &[impl AsRef<str>]) -> Self {
        let terms = Vec::from_iter(terms.iter().map(AsRef::as_ref));
        let is_transform = |term: &&str| {
            term.split_once('(')
                .is_some_and(|(name, _)| TRANSFORMS.contains(&&*name.trim_start().to_lowercase()))
        };
        if !terms.is_empty() {
            self.keys.clear();
        }
        match terms.iter().any(is_transform) {
            true => self.with_option(PARTITIONING, terms.join(",")),
            false => terms
                .into_iter()
                .fold(self, |table, key| table.with_key(key, None)),
        }
    }

    /// Declares the primary key, as the option [`PRIMARY_KEY`] does.
    #[must_use]
    pub fn with_primary_key(self, columns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let spelled = |name: &str| match name.contains([',', '"']) || name.trim() != name {
            true => format!("\"{}\"", name.replace('"', "\"\"")),
            false => name.to_owned(),
        };
        let names = Vec::from_iter(columns.into_iter().map(|name| spelled(name.as_ref())));
        match names.is_empty() {
            true => self,
            false => self.with_option(PRIMARY_KEY, names.join(",")),
        }
    }

    /// Whether the option `partitions` says `catalog`. A source that takes this option then leaves
    /// the listing to the planner.
    pub fn lists_partitions_in_catalog(&self) -> Result<bool> {
        let parse = |text: &str| {
            ["store", "catalog"]
                .iter()
                .position(|known| known.eq_ignore_ascii_case(text))
        };
        Ok(self
            .options
            .parse("partitions", "store or catalog", parse)?
            == Some(1))
    }

    /// Its entry, if the catalog lists its partitions.
    #[doc(hidden)]
    pub fn partition_list(&self) -> Result<Option<&CatalogEntry>> {
        Ok(if self.lists_partitions_in_catalog()? {
            self.entry.as_ref()
        } else {
            None
        })
    }

    /// Sets an option.
    #[must_use]
    pub fn with_option(mut self, name: &str, value: impl Into<String>) -> Self {
        self.options.set(name, value);
        self
    }
}

/// One of a table's versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// The table as it is now.
    #[default]
    Latest,
    /// The version with this number.
    Number(u64),
    /// The last that was committed by this time.
    AsOf(SystemTime),
}

/// A declared partition column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeyDefinition {
    /// The partition column's name.
    pub name: String,
    /// Its type, if that was declared with the partition column.
    pub data_type: Option<DataType>,
}

/// How much effort a connector spends on a schema that was not declared.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Inference {
    /// As little as gives an answer.
    #[default]
    Sample,
    /// A bounded look across the table: the small sample lacked something, or the engine cannot
    /// plan a second time.
    WideSample,
    /// None: an earlier scan asked for this schema.
    Known(Arc<TableSchema>),
}

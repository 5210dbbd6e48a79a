//! Partitions whose values are in the metadata alone, and may be transforms of columns.
//!
//! The levels that are no partition columns are hidden: the planner knows nothing of them, and the format prunes by them. A
//! file's [`Values`] has those of the partition columns, and then the partitioning's [mark](Partitioning::mark)
//! and the hidden ones. So whatever goes by partition, from a log's frames to compaction, keeps them apart.

mod terms;
mod transform;

use arrow::array::{ArrayRef, RecordBatch};
use lakehead_connector::{Result, TableSchema, Value};
use lakehead_formats::conform;
use serde::{Deserialize, Serialize};

pub use self::terms::Term;
pub use self::transform::{Transform, bucket, decimal_bytes};
use crate::Values;
pub use crate::location::DATA_FOLDER;

/// A folder's name shows this many characters of a level's name, and of its value.
const SHOWN_CHARACTERS: usize = 24;

/// How a table's new files are partitioned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    /// Tells it from those that the table had before. Only one that has no hidden level can do without.
    pub mark: Option<String>,
    /// Its levels, outermost first.
    pub levels: Vec<Level>,
}

/// One value of a partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// Its name in a folder's.
    pub name: String,
    /// The stored name of its column.
    pub column: String,
    /// What makes it of that.
    pub transform: Transform,
    /// Its place among a file's [`Values`].
    pub position: usize,
}

impl Partitioning {
    /// The values of its hidden levels for `rows`, which have the `stored` columns. `written` are those in a file's types.
    pub(crate) fn hidden_columns(
        &self,
        rows: &RecordBatch,
        stored: &TableSchema,
        written: &arrow::datatypes::Schema,
    ) -> Result<Vec<ArrayRef>> {
        let column = |level: &Level| {
            let position = stored.columns().index_of(&level.column)?;
            let values = conform(rows.column(position), written.field(position).data_type());
            values
                .and_then(|values| level.transform.apply(&values))
                .map_err(|error| error.at(format_args!("column {}", level.column)))
        };
        self.levels
            .iter()
            .filter(|level| level.position >= stored.keys().len())
            .map(column)
            .collect()
    }

    /// The folder for a partition of a table with so many `keys`. No reader goes by it, so it has only what every store and tool takes.
    pub(crate) fn folder(&self, values: &Values, keys: usize) -> String {
        let plain = |text: &str| -> String {
            let letters = text.chars().take(SHOWN_CHARACTERS);
            letters
                .map(|letter| {
                    if letter.is_alphanumeric() || letter == '-' {
                        letter
                    } else {
                        '_'
                    }
                })
                .collect()
        };
        let name = |level: &Level| {
            let value = values.get(level.position)?.as_deref().unwrap_or("null");
            let period = value
                .parse()
                .ok()
                .and_then(|number| level.transform.period(number));
            Some(format!(
                "{}={}/",
                plain(&level.name),
                period.map_or_else(|| plain(value), |period| period.to_string())
            ))
        };
        let levels = self.levels.iter().filter(|_| self.made(values, keys));
        [DATA_FOLDER.to_owned()]
            .into_iter()
            .chain(levels.filter_map(name))
            .collect()
    }

    /// Whether these are the values of one of its own partitions, in a table with so many `keys`.
    pub(crate) fn made(&self, values: &Values, keys: usize) -> bool {
        values.get(keys).cloned().flatten() == self.mark
    }

    /// Its levels as a user spells them, in a table that has these columns under a query's names and the files'.
    pub fn terms(&self, schema: &TableSchema, stored: &TableSchema) -> Vec<Term> {
        let term = |level: &Level| {
            let position = stored.columns().index_of(&level.column).ok()?;
            Some(Term {
                transform: level.transform,
                column: schema.columns().field(position).name().clone(),
            })
        };
        self.levels.iter().filter_map(term).collect()
    }
}

/// The text of a hidden level's value. A decimal has its digits, a time its number, and bytes are in hexadecimal.
pub fn spell_hidden(value: &Value) -> Option<String> {
    Some(match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) | Value::Timestamp(number) => number.to_string(),
        Value::Date(day) => day.to_string(),
        Value::Float(float) => float.to_string(),
        Value::Decimal(digits) => digits.to_string(),
        Value::Text(text) => text.clone(),
        Value::Bytes(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        _ => return None,
    })
}

/// Those of a file's `values` that belong to the partition columns of its `table`.
pub fn visible<'a>(values: &'a [Option<String>], table: &TableSchema) -> &'a [Option<String>] {
    values.get(..table.keys().len()).unwrap_or(values)
}

//! Partitions, and the columns by which a table is cut into them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{Field, FieldRef, Schema};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, TableSchema, find_field, type_name};

/// The rows of a table that share a value for every partition column.
///
/// Several entries of a list may have the same values, as `day=6` and `day=06` do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The value of each partition column as text, outermost first, with `None` for null.
    pub values: Vec<Option<String>>,
    /// Where its data lies, if the values alone do not tell the source.
    pub location: Option<String>,
    /// How its files are stored, if that is not as the table says.
    pub storage: Option<Arc<Storage>>,
}

/// The format of some files, and the options that they are read with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Storage {
    /// As `STORED AS` would name it.
    pub format: String,
    /// Such as `delimiter`.
    pub options: BTreeMap<String, String>,
}

impl Partition {
    /// The partition with these values, which are enough to find it.
    pub fn new(values: Vec<Option<String>>) -> Self {
        Self {
            values,
            ..Self::default()
        }
    }

    /// Says where its data lies.
    #[must_use]
    pub fn with_location(mut self, location: impl Into<String>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// The typed values of `keys`, with a row for each partition. The partition columns are the
    /// table's, or the first few of them. Text that is no value of its partition column's type is
    /// an error.
    pub fn to_columns(partitions: &[Self], keys: &[FieldRef]) -> Result<RecordBatch> {
        let columns = keys
            .iter()
            .enumerate()
            .map(|(level, key)| column(partitions, level, key));
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(keys)),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(partitions.len())),
        )?)
    }
}

fn column(partitions: &[Partition], level: usize, key: &Field) -> Result<ArrayRef> {
    let (name, data_type) = (key.name(), key.data_type());
    let texts = partitions
        .iter()
        .map(|partition| match partition.values.get(level) {
            Some(value) => Ok(value.as_deref()),
            None => Err(Error::invalid(format!(
                "a partition has no value for the partition column {name}"
            ))),
        });
    let texts: StringArray = texts.collect::<Result<_>>()?;
    let typed = cast(&texts, data_type)?;
    let Some(row) = (0..texts.len()).find(|&row| texts.is_valid(row) && typed.is_null(row)) else {
        return Ok(typed);
    };
    let misfit = Error::invalid(format!(
        "the partition {name}={} does not fit the column's type, {}. \
         Make {name} a VARCHAR.",
        texts.value(row),
        type_name(data_type)
    ));
    Err(match &partitions[row].location {
        Some(location) => misfit.at(location),
        None => misfit,
    })
}

impl TableSchema {
    /// Makes the named columns the partition columns, outermost first.
    pub fn partitioned_by(mut self, keys: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let mut fields: Vec<FieldRef> = Vec::new();
        for name in keys {
            let name = name.as_ref();
            let refusal = |why: &str| Error::invalid(format!("the partition column {name} {why}"));
            let Some((_, field)) = find_field(self.columns().fields(), name) else {
                let names = self
                    .columns()
                    .fields()
                    .iter()
                    .map(|field| field.name().as_str());
                let names = names.collect::<Vec<_>>().join(", ");
                return Err(refusal(&format!(
                    "is not a column of the table, which has: {names}"
                )));
            };
            if fields.contains(field) {
                return Err(refusal("is named twice"));
            }
            if field.data_type().is_nested() {
                return Err(refusal(
                    "has a nested type, which a partition column cannot have",
                ));
            }
            fields.push(Arc::new(field.as_ref().clone()));
        }
        self.keys = fields.into();
        Ok(self)
    }
}

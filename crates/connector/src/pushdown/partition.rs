//! Partitions, and the two places that a list of them can come from.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{Field, FieldRef, Schema};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::{Error, PartitionFilter, Result, Splits, type_name};

/// The rows of a table that share a value for every key.
///
/// Several entries of a list may have the same values, as `day=6` and `day=06` do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The value of each key as text, outermost first, with `None` for null.
    pub values: Vec<Option<String>>,
    /// Where its data lies, if the values alone do not tell the source.
    pub location: Option<String>,
}

impl Partition {
    /// The partition with these values, which are enough to find it.
    pub fn new(values: Vec<Option<String>>) -> Self {
        Self {
            values,
            location: None,
        }
    }

    /// Says where its data lies.
    #[must_use]
    pub fn with_location(mut self, location: impl Into<String>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// The typed values of `keys`, with a row for each partition. The keys are the table's, or the
    /// first few of them. Text that is no value of its key's type is an error.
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
                "a partition has no value for the key {name}"
            ))),
        });
    let texts: StringArray = texts.collect::<Result<_>>()?;
    let typed = cast(&texts, data_type)?;
    let Some(row) = (0..texts.len()).find(|&row| texts.is_valid(row) && typed.is_null(row)) else {
        return Ok(typed);
    };
    let misfit = Error::invalid(format!(
        "the partition {name}={} does not fit the key's type, {}. \
         Make {name} a VARCHAR.",
        texts.value(row),
        type_name(data_type)
    ));
    Err(match &partitions[row].location {
        Some(location) => misfit.at(location),
        None => misfit,
    })
}

/// Partitions, some at a time. They are listed as they are polled, so a limit stops the listing.
pub type Partitions = BoxStream<'static, Result<Vec<Partition>>>;

/// The ability to read chosen partitions alone. There is one for each scan, so that both of its
/// methods see one snapshot of the table.
pub trait PartitionPushDown<S>: Send {
    /// Lists the partitions. `None` sends the planner to the catalog.
    ///
    /// `filter` is there to spare listing. A source may leave out what it rules out, and need
    /// not: the planner applies it again.
    fn list_partitions(&self, _filter: Arc<PartitionFilter>) -> Option<Partitions> {
        None
    }

    /// The splits of the partitions that remain, which may be none. They deliver every row of
    /// those, and touch neither data nor metadata of any other.
    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<S>;
}

/// The ability to remove whole partitions.
pub trait DeletePartitions: Send + Sync {
    /// Removes, in one atomic step, the partitions that [`PartitionFilter::retain`] keeps, and
    /// returns them.
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>>;
}

/// One table's list of partitions, kept apart from its data.
#[doc(hidden)]
pub trait PartitionCatalog: Send + Sync {
    /// Lists the partitions, and may leave out those that `filter` rules out.
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Partitions;
}

//! What becomes of a source's columns on their way to a sink.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use lakehead_connector::{Condition, Result, TableSchema, find_field};

/// A query over a stream's rows that needs no row but the one at hand. Only `Session::select` makes
/// one.
pub trait Transform: Send + Sync {
    /// Plans it for rows that have the columns of `source`, and then `metadata`. It is asked again
    /// when those change.
    #[doc(hidden)]
    fn plan<'a>(
        &'a self,
        source: &'a TableSchema,
        metadata: &'a Fields,
    ) -> BoxFuture<'a, Result<Box<dyn Step>>>;
}

/// A planned [`Transform`].
#[doc(hidden)]
pub trait Step: Send + Sync {
    /// The columns that it gives.
    fn columns(&self) -> SchemaRef;

    /// Whether it gives the source's column of this name as it is.
    fn passes(&self, column: &str) -> bool;

    /// Conditions that a row must meet to count, for the source to prune by.
    fn conditions(&self) -> Vec<Condition>;

    /// What some rows give. An error of the kind `Invalid` is the fault of one of them.
    fn apply<'a>(&'a self, rows: &'a RecordBatch) -> BoxFuture<'a, Result<RecordBatch>>;
}

/// The source's own columns, without the metadata.
struct Unchanged(SchemaRef);

impl Step for Unchanged {
    fn columns(&self) -> SchemaRef {
        Arc::clone(&self.0)
    }

    fn passes(&self, _: &str) -> bool {
        true
    }

    fn conditions(&self) -> Vec<Condition> {
        Vec::new()
    }

    fn apply<'a>(&'a self, rows: &'a RecordBatch) -> BoxFuture<'a, Result<RecordBatch>> {
        future::ready(
            rows.project(&Vec::from_iter(0..self.0.fields().len()))
                .map_err(Into::into),
        )
        .boxed()
    }
}

pub(crate) struct Plan {
    /// The columns in which the source is read.
    pub(crate) source: TableSchema,
    /// Those of them that have the table's types.
    pub(crate) settled: Vec<String>,
    pub(crate) step: Box<dyn Step>,
}

impl Plan {
    pub(crate) async fn new(
        source: TableSchema,
        metadata: &Fields,
        transform: Option<&dyn Transform>,
    ) -> Result<Self> {
        let step = match transform {
            Some(transform) => transform.plan(&source, metadata).await?,
            None => Box::new(Unchanged(Arc::clone(source.columns()))),
        };
        Ok(Self {
            source,
            settled: Vec::new(),
            step,
        })
    }

    /// The same, with each inferred column that goes straight to `table` read in the type that it
    /// has there. A value then fits, or is named as it was written.
    pub(crate) async fn fitted(
        mut self,
        table: &TableSchema,
        declared: &Fields,
        metadata: &Fields,
        transform: Option<&dyn Transform>,
    ) -> Self {
        let mut source = self.source.clone();
        for column in self
            .source
            .columns()
            .fields()
            .iter()
            .filter(|_| self.source.is_provisional())
        {
            let name = column.name();
            // A folder's keys have only the types that their names so far suggest.
            let is_typed = |it: &&FieldRef| {
                !(it.data_type().is_null() || table.is_provisional() && table.is_key(it.name()))
            };
            if let Some(stored) = find_field(table.columns().fields(), name)
                .map(|(_, it)| it)
                .filter(is_typed)
                && self.step.passes(name)
                && find_field(declared, name).is_none()
            {
                source =
                    source.with_column(name, as_stored(column.data_type(), stored.data_type()));
                self.settled.push(name.clone());
            }
        }
        if source == self.source {
            return self;
        }
        // A query may need the column as it was, as `substr` needs text.
        match Self::new(source, metadata, transform).await {
            Ok(plan) => Self {
                settled: self.settled,
                ..plan
            },
            Err(_) => self,
        }
    }
}

/// The table's type, with any fields that only the source has.
fn as_stored(source: &DataType, stored: &DataType) -> DataType {
    use DataType::*;
    match (source, stored) {
        (Struct(shown), Struct(known)) => {
            let keep = |it: &FieldRef| match find_field(shown, it.name()) {
                Some((_, own)) if it.data_type().is_null() => FieldRef::clone(own),
                Some((_, own)) => {
                    Field::new(it.name(), as_stored(own.data_type(), it.data_type()), true).into()
                }
                None => FieldRef::clone(it),
            };
            let new = shown
                .iter()
                .filter(|it| find_field(known, it.name()).is_none());
            Struct(known.iter().map(keep).chain(new.cloned()).collect())
        }
        (List(shown), List(known)) => {
            DataType::new_list(as_stored(shown.data_type(), known.data_type()), true)
        }
        (_, Null) => source.clone(),
        _ => stored.clone(),
    }
}

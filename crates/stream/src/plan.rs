//! What becomes of a source's columns on their way to a sink.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use lakehead_connector::{Condition, Result, TableSchema, find_field, is_wider};

use crate::target::{Target, counterpart};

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

    /// Whether it does anything else with that column.
    fn examines(&self, column: &str) -> bool;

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

    fn examines(&self, _: &str) -> bool {
        false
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
    /// Those that are to widen the table's.
    pub(crate) widened: Vec<String>,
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
            widened: Vec::new(),
            step,
        })
    }

    /// Whether the transform's column of this name is one of the source's whose type was inferred.
    pub(crate) fn is_inferred(&self, name: &str, declared: &Fields) -> bool {
        self.source.is_provisional()
            && self.step.passes(name)
            && find_field(declared, name).is_none()
    }

    /// The same, with each inferred column that goes straight to the table read in the type that it
    /// has there, unless it may widen that. A value then fits, or is named as it was written.
    pub(crate) async fn fitted(
        mut self,
        target: &Target<'_>,
        metadata: &Fields,
        transform: Option<&dyn Transform>,
    ) -> Self {
        let Some(table) = target
            .stored
            .as_ref()
            .filter(|_| self.source.is_provisional())
        else {
            return self;
        };
        let own = self.source.columns().fields().clone();
        let mut columns = own.to_vec();
        for column in &mut columns {
            let name = column.name().clone();
            // A folder's partition columns have only the types that their names so far suggest.
            let is_typed = |stored: &&FieldRef| {
                !(stored.data_type().is_null()
                    || table.is_provisional() && table.is_key(stored.name()))
            };
            let stored = target.stored_column(&name, &own).filter(is_typed);
            let Some(stored) = stored.filter(|_| self.is_inferred(&name, target.declared)) else {
                continue;
            };
            let may_widen =
                target.may_widen && !target.rigid.contains(&name) && !table.is_key(stored.name());
            let [strict, fitted] = [false, may_widen]
                .map(|widens| as_stored(column.data_type(), stored.data_type(), widens));
            self.widened
                .extend((strict != fitted).then(|| name.clone()));
            self.settled.extend((!may_widen).then(|| name.clone()));
            *column = Field::new(name, fitted, true).into();
        }
        if columns[..] == own[..] {
            return self;
        }
        // A query may need the column as it was, as `substr` needs text.
        match Self::new(
            TableSchema::new(columns).provisional(true),
            metadata,
            transform,
        )
        .await
        {
            Ok(plan) => Self {
                settled: self.settled,
                widened: self.widened,
                ..plan
            },
            Err(_) => self,
        }
    }
}

/// The table's type, with any fields that only the source has. If it `widens`, the source keeps a
/// number that is wider than the table's, and any elements beside the text that an empty list gets.
fn as_stored(source: &DataType, stored: &DataType, widens: bool) -> DataType {
    use DataType::*;
    match (source, stored) {
        (Struct(shown), Struct(known)) => {
            let field = |own: &FieldRef| match counterpart(own.name(), shown, known) {
                Some(stored) => Field::new(
                    own.name(),
                    as_stored(own.data_type(), stored.data_type(), widens),
                    true,
                )
                .into(),
                None => FieldRef::clone(own),
            };
            Struct(shown.iter().map(field).collect())
        }
        (List(_), List(known)) if widens && *known.data_type() == Utf8 => source.clone(),
        (List(shown), List(known)) => DataType::new_list(
            as_stored(shown.data_type(), known.data_type(), widens),
            true,
        ),
        (Map(shown, _), Map(known, is_sorted))
            if let (Struct(shown), Struct(parts)) = (shown.data_type(), known.data_type()) =>
        {
            let with_type = |field: &Field, data_type| field.clone().with_data_type(data_type);
            let parts = parts.iter().zip(shown).map(|(part, own)| {
                with_type(part, as_stored(own.data_type(), part.data_type(), widens))
            });
            Map(with_type(known, Struct(parts.collect())).into(), *is_sorted)
        }
        _ if widens && is_wider(source, stored) => source.clone(),
        (_, Null) => source.clone(),
        _ => stored.clone(),
    }
}

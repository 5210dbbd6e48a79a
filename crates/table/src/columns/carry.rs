//! Rows that were on their way when a column was renamed, dropped or widened follow that column.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{FieldIndex, Result, TableSchema};

use crate::{Layout, Metadata, VersionedSnapshot};

/// Whether every value of the type `from` is one of `to` as well, so that no file need be written again.
pub fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let whole_digits = |digits: u8, scale: i8| i16::from(digits) - i16::from(scale);
    match (from, to) {
        (Int8, Int16 | Int32 | Int64) | (Int16, Int32 | Int64) | (Int32, Int64) => true,
        (Int8 | Int16 | Int32 | Float32, Float64) | (Date32, Timestamp(_, None)) => true,
        (Int8 | Int16 | Int32, &Decimal128(digits, scale)) => whole_digits(digits, scale) >= 10,
        (Int64, &Decimal128(digits, scale)) => whole_digits(digits, scale) >= 20,
        (&Decimal128(own, own_scale), &Decimal128(digits, scale)) => {
            scale >= own_scale && whole_digits(digits, scale) >= whole_digits(own, own_scale)
        }
        _ => false,
    }
}

/// Something under a query's names, and under the files'.
type Both<T> = (T, T);

impl Layout {
    /// What files that were written in this layout are to `table` as it is now.
    pub fn carried_to(self: &Arc<Self>, table: &dyn VersionedSnapshot) -> Result<Arc<Self>> {
        let now = table.metadata();
        if !now.maps_columns && !now.widens_types
            || (&self.schema, &self.stored) == (&now.schema, &now.stored)
        {
            return Ok(Arc::clone(self));
        }
        let [own, own_stored, known, known_stored] =
            [&self.schema, &self.stored, &now.schema, &now.stored]
                .map(|schema| schema.columns().fields());
        let (columns, stored) = fields((own, own_stored), (known, known_stored), now);
        let stored_keys = self.stored.keys().iter().map(|key| key.name());
        let keys = stored_keys
            .clone()
            .filter_map(|key| Some(columns[stored.find(key)?.0].name()));
        let rules = table.layout_of(&now.schema)?.rules;
        // A rule is the same one if it is about the same stored column.
        let was_required = |column: &FieldRef| {
            let position = known
                .find(column.name())
                .and_then(|(position, _)| own_stored.find(known_stored[position].name()));
            position.is_some_and(|(position, _)| {
                self.rules.not_null.find(own[position].name()).is_some()
            })
        };
        let has_same_rules =
            rules.checks == self.rules.checks && rules.not_null.iter().all(was_required);
        Ok(Arc::new(Self {
            schema: TableSchema::new(columns.clone()).partitioned_by(keys)?,
            stored: TableSchema::new(stored.clone()).partitioned_by(stored_keys)?,
            rules: if has_same_rules {
                rules
            } else {
                self.rules.clone()
            },
            ..Self::clone(self)
        }))
    }
}

fn fields(own: Both<&Fields>, known: Both<&Fields>, now: &Metadata) -> Both<Fields> {
    let index = FieldIndex::new(known.1);
    let carry = |own: Both<&FieldRef>| match index.find(own.1.name()) {
        Some((position, stored)) => Some(field(own, (&known.0[position], stored), now)),
        None if now.dropped.contains(own.1.name()) => None,
        None => Some((Arc::clone(own.0), Arc::clone(own.1))),
    };
    let (named, stored): Both<Vec<_>> = own.0.iter().zip(own.1).filter_map(carry).unzip();
    (named.into(), stored.into())
}

fn field(own: Both<&FieldRef>, known: Both<&FieldRef>, now: &Metadata) -> Both<FieldRef> {
    use DataType::*;
    let (named, stored) = match [own.0, own.1, known.0, known.1].map(|field| field.data_type()) {
        [Struct(a), Struct(b), Struct(c), Struct(d)] => {
            let (named, stored) = fields((a, b), (c, d), now);
            (Struct(named), Struct(stored))
        }
        [List(a), List(b), List(c), List(d)] => {
            let (named, stored) = field((a, b), (c, d), now);
            (List(named), List(stored))
        }
        [Map(a, sorted), Map(b, _), Map(c, _), Map(d, _)] => {
            let (named, stored) = field((a, b), (c, d), now);
            (Map(named, *sorted), Map(stored, *sorted))
        }
        [from, _, to, _] if now.widens_types && is_widening(from, to) => (to.clone(), to.clone()),
        [named, stored, ..] => (named.clone(), stored.clone()),
    };
    let retyped =
        |known: &FieldRef, data_type| Arc::new(Field::clone(known).with_data_type(data_type));
    (retyped(known.0, named), retyped(known.1, stored))
}

//! Bloom filters, which rule out single values that lie between a row group's bounds.

use arrow::datatypes::DataType;
use lakehead_connector::{Comparison, Predicate, Statistics, Value, Zone};
use lakehead_store::blocking;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::prune::Column;
use crate::guard;
use crate::input::Input;

/// The filters of one row group, for the columns that are tested for equality.
pub(super) struct Blooms<'a>(Vec<Bloom<'a>>);

struct Bloom<'a> {
    column: &'a str,
    physical: Type,
    filter: Sbbf,
}

impl<'a> Blooms<'a> {
    /// A filter that cannot be read is left out, so it rules nothing out.
    pub(super) async fn fetch(
        input: &Input,
        row_group: &RowGroupMetaData,
        columns: &[Column<'a>],
        predicates: &[Predicate],
    ) -> Self {
        let mut blooms = Vec::new();
        for column in columns {
            let (field, chunk) = (column.filtered.field, row_group.column(column.leaf));
            let is_useful = chunk.bloom_filter_offset().is_some()
                && hashes_alike(
                    column.converter.arrow_field().data_type(),
                    field.data_type(),
                )
                && predicates
                    .iter()
                    .any(|predicate| seeks_a_value(predicate, field.name()));
            if is_useful && let Some(filter) = read(input, chunk).await {
                let (column, physical) = (field.name(), chunk.column_type());
                blooms.push(Bloom {
                    column,
                    physical,
                    filter,
                });
            }
        }
        Self(blooms)
    }

    /// `zone`, with these filters added.
    pub(super) fn over<'z, Z: Zone>(&'z self, zone: &'z Z) -> WithBlooms<'z, Z> {
        WithBlooms {
            zone,
            blooms: &self.0,
        }
    }
}

async fn read(input: &Input, chunk: &ColumnChunkMetaData) -> Option<Sbbf> {
    let (input, chunk) = (input.clone(), chunk.clone());
    let read = move || Sbbf::read_from_column_chunk(&chunk, &input).map_err(guard::unreadable);
    blocking(read)
        .await
        .ok()
        .flatten()
        .filter(|filter| filter.num_blocks() > 0)
}

/// Whether a value of the table's type is the very number or bytes that the writer hashed.
fn hashes_alike(stored: &DataType, table: &DataType) -> bool {
    stored == table
        || stored.is_integer() && table.is_integer()
        || stored.is_string() && table.is_string()
}

fn seeks_a_value(predicate: &Predicate, column: &str) -> bool {
    match predicate {
        Predicate::Compare(name, Comparison::Eq, _) | Predicate::In(name, _) => name == column,
        Predicate::And(parts) | Predicate::Or(parts) => {
            parts.iter().any(|part| seeks_a_value(part, column))
        }
        _ => false,
    }
}

impl Bloom<'_> {
    fn may_contain(&self, value: &Value) -> bool {
        // Floats are left out: the two zeros, and the NaNs, are equal and hash differently.
        let integer = match *value {
            Value::Int(sought) | Value::Timestamp(sought) => Some(sought),
            Value::UInt(sought) => Some(sought as i64),
            Value::Date(sought) => Some(sought.into()),
            Value::Decimal(sought) => Some(sought as i64),
            _ => None,
        };
        match (self.physical, integer, value) {
            (Type::INT32, Some(sought), _) => self.filter.check(&(sought as i32)),
            (Type::INT64, Some(sought), _) => self.filter.check(&sought),
            (Type::BYTE_ARRAY, _, Value::Text(sought)) => self.filter.check(sought.as_bytes()),
            (Type::BYTE_ARRAY, _, Value::Bytes(sought)) => self.filter.check(sought.as_slice()),
            _ => true,
        }
    }
}

pub(super) struct WithBlooms<'a, Z> {
    zone: &'a Z,
    blooms: &'a [Bloom<'a>],
}

impl<Z: Zone> Zone for WithBlooms<'_, Z> {
    fn statistics(&self, column: &str) -> Statistics {
        self.zone.statistics(column)
    }

    fn may_contain(&self, column: &str, value: &Value) -> bool {
        self.blooms
            .iter()
            .all(|bloom| bloom.column != column || bloom.may_contain(value))
    }
}

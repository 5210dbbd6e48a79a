//! A table's columns, and which of them are partition columns.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

/// Whether two names of columns, partition columns or fields are the same. Letter case does not count.
pub fn same_name(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_lowercase)
    }
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        folded(a).eq(folded(b))
    }
}

/// Finds the field called `name`: spelled exactly so, or failing that in another letter case.
pub fn find_field<'a>(fields: &'a Fields, name: &str) -> Option<(usize, &'a FieldRef)> {
    let any_case = |(_, field): &(usize, &FieldRef)| same_name(field.name(), name);
    fields
        .find(name)
        .or_else(|| fields.iter().enumerate().find(any_case))
}

/// Does what [`find_field`] does, in a time that does not grow with the number of fields.
#[derive(Debug)]
pub struct FieldIndex<'a> {
    fields: &'a Fields,
    exact: HashMap<&'a str, usize>,
    folded: OnceLock<HashMap<String, usize>>,
}

impl<'a> FieldIndex<'a> {
    /// An index of `fields`.
    pub fn new(fields: &'a Fields) -> Self {
        let names = fields.iter().enumerate().rev();
        let exact = names
            .map(|(position, field)| (field.name().as_str(), position))
            .collect();
        Self {
            fields,
            exact,
            folded: OnceLock::new(),
        }
    }

    /// The field called `name`, and its position.
    pub fn find(&self, name: &str) -> Option<(usize, &'a FieldRef)> {
        let fold = |name: &str| {
            name.chars()
                .flat_map(char::to_lowercase)
                .collect::<String>()
        };
        let folded = || {
            let names = self.fields.iter().enumerate().rev();
            names
                .map(|(position, field)| (fold(field.name()), position))
                .collect()
        };
        let any_case = || self.folded.get_or_init(folded).get(&fold(name));
        let position = *self.exact.get(name).or_else(any_case)?;
        Some((position, &self.fields[position]))
    }
}

/// Whether a stream's column of the type `from` may become one of the type `to`, as it does when a fraction
/// follows whole numbers, or a message's schema promotes a field.
#[doc(hidden)]
pub fn is_wider(to: &DataType, from: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Int32, Int64) | (Int32 | Int64, Float64 | Decimal128(..)) | (Float32, Float64) => true,
        (&Decimal128(digits, scale), &Decimal128(more, finer)) => {
            from != to && finer >= scale && more as i8 - finer >= digits as i8 - scale
        }
        _ => false,
    }
}

/// A type's name in SQL, for messages and descriptions.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let list = |fields: &Fields, show: fn(&FieldRef) -> String| {
        fields.iter().map(show).collect::<Vec<_>>().join(", ")
    };
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INT",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INT UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView => "BINARY",
        Date32 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Interval(_) | Duration(_) => "INTERVAL",
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            &format!("DECIMAL({digits}, {scale})")
        }
        Timestamp(unit, zone) => {
            let digits = match unit {
                TimeUnit::Second => "(0)",
                TimeUnit::Millisecond => "(3)",
                TimeUnit::Microsecond => "",
                TimeUnit::Nanosecond => "(9)",
            };
            &format!(
                "TIMESTAMP{digits}{}",
                if zone.is_some() {
                    " WITH TIME ZONE"
                } else {
                    ""
                }
            )
        }
        List(element) => &format!("ARRAY<{}>", type_name(element.data_type())),
        Struct(fields) => {
            let field =
                |field: &FieldRef| format!("{} {}", field.name(), type_name(field.data_type()));
            &format!("STRUCT<{}>", list(fields, field))
        }
        Map(entry, _) if let Struct(fields) = entry.data_type() => &format!(
            "MAP<{}>",
            list(fields, |field| type_name(field.data_type()))
        ),
        other => &other.to_string(),
    };
    name.to_owned()
}

/// A table's columns, and which of them are partition columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSchema {
    columns: SchemaRef,
    pub(crate) keys: Fields,
    provisional: bool,
}

impl TableSchema {
    /// A table with these columns and no partition columns.
    pub fn new(columns: impl Into<Fields>) -> Self {
        Self {
            columns: Arc::new(Schema::new(columns)),
            keys: Fields::empty(),
            provisional: false,
        }
    }

    /// Says whether the schema comes from a sample, so that a wider sample may show more.
    #[must_use]
    pub fn provisional(mut self, provisional: bool) -> Self {
        self.provisional = provisional;
        self
    }

    /// This schema with a column's type changed. If it has no such column, one is added before the
    /// partition columns at its end.
    #[must_use]
    pub fn with_column(mut self, name: &str, data_type: DataType) -> Self {
        let field = Arc::new(Field::new(name, data_type, true));
        let replace =
            |other: &FieldRef| Arc::clone(if other.name() == name { &field } else { other });
        let mut columns: Vec<_> = self.columns.fields().iter().map(replace).collect();
        if self.columns.fields().find(name).is_none() {
            let last_data = columns
                .iter()
                .rposition(|column| !self.is_key(column.name()));
            columns.insert(last_data.map_or(0, |index| index + 1), Arc::clone(&field));
        }
        self.keys = self.keys.iter().map(replace).collect();
        self.columns = Arc::new(Schema::new(columns));
        self
    }

    /// This schema with one more column, after all the others.
    #[must_use]
    pub fn followed_by(mut self, column: Field) -> Self {
        let columns = self.columns.fields().iter().cloned();
        self.columns = Arc::new(Schema::new(Fields::from_iter(
            columns.chain([column.into()]),
        )));
        self
    }

    /// Every column, partition columns included.
    pub fn columns(&self) -> &SchemaRef {
        &self.columns
    }

    /// The partition columns, outermost first.
    pub fn keys(&self) -> &Fields {
        &self.keys
    }

    /// The columns that are not partition columns.
    pub fn data_columns(&self) -> Fields {
        self.columns
            .fields()
            .iter()
            .filter(|column| !self.is_key(column.name()))
            .cloned()
            .collect()
    }

    /// Whether the column of exactly this name is a partition column.
    pub fn is_key(&self, column: &str) -> bool {
        self.keys.find(column).is_some()
    }

    /// Whether the schema comes from a sample. A scan may then find it too narrow.
    pub fn is_provisional(&self) -> bool {
        self.provisional
    }
}

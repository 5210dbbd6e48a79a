//! Rows become JSON.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::ArrayFormatter;
use lakehead_connector::{Result, formatter};

/// Writes an object for each row, with every column in order.
#[derive(Clone, Copy, Debug)]
pub struct JsonEncoder {
    /// JSON has no numbers for NaN and the infinities, and null would lose them.
    non_finite: [&'static str; 3],
}

impl JsonEncoder {
    /// Writes NaN and the infinities as strings, which any parser takes.
    pub const STRICT: Self = Self {
        non_finite: ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""],
    };
    /// Writes them bare, so that their column reads back as numbers.
    pub(crate) const LENIENT: Self = Self {
        non_finite: ["NaN", "Infinity", "-Infinity"],
    };

    /// Appends a line for each row.
    pub fn encode(self, batch: &RecordBatch, into: &mut String) -> Result<()> {
        let object = self.object(batch.schema_ref().fields(), batch.columns())?;
        (0..batch.num_rows()).try_for_each(|row| object.write(row, into).map(|()| into.push('\n')))
    }

    pub(super) fn values(self, column: &dyn Array) -> Result<Values<'_>> {
        let shape = match column.data_type() {
            DataType::Struct(fields) => self.object(fields, column.as_struct().columns())?,
            DataType::List(_) => {
                let list = column.as_list();
                Shape::List(list.offsets(), Box::new(self.values(list.values())?))
            }
            DataType::Map(..) => {
                let map = column.as_map();
                let entries = (
                    Shape::Quoted(formatter(map.keys(), "")?),
                    self.values(map.values())?,
                );
                Shape::Map(map.offsets(), Box::new(entries))
            }
            bare if bare.is_numeric() || *bare == DataType::Boolean => {
                Shape::Bare(formatter(column, "")?, self)
            }
            _ => Shape::Quoted(formatter(column, "")?),
        };
        Ok(Values {
            nulls: column.logical_nulls(),
            shape,
        })
    }

    /// A repeated name gets a number, since a reader would keep only one of the two.
    fn object<'a>(self, fields: &Fields, columns: &'a [ArrayRef]) -> Result<Shape<'a>> {
        let (mut taken, mut members) = (HashSet::new(), Vec::new());
        for (field, column) in fields.iter().zip(columns) {
            let name = crate::types::distinct_name(field.name(), &mut taken);
            members.push((quoted(&name) + ":", self.values(column)?));
        }
        Ok(Shape::Object(members))
    }
}

/// Writes the values of one column.
pub(super) struct Values<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

impl Values<'_> {
    pub(super) fn write(&self, row: usize, into: &mut String) -> Result<()> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            into.push_str("null");
            return Ok(());
        }
        self.shape.write(row, into)
    }
}

enum Shape<'a> {
    /// A number or a boolean.
    Bare(ArrayFormatter<'a>, JsonEncoder),
    Quoted(ArrayFormatter<'a>),
    List(&'a OffsetBuffer<i32>, Box<Values<'a>>),
    Map(&'a OffsetBuffer<i32>, Box<(Shape<'a>, Values<'a>)>),
    /// Each field's name, ready to be written, and its values.
    Object(Vec<(String, Values<'a>)>),
}

impl Shape<'_> {
    fn write(&self, row: usize, into: &mut String) -> Result<()> {
        let start = into.len();
        let range = |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        match self {
            Self::Bare(values, encoder) => {
                values.value(row).write(into)?;
                if let Some(index) = ["NaN", "inf", "-inf"]
                    .iter()
                    .position(|word| **word == into[start..])
                {
                    into.replace_range(start.., encoder.non_finite[index]);
                }
            }
            Self::Quoted(values) => {
                values.value(row).write(into)?;
                into.replace_range(start.., &quoted(&into[start..]));
            }
            Self::List(offsets, elements) => {
                enclose(['[', ']'], range(offsets), into, |element, into| {
                    elements.write(element, into)
                })?;
            }
            Self::Map(offsets, entries) => {
                enclose(['{', '}'], range(offsets), into, |entry, into| {
                    entries.0.write(entry, into)?;
                    into.push(':');
                    entries.1.write(entry, into)
                })?
            }
            Self::Object(members) => {
                enclose(['{', '}'], members.iter(), into, |(name, values), into| {
                    into.push_str(name);
                    values.write(row, into)
                })?
            }
        }
        Ok(())
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn enclose<T>(
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    into: &mut String,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<()> {
    into.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            into.push(',');
        }
        write(item, into)?;
    }
    into.push(close);
    Ok(())
}

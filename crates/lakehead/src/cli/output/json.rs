//! JSON: an object for each row, with every column in order.

use std::collections::HashSet;
use std::io::{self, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields, Schema};
use arrow::util::display::ArrayFormatter;

use super::{Out, Writer, formatter, show};

pub(super) struct JsonWriter {
    out: Out,
    columns: Fields,
    is_array: bool,
    has_rows: bool,
}

impl JsonWriter {
    pub(super) fn new(out: Out, schema: &Schema, is_array: bool) -> Self {
        Self {
            out,
            columns: schema.fields().clone(),
            is_array,
            has_rows: false,
        }
    }
}

impl Writer for JsonWriter {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let (object, mut line) = (
            Shape::object(&self.columns, batch.columns())?,
            String::new(),
        );
        for row in 0..batch.num_rows() {
            line.clear();
            object.write(row, &mut line)?;
            match (self.is_array, std::mem::replace(&mut self.has_rows, true)) {
                (true, false) => write!(self.out, "[\n{line}")?,
                (true, true) => write!(self.out, ",\n{line}")?,
                (false, _) => writeln!(self.out, "{line}")?,
            }
        }
        self.out.flush()
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.is_array {
            writeln!(self.out, "{}]", if self.has_rows { "\n" } else { "[" })?;
        }
        self.out.flush()
    }
}

/// Writes the values of one column as JSON.
pub(super) struct Encoder<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    /// A number or a boolean.
    Bare(ArrayFormatter<'a>),
    Quoted(ArrayFormatter<'a>),
    List(&'a OffsetBuffer<i32>, Box<Encoder<'a>>),
    Map(&'a OffsetBuffer<i32>, Box<(Shape<'a>, Encoder<'a>)>),
    /// Each field's name, ready to be written, and its values.
    Object(Vec<(String, Encoder<'a>)>),
}

impl<'a> Encoder<'a> {
    pub(super) fn new(column: &'a dyn Array) -> io::Result<Self> {
        let shape = match column.data_type() {
            DataType::Struct(fields) => Shape::object(fields, column.as_struct().columns())?,
            DataType::List(_) => {
                let list = column.as_list();
                Shape::List(list.offsets(), Box::new(Self::new(list.values())?))
            }
            DataType::Map(..) => {
                let map = column.as_map();
                let entries = (
                    Shape::Quoted(formatter(map.keys())?),
                    Self::new(map.values())?,
                );
                Shape::Map(map.offsets(), Box::new(entries))
            }
            bare if bare.is_numeric() || *bare == DataType::Boolean => {
                Shape::Bare(formatter(column)?)
            }
            _ => Shape::Quoted(formatter(column)?),
        };
        Ok(Self {
            nulls: column.logical_nulls(),
            shape,
        })
    }

    pub(super) fn write(&self, row: usize, into: &mut String) -> io::Result<()> {
        if self.nulls.as_ref().is_some_and(|it| it.is_null(row)) {
            into.push_str("null");
            return Ok(());
        }
        self.shape.write(row, into)
    }
}

impl<'a> Shape<'a> {
    /// A repeated name gets a number, since a reader would keep only one of the two.
    fn object(fields: &Fields, columns: &'a [ArrayRef]) -> io::Result<Self> {
        let (mut taken, mut members) = (HashSet::new(), Vec::new());
        for (field, column) in fields.iter().zip(columns) {
            let numbered = (2..).map(|number| format!("{}_{number}", field.name()));
            let name = [field.name().clone()]
                .into_iter()
                .chain(numbered)
                .find(|it| taken.insert(it.clone()));
            members.push((serde_json::to_string(&name)? + ":", Encoder::new(column)?));
        }
        Ok(Self::Object(members))
    }

    fn write(&self, row: usize, into: &mut String) -> io::Result<()> {
        let start = into.len();
        let range = |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        match self {
            Self::Bare(values) => {
                show(values, row, into)?;
                // JSON has no numbers for these, and null would lose them.
                let text = match &into[start..] {
                    "NaN" => "\"NaN\"",
                    "inf" => "\"Infinity\"",
                    "-inf" => "\"-Infinity\"",
                    _ => return Ok(()),
                };
                into.replace_range(start.., text);
            }
            Self::Quoted(values) => {
                show(values, row, into)?;
                let quoted = serde_json::to_string(&into[start..])?;
                into.replace_range(start.., &quoted);
            }
            Self::List(offsets, elements) => {
                enclose(['[', ']'], range(offsets), into, |it, into| {
                    elements.write(it, into)
                })?;
            }
            Self::Map(offsets, entries) => {
                enclose(['{', '}'], range(offsets), into, |it, into| {
                    entries.0.write(it, into)?;
                    into.push(':');
                    entries.1.write(it, into)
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

fn enclose<T>(
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    into: &mut String,
    write: impl Fn(T, &mut String) -> io::Result<()>,
) -> io::Result<()> {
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

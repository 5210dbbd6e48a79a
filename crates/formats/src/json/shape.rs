//! Infers the types of JSON values.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use jiter::Peek;
use lakehead_connector::{Error, ReadContext, Result};

use super::records::Record;
use crate::text::{Fits, Spelling};

/// Anything nested deeper stays JSON text.
const MAX_DEPTH: usize = 32;
/// A nested object with more names than this is a map in disguise, and stays JSON text.
const MAX_NESTED_FIELDS: usize = 1_000;
pub(crate) const MAX_COLUMNS: usize = 10_000;

/// What the values in one place have been so far.
#[derive(Default)]
enum Shape {
    #[default]
    Unknown,
    Scalar(Fits),
    List(Box<Shape>),
    Object(ObjectShape),
    /// Strings, which never become numbers or dates, or values of mixed kinds.
    Text,
    /// Numbers, until this value came.
    Spoiled(String),
}

impl Shape {
    fn observe(&mut self, record: &mut Record<'_>, depth: usize) -> Result<()> {
        let kind = record.peek()?;
        if kind == Peek::Null {
            return record.skip();
        }
        if matches!(self, Self::Unknown) {
            *self = match kind {
                Peek::Array if depth < MAX_DEPTH => Self::List(Box::default()),
                Peek::Object if depth < MAX_DEPTH => Self::Object(ObjectShape::default()),
                _ => Self::Scalar(Fits::default()),
            };
        }
        match (&mut *self, kind) {
            (Self::List(element), Peek::Array) => {
                let mut is_first = true;
                while record.element(std::mem::take(&mut is_first))? {
                    element.observe(record, depth + 1)?;
                }
            }
            (Self::Object(object), Peek::Object) => {
                object.observe(record, depth + 1)?;
                if object.fields.len() > MAX_NESTED_FIELDS {
                    *self = Self::Text;
                }
            }
            (Self::Scalar(fits), _)
                if ![Peek::String, Peek::Array, Peek::Object].contains(&kind) =>
            {
                fits.observe(record.raw()?, Spelling::Json);
            }
            (Self::Scalar(fits), _) if fits.data_type().is_numeric() => {
                *self = Self::Spoiled(format!("{:.60}", record.raw()?));
            }
            (Self::Spoiled(_), _) => record.skip()?,
            _ => {
                *self = Self::Text;
                record.skip()?;
            }
        }
        Ok(())
    }

    fn data_type(&self, of_empty: &DataType) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Scalar(fits) => fits.data_type(),
            Self::List(element) => DataType::new_list(element.data_type(of_empty), true),
            Self::Object(object) if !object.fields.is_empty() => {
                DataType::Struct(object.fields(of_empty))
            }
            Self::Object(_) => of_empty.clone(),
            Self::Text | Self::Spoiled(_) => DataType::Utf8,
        }
    }
}

#[derive(Default)]
pub(super) struct ObjectShape {
    /// Each field's shape, and the number of the last object that had it.
    fields: IndexMap<String, (Shape, u64)>,
    objects: u64,
    /// The positions of the fields, by their names in lower case.
    folded: HashMap<String, Vec<usize>>,
}

impl ObjectShape {
    pub(super) fn observe(&mut self, record: &mut Record<'_>, depth: usize) -> Result<()> {
        self.objects += 1;
        let mut is_first = true;
        while let Some(key) = record.key(std::mem::take(&mut is_first))? {
            if self.fields.len() > MAX_COLUMNS {
                record.skip()?;
                continue;
            }
            let index = self.place(key);
            let (shape, last_object) = &mut self.fields[index];
            *last_object = self.objects;
            shape.observe(record, depth)?;
        }
        Ok(())
    }

    /// Names that differ only in letter case are one field, until one object holds both.
    fn place(&mut self, key: &str) -> usize {
        if let Some(known) = self.fields.get_index_of(key) {
            return known;
        }
        let alike = self.folded.entry(key.to_lowercase()).or_default();
        let free = alike
            .iter()
            .copied()
            .find(|&index| self.fields[index].1 != self.objects);
        free.unwrap_or_else(|| {
            alike.push(self.fields.len());
            self.fields
                .insert_full(key.to_owned(), (Shape::Unknown, 0))
                .0
        })
    }

    pub(super) fn check_width(&self, line: u64) -> Result<()> {
        if self.fields.len() <= MAX_COLUMNS {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "by line {line} the records have over {MAX_COLUMNS} different fields. \
             Declare the ones that you need with CREATE EXTERNAL TABLE."
        )))
    }

    /// Names each value that has made text of a column of numbers.
    pub(super) fn warn_of_strays(&self, path: &str, cx: &ReadContext) {
        for (name, (shape, _)) in &self.fields {
            if let Shape::Spoiled(value) = shape {
                cx.warn(format!(
                    "column {name} has numbers, and is read, compared and sorted as text, since {path} \
                     holds {value} in it. Use try_cast, or declare the column's type."
                ));
            }
        }
    }

    /// Objects that have all been `{}` get the type `of_empty`.
    pub(super) fn fields(&self, of_empty: &DataType) -> Fields {
        let field = |(name, (shape, _)): (&String, &(Shape, u64))| {
            Field::new(name, shape.data_type(of_empty), true)
        };
        self.fields.iter().map(field).collect()
    }
}

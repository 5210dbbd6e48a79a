//! JSON values go straight into columns of known types.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields};
use jiter::Peek;
use lakehead_connector::{Error, Result, same_name};

use super::records::{Record, malformed};
use super::template::Template;
use crate::text::{Fault, Spelling, TextColumn, Typing, misfit};

struct Builder {
    data_type: DataType,
    content: Content,
    nulls: NullBufferBuilder,
    /// The size of each list or map.
    lengths: Vec<usize>,
}

enum Content {
    /// The flag says whether a string may hold a number or a date, as it may if that was declared.
    Scalar(Box<TextColumn>, bool),
    List(FieldRef, Box<Builder>),
    Map(FieldRef, Fields, Box<(TextColumn, Builder)>),
    Struct(ObjectBuilder),
}

impl Builder {
    fn new(data_type: &DataType, typing: Typing) -> Self {
        let text = |data_type| TextColumn::new(data_type, Spelling::Json, typing);
        let content = match data_type {
            DataType::List(element) => Content::List(
                Arc::clone(element),
                Box::new(Self::new(element.data_type(), typing)),
            ),
            DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => {
                let builders = (
                    text(parts[0].data_type()),
                    Self::new(parts[1].data_type(), typing),
                );
                Content::Map(Arc::clone(entry), parts.clone(), Box::new(builders))
            }
            DataType::Struct(fields) => Content::Struct(ObjectBuilder::new(
                fields,
                |_| Some(typing),
                typing != Typing::Declared,
            )),
            scalar => Content::Scalar(
                Box::new(text(scalar)),
                typing != Typing::Inferred || scalar.is_string(),
            ),
        };
        Self {
            data_type: data_type.clone(),
            content,
            nulls: NullBufferBuilder::new(0),
            lengths: Vec::new(),
        }
    }

    fn push(&mut self, record: &mut Record<'_>) -> Result<(), Fault> {
        let (line, mut length) = (record.line, 0);
        match (&mut self.content, record.peek()?) {
            (_, Peek::Null) => {
                record.skip()?;
                return self.push_null(line);
            }
            // An empty object waits, as a null does, for one that shows a field.
            (Content::Scalar(column, _), Peek::Object) if self.data_type.is_null() => {
                let text = record.raw()?;
                return column.push(
                    Some(text).filter(|text| !text[1..text.len() - 1].trim_ascii().is_empty()),
                    line,
                );
            }
            (Content::Scalar(column, true), Peek::String) => {
                return column.push(Some(record.string()?), line);
            }
            (Content::Scalar(column, _), _) => return column.push(Some(record.raw()?), line),
            (Content::Struct(object), Peek::Object) => object.push(record)?,
            (Content::List(_, elements), Peek::Array) => {
                while record.element(length == 0)? {
                    elements.push(record)?;
                    length += 1;
                }
            }
            (Content::Map(.., entries), Peek::Object) => {
                while let Some(key) = record.key(length == 0)? {
                    entries.0.push(Some(key), line)?;
                    entries.1.push(record)?;
                    length += 1;
                }
            }
            _ => return Err(misfit(record.raw()?, &self.data_type, Spelling::Json, line)),
        }
        self.lengths.push(length);
        self.nulls.append_non_null();
        Ok(())
    }

    /// Does as `push` does, for a value as it is written that is neither nested nor escaped.
    #[inline]
    fn push_plain(&mut self, value: &str, line: u64) -> Result<(), Fault> {
        match (&mut self.content, value.as_bytes()) {
            (_, [b'n', ..]) => self.push_null(line),
            (Content::Scalar(column, true), [b'"', ..]) => {
                column.push(Some(&value[1..value.len() - 1]), line)
            }
            (Content::Scalar(column, _), _) => column.push(Some(value), line),
            _ => Err(misfit(value, &self.data_type, Spelling::Json, line)),
        }
    }

    fn push_null(&mut self, line: u64) -> Result<(), Fault> {
        match &mut self.content {
            Content::Scalar(column, _) => return column.push(None, line),
            Content::Struct(object) => object.end_object(line)?,
            Content::List(..) | Content::Map(..) => {}
        }
        self.lengths.push(0);
        self.nulls.append_null();
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let (rows, nulls) = (self.lengths.len(), self.nulls.finish());
        let offsets = OffsetBuffer::from_lengths(take(&mut self.lengths));
        let column = match &mut self.content {
            Content::Scalar(column, _) => return column.finish(),
            Content::List(field, elements) => {
                ListArray::try_new(Arc::clone(field), offsets, elements.finish()?, nulls)
                    .map(shared)
            }
            Content::Map(entry, parts, entries) => {
                let columns = vec![entries.0.finish()?, entries.1.finish()?];
                StructArray::try_new(parts.clone(), columns, None)
                    .and_then(|entries| {
                        MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)
                    })
                    .map(shared)
            }
            Content::Struct(object) => StructArray::try_new_with_length(
                object.fields.clone(),
                object.finish()?,
                nulls,
                rows,
            )
            .map(shared),
        };
        Ok(column.map_err(Error::from)?)
    }
}

fn shared(array: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(array)
}

/// Builds the fields of objects: a table's columns, or a struct's.
pub(super) struct ObjectBuilder {
    fields: Fields,
    positions: HashMap<String, usize>,
    /// A builder for each field that is read.
    builders: Vec<Option<Builder>>,
    /// Which fields the current object has shown.
    filled: Vec<bool>,
    /// Whether a name that is not among the fields means that the schema is too narrow.
    is_closed: bool,
    usual: Option<Box<Usual>>,
    /// How many records were unlike the usual one.
    unusual: usize,
}

/// A record that others are hoped to be like.
struct Usual {
    template: Template,
    /// The field of each of its values, and the fields that it lacks.
    positions: Vec<Option<usize>>,
    absent: Vec<usize>,
}

impl ObjectBuilder {
    /// The field at a position is read if it has a `typing`.
    pub(super) fn new(
        fields: &Fields,
        typing: impl Fn(usize) -> Option<Typing>,
        is_closed: bool,
    ) -> Self {
        let builder = |(position, field): (usize, &FieldRef)| {
            typing(position).map(|typing| Builder::new(field.data_type(), typing))
        };
        Self {
            fields: fields.clone(),
            positions: fields
                .iter()
                .map(|field| field.name().clone())
                .zip(0..)
                .collect(),
            builders: fields.iter().enumerate().map(builder).collect(),
            filled: vec![false; fields.len()],
            is_closed,
            usual: None,
            unusual: 0,
        }
    }

    /// Takes a whole record if it is like the usual one, and returns whether it did.
    #[inline]
    pub(super) fn push_alike(&mut self, record: &[u8], line: u64) -> Result<bool, Fault> {
        let Some(usual) = &mut self.usual else {
            return Ok(false);
        };
        let Some(values) = usual.template.values(record) else {
            return Ok(false);
        };
        for (value, &position) in values.zip(&usual.positions) {
            if let Some(position) = position
                && let Some(builder) = &mut self.builders[position]
            {
                builder
                    .push_plain(value, line)
                    .map_err(|fault| fault.within(self.fields[position].name()))?;
            }
        }
        for &position in &usual.absent {
            if let Some(builder) = &mut self.builders[position] {
                builder.push_null(line)?;
            }
        }
        Ok(true)
    }

    /// Makes a record that was pushed the usual one. That is done ever more rarely, so that it
    /// costs nothing where none are alike.
    pub(super) fn learn(&mut self, record: &[u8]) {
        self.unusual += 1;
        let learned = self.unusual.is_power_of_two().then(|| Template::of(record));
        let Some((template, keys)) = learned.flatten() else {
            return;
        };
        let mut positions = Vec::new();
        for key in &keys {
            positions.push(
                self.find(key, self.fields.len())
                    .filter(|&position| !std::mem::replace(&mut self.filled[position], true)),
            );
        }
        let absent = (0..self.fields.len()).filter(|&position| !take(&mut self.filled[position]));
        self.usual = Some(Box::new(Usual {
            absent: absent.collect(),
            template,
            positions,
        }));
    }

    pub(super) fn push(&mut self, record: &mut Record<'_>) -> Result<(), Fault> {
        let (line, mut is_first, mut expected) = (record.line, true, 0);
        // The fields that were filled under a name in another letter case.
        let mut respelled = Vec::new();
        while let Some(key) = record.key(take(&mut is_first))? {
            let Some(position) = self.find(key, expected) else {
                if self.is_closed {
                    return Err(Fault::misfit(line, format!("has the new field {key}")).within(key));
                }
                record.skip()?;
                continue;
            };
            expected = position + 1;
            let is_repeat = std::mem::replace(&mut self.filled[position], true);
            if key != self.fields[position].name() {
                respelled.push(position);
            }
            match &mut self.builders[position] {
                // Two spellings in one object are two fields.
                Some(_) if is_repeat && respelled.contains(&position) => {
                    return Err(match self.is_closed {
                        true => Fault::misfit(line, format!("has the new field {key}")).within(key),
                        false => malformed(
                            line,
                            &format!("an object has the field {key} twice but for letter case"),
                        )
                        .into(),
                    });
                }
                // Of a name that is repeated, the first value counts.
                Some(_) if is_repeat => record.skip()?,
                Some(builder) => builder
                    .push(record)
                    .map_err(|fault| fault.within(self.fields[position].name()))?,
                None => record.skip()?,
            }
        }
        self.end_object(line)
    }

    /// Most files keep their fields in one order, so the `expected` position is tried first.
    fn find(&self, key: &str, expected: usize) -> Option<usize> {
        if self
            .fields
            .get(expected)
            .is_some_and(|field| field.name() == key)
        {
            return Some(expected);
        }
        let is_free = |&position: &usize| {
            !self.filled[position] && same_name(self.fields[position].name(), key)
        };
        self.positions
            .get(key)
            .copied()
            .or_else(|| (0..self.fields.len()).find(is_free))
    }

    /// Gives null to the fields that the object did not show.
    fn end_object(&mut self, line: u64) -> Result<(), Fault> {
        for (builder, filled) in self.builders.iter_mut().zip(&mut self.filled) {
            if let (false, Some(builder)) = (take(filled), builder) {
                builder.push_null(line)?;
            }
        }
        Ok(())
    }

    /// The columns of the fields that are read, in order.
    pub(super) fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        let finish = |(builder, field): (&mut Option<Builder>, &FieldRef)| {
            Some(
                builder
                    .as_mut()?
                    .finish()
                    .map_err(|fault| fault.within(field.name())),
            )
        };
        Fault::earliest(
            self.builders
                .iter_mut()
                .zip(&self.fields)
                .filter_map(finish),
        )
    }
}

//! Records become columns.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int64Array, ListArray, MapArray, NullArray, NullBufferBuilder, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Fields, Int32Type, TimeUnit};
use chrono::NaiveDate;
use lakehead_connector::{Error, Result, type_name};

use super::datum::{block_count, length, sized};
use super::schema::{Meaning, Member, Type};
use crate::types::cast;
use crate::{RecordSchema, decimal_text, varint};

/// The values of one Avro type, as rows. Those that are no records have one column, `value`.
pub struct AvroRecords {
    fields: Arc<[Member]>,
    columns: Fields,
}

impl AvroRecords {
    /// Those of this type.
    pub fn new(kind: Type) -> Self {
        let fields = match kind {
            Type::Record(fields) => fields,
            kind => [Member {
                name: "value".to_owned(),
                id: None,
                kind,
            }]
            .into(),
        };
        let columns = Type::Record(Arc::clone(&fields)).columns();
        Self { fields, columns }
    }

    /// Takes records, and keeps the columns that are `wanted`.
    pub(super) fn builder(&self, wanted: impl Fn(usize) -> bool) -> Rows<'_> {
        Rows(
            self.fields
                .iter()
                .enumerate()
                .map(|(position, field)| {
                    (field, wanted(position).then(|| Column::new(&field.kind)))
                })
                .collect(),
        )
    }
}

impl RecordSchema for AvroRecords {
    fn columns(&self) -> &Fields {
        &self.columns
    }

    fn decode(&self, records: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let mut rows = self.builder(|_| true);
        for mut record in records.iter().copied() {
            if rows.push(&mut record).is_none() || !record.is_empty() {
                return Err(Error::invalid(
                    "it is cut short, or does not match its Avro schema",
                ));
            }
        }
        rows.finish()
    }
}

pub(super) struct Rows<'a>(Vec<(&'a Member, Option<Column<'a>>)>);

impl Rows<'_> {
    /// Splits one record off `input`. After `None`, the rows are of no use.
    pub(super) fn push(&mut self, input: &mut &[u8]) -> Option<()> {
        self.0
            .iter_mut()
            .try_for_each(|(field, column)| match column {
                Some(column) => column.push(input),
                None => field.kind.take(input).map(drop),
            })
    }

    pub(super) fn finish(self) -> Result<Vec<ArrayRef>> {
        self.0
            .into_iter()
            .filter_map(|(field, column)| {
                Some(column?.finish().map_err(|error| {
                    Error::invalid(format!("in the column {}, {error}", field.name))
                }))
            })
            .collect()
    }
}

/// The values of one type, in whichever of the buffers suit it.
struct Column<'a> {
    /// Those of the union that it is written as, if it is.
    branches: Option<&'a [Member]>,
    kind: &'a Type,
    nulls: NullBufferBuilder,
    /// Integers, truths, and the bits of floats.
    numbers: Vec<i64>,
    bytes: Vec<u8>,
    /// Where each row's bytes or items end.
    ends: Vec<i32>,
    children: Vec<Column<'a>>,
}

impl<'a> Column<'a> {
    fn new(written: &'a Type) -> Self {
        let kind = written.without_null();
        let children = match kind {
            Type::Array(item) | Type::Map(item) | Type::VariableDecimal(item) => {
                vec![Self::new(item)]
            }
            _ => kind
                .members()
                .map(|member| Self::new(&member.kind))
                .collect(),
        };
        let branches = if let Type::Union(branches) = written {
            Some(&branches[..])
        } else {
            None
        };
        Self {
            branches,
            kind,
            nulls: NullBufferBuilder::new(0),
            numbers: Vec::new(),
            bytes: Vec::new(),
            ends: vec![0],
            children,
        }
    }

    fn push(&mut self, input: &mut &[u8]) -> Option<()> {
        let mut branch = 0;
        if let Some(branches) = self.branches {
            branch = length(input)?;
            if matches!(branches.get(branch)?.kind, Type::Null) {
                self.push_null();
                return Some(());
            }
        }
        self.nulls.append_non_null();
        match self.kind {
            Type::Null => {}
            Type::Boolean => self.numbers.push(
                input
                    .split_off_first()
                    .filter(|&&byte| byte <= 1)
                    .map(|&byte| byte.into())?,
            ),
            Type::Integer(_) => self.numbers.push(varint::signed(input)?),
            Type::Float => self
                .numbers
                .push(u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?).into()),
            Type::Double => self
                .numbers
                .push(i64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
            Type::Bytes(_) => self.push_bytes(sized(input)?)?,
            Type::Fixed(size, _) => self.push_bytes(input.split_off(..*size)?)?,
            Type::Array(_) | Type::Map(_) => {
                let items = &mut self.children[0];
                while let count @ 1.. = block_count(input)? {
                    (0..count).try_for_each(|_| items.push(input))?;
                }
                self.ends.push(items.nulls.len().try_into().ok()?);
            }
            Type::Record(_) | Type::VariableDecimal(_) => self
                .children
                .iter_mut()
                .try_for_each(|child| child.push(input))?,
            Type::Union(branches) => {
                for (child, member) in self.children.iter_mut().zip(self.kind.members()) {
                    match std::ptr::eq(member, &branches[branch]) {
                        true => child.push(input)?,
                        false => child.push_null(),
                    }
                }
            }
        }
        Some(())
    }

    fn push_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len().try_into().ok()?);
        Some(())
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match self.kind {
            Type::Null => {}
            Type::Boolean | Type::Integer(_) | Type::Float | Type::Double => self.numbers.push(0),
            Type::Bytes(_) | Type::Fixed(..) | Type::Array(_) | Type::Map(_) => {
                self.ends.push(self.ends[self.ends.len() - 1])
            }
            Type::Record(_) | Type::Union(_) | Type::VariableDecimal(_) => {
                self.children.iter_mut().for_each(Self::push_null)
            }
        }
    }

    fn finish(mut self) -> Result<ArrayRef> {
        let (rows, nulls, data_type) =
            (self.nulls.len(), self.nulls.finish(), self.kind.data_type());
        let (ends, numbers) = (
            OffsetBuffer::new(self.ends.into()),
            self.numbers.iter().copied(),
        );
        let mut children = self
            .children
            .into_iter()
            .map(Self::finish)
            .collect::<Result<Vec<_>>>()?;
        Ok(match (self.kind, &data_type) {
            (Type::Boolean, _) => Arc::new(BooleanArray::new(
                numbers.map(|truth| truth == 1).collect(),
                nulls,
            )),
            (Type::Float, _) => Arc::new(Float32Array::new(
                numbers.map(|bits| f32::from_bits(bits as u32)).collect(),
                nulls,
            )),
            (Type::Double, _) => Arc::new(Float64Array::new(
                numbers.map(|bits| f64::from_bits(bits as u64)).collect(),
                nulls,
            )),
            (Type::Integer(meaning), _) => of_numbers(
                Int64Array::new(self.numbers.into(), nulls),
                meaning,
                &data_type,
            )?,
            (Type::Bytes(meaning) | Type::Fixed(_, meaning), _) => of_bytes(
                BinaryArray::new(ends, self.bytes.into(), nulls),
                meaning,
                &data_type,
            )?,
            (Type::VariableDecimal(_), _) => {
                let parts = children[0].as_struct();
                let (scales, digits) = (
                    cast(parts.column(0), &DataType::Int32)?,
                    cast(parts.column(1), &DataType::Binary)?,
                );
                let pairs = digits
                    .as_binary::<i32>()
                    .iter()
                    .zip(scales.as_primitive::<Int32Type>());
                texts(
                    pairs.map(|(digits, scale)| digits.zip(scale)),
                    |(digits, scale)| decimal_text(digits, scale),
                )?
            }
            (Type::Record(_), DataType::Utf8) => Arc::new(StringArray::new(
                OffsetBuffer::from_repeated_length(2, rows),
                "{}".repeat(rows).into_bytes().into(),
                nulls,
            )),
            (_, DataType::List(item)) => Arc::new(ListArray::try_new(
                Arc::clone(item),
                ends,
                children.remove(0),
                nulls,
            )?),
            (_, DataType::Map(entry, _)) if let DataType::Struct(parts) = entry.data_type() => {
                let pairs = StructArray::try_new(
                    parts.clone(),
                    children[0].as_struct().columns().to_vec(),
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    ends,
                    pairs,
                    nulls,
                    false,
                )?)
            }
            (_, DataType::Struct(fields)) => Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                rows,
            )?),
            _ => Arc::new(NullArray::new(rows)),
        })
    }
}

fn of_numbers(numbers: Int64Array, meaning: &Meaning, to: &DataType) -> Result<ArrayRef> {
    if let Meaning::Symbol(symbols) = meaning {
        let symbol = |number: i64| {
            symbols
                .get(number as usize)
                .ok_or_else(|| Error::invalid(format!("an enum has no symbol {number}")))
        };
        return texts(numbers.iter(), symbol);
    }
    let per_day = match to {
        DataType::Date32 => Some(1),
        DataType::Timestamp(TimeUnit::Millisecond, _) => Some(86_400_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(86_400_000_000),
        _ => None,
    };
    let days = i64::from(NaiveDate::MIN.to_epoch_days())..=NaiveDate::MAX.to_epoch_days().into();
    let is_beyond =
        |number: &i64| per_day.is_some_and(|per_day| !days.contains(&number.div_euclid(per_day)));
    if let Some(number) = per_day.and_then(|_| numbers.values().iter().copied().find(is_beyond)) {
        return Err(Error::invalid(format!(
            "a {} is {number}, which is infinity or beyond the calendar",
            type_name(to)
        )));
    }
    match to.primitive_width() {
        Some(4) => cast(&cast(&numbers, &DataType::Int32)?, to),
        _ => cast(&numbers, to),
    }
}

fn of_bytes(bytes: BinaryArray, meaning: &Meaning, to: &DataType) -> Result<ArrayRef> {
    match (meaning, to) {
        (_, DataType::Binary) => Ok(Arc::new(bytes)),
        (_, &DataType::Decimal128(digits, scale)) => {
            let too_long = || {
                Error::invalid(format!(
                    "a decimal has more than the {digits} digits of its type"
                ))
            };
            let numbers = bytes.iter().map(|bytes| {
                bytes
                    .map(|bytes| unscaled(bytes).ok_or_else(too_long))
                    .transpose()
            });
            let numbers = numbers
                .collect::<Result<Decimal128Array>>()?
                .with_precision_and_scale(digits, scale)?;
            numbers
                .validate_decimal_precision(digits)
                .map_err(|_| too_long())?;
            Ok(Arc::new(numbers))
        }
        (Meaning::Decimal(_, scale), _) => {
            texts(bytes.iter(), |digits| decimal_text(digits, (*scale).into()))
        }
        (Meaning::Uuid, _) => texts(bytes.iter(), |bytes| {
            Ok(uuid::Uuid::from_slice(bytes)
                .unwrap_or_default()
                .to_string())
        }),
        _ => cast(
            &StringArray::try_from_binary(bytes)
                .map_err(|_| Error::invalid("a string is not UTF-8"))?,
            to,
        ),
    }
}

/// The number whose two's complement `bytes` are, highest first.
fn unscaled(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) {
        -1
    } else {
        0
    };
    bytes.iter().try_fold(sign, |number: i128, &byte| {
        number.checked_mul(256)?.checked_add(byte.into())
    })
}

fn texts<T, S: AsRef<str>>(
    values: impl Iterator<Item = Option<T>>,
    spell: impl Fn(T) -> Result<S>,
) -> Result<ArrayRef> {
    let texts = values.map(|value| value.map(&spell).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

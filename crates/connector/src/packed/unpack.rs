//! Packed rows become columns. Every offset and count is checked, since the bytes may be damaged.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BinaryViewArray, BinaryViewBuilder, BooleanArray,
    Decimal128Array, ListArray, MapArray, NullArray, StructArray, make_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields};

use super::layout::{LONG_DECIMAL_BYTES, WORD, bitset_bytes, element_width, fixed_width};
use crate::{Error, Result};

/// The columns at the positions `wanted`.
pub(super) fn rows(fields: &Fields, wanted: &[usize], rows: &BinaryArray) -> Result<Vec<ArrayRef>> {
    let span = |ends: &[i32]| {
        Some(Span {
            start: ends[0] as usize,
            len: (ends[1] - ends[0]) as usize,
        })
    };
    let spans: Vec<_> = rows.offsets().windows(2).map(span).collect();
    Unpacker(rows.values()).records(fields, wanted.iter().copied(), &spans)
}

/// A row, struct, list or variable value, as a place in the buffer.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    len: usize,
}

impl Span {
    fn part(self, offset: usize, len: usize) -> Result<Self> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len => Ok(Self {
                start: self.start + offset,
                len,
            }),
            _ => Err(broken("a value runs past the end of what holds it")),
        }
    }
}

/// The slot of a value that is not null. It is known to lie within its holder.
#[derive(Clone, Copy)]
struct Slot {
    at: usize,
    holder: Span,
}

struct Unpacker<'a>(&'a Buffer);

impl Unpacker<'_> {
    fn records(
        &self,
        fields: &Fields,
        wanted: impl Iterator<Item = usize>,
        records: &[Option<Span>],
    ) -> Result<Vec<ArrayRef>> {
        let first_slot = bitset_bytes(fields.len());
        for record in records.iter().flatten() {
            record.part(0, first_slot + fields.len() * WORD)?;
        }
        let column = |index: usize, data_type| {
            let slot = |holder: Span| {
                let at = holder.start + first_slot + index * WORD;
                (!self.bit(holder.start, index)).then_some(Slot { at, holder })
            };
            let slots: Vec<_> = records.iter().map(|record| record.and_then(slot)).collect();
            self.column(data_type, &slots)
        };
        let columns = wanted.map(|index| {
            let field = &fields[index];
            column(index, field.data_type())
                .map_err(|error| error.at(format_args!("column {}", field.name())))
        });
        columns.collect()
    }

    fn column(&self, data_type: &DataType, slots: &[Option<Slot>]) -> Result<ArrayRef> {
        match fixed_width(data_type) {
            Some(width) => self.fixed(data_type, width, slots),
            None => {
                let follow = |slot: &Option<Slot>| slot.map(|slot| self.follow(slot)).transpose();
                let spans: Vec<_> = slots.iter().map(follow).collect::<Result<_>>()?;
                self.variable(data_type, &spans)
            }
        }
    }

    fn fixed(
        &self,
        data_type: &DataType,
        width: usize,
        slots: &[Option<Slot>],
    ) -> Result<ArrayRef> {
        let places = slots.iter().map(|slot| slot.map(|slot| slot.at));
        Ok(match *data_type {
            DataType::Null => Arc::new(NullArray::new(slots.len())),
            DataType::Boolean => {
                let flags = places.map(|at| at.map(|at| self.0[at] != 0));
                Arc::new(flags.collect::<BooleanArray>())
            }
            DataType::Decimal128(precision, scale) => {
                let digits = places.map(|at| at.map(|at| i128::from(self.word(at) as i64)));
                decimals(digits.collect(), precision, scale)?
            }
            _ => {
                let mut values = MutableBuffer::from_len_zeroed(slots.len() * width);
                for (value, at) in values.chunks_exact_mut(width).zip(places) {
                    if let Some(at) = at {
                        value.copy_from_slice(&self.0[at..][..width]);
                    }
                }
                let data = ArrayData::builder(data_type.clone())
                    .len(slots.len())
                    .nulls(nulls(slots))
                    .add_buffer(values.into());
                make_array(data.build()?)
            }
        })
    }

    fn variable(&self, data_type: &DataType, spans: &[Option<Span>]) -> Result<ArrayRef> {
        use DataType::*;
        Ok(match data_type {
            Utf8 | LargeUtf8 | Utf8View => {
                let text = self.views(spans)?.to_string_view();
                cast(&text.map_err(|_| broken("text is not UTF-8"))?, data_type)?
            }
            Binary | LargeBinary | BinaryView => cast(&self.views(spans)?, data_type)?,
            &Decimal128(precision, scale) => {
                let digits = spans
                    .iter()
                    .map(|other| other.map(|span| self.long_decimal(span)).transpose());
                decimals(digits.collect::<Result<_>>()?, precision, scale)?
            }
            Struct(fields) => Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                self.records(fields, 0..fields.len(), spans)?,
                nulls(spans),
                spans.len(),
            )?),
            List(element) => {
                let (offsets, elements) = self.lists(element.data_type(), spans)?;
                let element = Arc::clone(element);
                Arc::new(ListArray::try_new(
                    element,
                    offsets,
                    elements,
                    nulls(spans),
                )?)
            }
            Map(entry, sorted) if let Struct(fields) = entry.data_type() => {
                let (offsets, entries) = self.maps(fields, spans)?;
                let entry = Arc::clone(entry);
                Arc::new(MapArray::try_new(
                    entry,
                    offsets,
                    entries,
                    nulls(spans),
                    *sorted,
                )?)
            }
            other => {
                return Err(Error::unsupported(format!(
                    "a packed row cannot hold {other}"
                )));
            }
        })
    }

    fn lists(
        &self,
        element: &DataType,
        lists: &[Option<Span>],
    ) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
        let width = element_width(element);
        let (mut counts, mut slots) = (Vec::with_capacity(lists.len()), Vec::new());
        for list in lists {
            let Some(holder) = *list else {
                counts.push(0);
                continue;
            };
            let count = self.leading_size(holder)?;
            let first = holder
                .part(WORD + bitset_bytes(count), count * width)?
                .start;
            // Values that overlap could otherwise claim far more elements than there are bytes.
            if slots.len() + count > self.0.len() {
                return Err(broken("lists overlap"));
            }
            slots.extend((0..count).map(|index| {
                let at = first + index * width;
                (!self.bit(holder.start + WORD, index)).then_some(Slot { at, holder })
            }));
            counts.push(count);
        }
        Ok((
            OffsetBuffer::from_lengths(counts),
            self.column(element, &slots)?,
        ))
    }

    fn maps(
        &self,
        fields: &Fields,
        maps: &[Option<Span>],
    ) -> Result<(OffsetBuffer<i32>, StructArray)> {
        let halves = |map: Span| -> Result<_> {
            let size = self.leading_size(map)?;
            let keys = map.part(WORD, size)?;
            Ok((keys, map.part(WORD + size, map.len - WORD - size)?))
        };
        let halves = maps
            .iter()
            .map(|map| Ok(map.map(halves).transpose()?.unzip()));
        let (keys, values): (Vec<_>, Vec<_>) = halves.collect::<Result<_>>()?;
        let (offsets, keys) = self.lists(fields[0].data_type(), &keys)?;
        let (value_offsets, values) = self.lists(fields[1].data_type(), &values)?;
        if offsets != value_offsets {
            return Err(broken("a map has unequal numbers of keys and values"));
        }
        let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
        Ok((offsets, entries))
    }

    fn views(&self, spans: &[Option<Span>]) -> Result<BinaryViewArray> {
        let mut views = BinaryViewBuilder::with_capacity(spans.len());
        let block = views.append_block(self.0.clone());
        for span in spans {
            match span {
                Some(span) => views.try_append_view(block, span.start as u32, span.len as u32)?,
                None => views.append_null(),
            }
        }
        Ok(views.finish())
    }

    fn long_decimal(&self, span: Span) -> Result<i128> {
        match &self.0[span.start..][..span.len] {
            [first, rest @ ..] if rest.len() < LONG_DECIMAL_BYTES => {
                let signed = i128::from(*first as i8);
                Ok(rest
                    .iter()
                    .fold(signed, |number, &byte| number << 8 | i128::from(byte)))
            }
            _ => Err(broken("a decimal is not 1 to 16 bytes")),
        }
    }

    fn follow(&self, slot: Slot) -> Result<Span> {
        let pointer = self.word(slot.at);
        slot.holder
            .part((pointer >> 32) as usize, pointer as u32 as usize)
    }

    /// The count or size that a list or map starts with. It cannot exceed the bytes it counts.
    fn leading_size(&self, span: Span) -> Result<usize> {
        let size = self.word(span.part(0, WORD)?.start);
        Ok(span
            .part(0, usize::try_from(size).unwrap_or(usize::MAX))?
            .len)
    }

    fn word(&self, at: usize) -> u64 {
        let mut bytes = [0; WORD];
        bytes.copy_from_slice(&self.0[at..][..WORD]);
        u64::from_le_bytes(bytes)
    }

    fn bit(&self, bitset: usize, index: usize) -> bool {
        self.0[bitset + index / 8] & 1 << (index % 8) != 0
    }
}

fn decimals(digits: Decimal128Array, precision: u8, scale: i8) -> Result<ArrayRef> {
    let decimals = digits.with_precision_and_scale(precision, scale)?;
    decimals
        .validate_decimal_precision(precision)
        .map_err(|_| broken("a decimal has too many digits"))?;
    Ok(Arc::new(decimals))
}

fn nulls<T>(items: &[Option<T>]) -> Option<NullBuffer> {
    let nulls: NullBuffer = items.iter().map(Option::is_some).collect();
    (nulls.null_count() > 0).then_some(nulls)
}

fn broken(how: &str) -> Error {
    Error::damaged(format!("a packed row is damaged: {how}"))
}

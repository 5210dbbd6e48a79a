//! Reads the end of an ORC file. The library follows its types and reserves memory by its sizes
//! without a check, and would end the process on a damaged one. So those are checked first.

use std::io::Read;

use bytes::Bytes;
use lakehead_connector::Result;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};

use super::sizes::{check_blocks, check_rows};
use crate::guard::unreadable;
use crate::input::Input;
use crate::varint;

const DEFAULT_BLOCK_BYTES: u64 = 256 << 10;
/// Eight times what a block's header can express.
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// The footer's field for the calendar, and its value for the Gregorian one.
const GREGORIAN: (u64, u64) = (11, 2);

/// What the footer says of its values, and the library does not pass on.
pub(super) struct Notes {
    /// Whether days before 1582 are in the Julian calendar.
    pub(super) is_julian: bool,
    /// The types that Spark has marked as `TIMESTAMP_NTZ`, which it stores as integers.
    pub(super) timestamps: Vec<usize>,
}

impl Notes {
    fn of(footer: &[u8]) -> Option<Self> {
        let fields = message(footer)?;
        let types = fields.iter().filter_map(|field| field_bytes(field, 4));
        let is_timestamp = |kind: &[u8]| {
            let (fields, mark) = (message(kind).unwrap_or_default(), b"timestamp_ntz");
            fields
                .iter()
                .filter_map(|field| field_bytes(field, 7))
                .any(|attribute| attribute.ends_with(mark))
        };
        let timestamps = types.enumerate().filter(|(_, kind)| is_timestamp(kind));
        Some(Self {
            // Of the writers that do not say, only Java's has the Julian calendar.
            is_julian: match last_number(&fields, GREGORIAN.0) {
                Some(calendar @ 1..) => calendar != GREGORIAN.1,
                _ => last_number(&fields, 9).unwrap_or(0) == 0,
            },
            timestamps: timestamps.map(|(id, _)| id).collect(),
        })
    }
}

/// Adds to the footer of a whole `file` that its calendar is Gregorian, which the library leaves
/// out. Java would take it for Julian, and shift the days before 1582.
pub(super) fn mark_gregorian(file: &mut Vec<u8>) -> Option<()> {
    let script = Postscript::parse(file)?;
    let mut own = file.split_off(file.len() - script.own_bytes as usize);
    let field = [(GREGORIAN.0 << 3) as u8, GREGORIAN.1 as u8];
    // In a compressed file it is a block of its own, which is stored as it is.
    let header: &[u8] = if script.codec == 0 {
        &[]
    } else {
        &[(field.len() << 1 | 1) as u8, 0, 0]
    };
    file.extend(header.iter().chain(&field));
    // A field that is repeated has its last value, and the postscript must end in the magic.
    own.pop();
    own.push(1 << 3);
    varint::push(
        &mut own,
        script.footer + (header.len() + field.len()) as u64,
    );
    varint::push(&mut own, 8000 << 3 | 2);
    own.extend(b"\x03ORC");
    own.push(own.len().try_into().ok()?);
    file.extend(own);
    Some(())
}

pub(super) fn read(input: &Input) -> Result<(FileMetadata, Notes)> {
    let last = input.block_on(input.tail())?;
    let script = Postscript::parse(last)
        .filter(|script| script.tail_bytes() <= input.size())
        .ok_or_else(|| unreadable("it is cut short, or its footer is damaged"))?;
    let range = input.size() - script.tail_bytes()..input.size();
    let mut tail = input.block_on(input.read(range))?;
    let start = script.statistics as usize;
    let footer = tail.slice(start..start + script.footer as usize);
    let compression = script.compression()?;
    check_blocks(&tail[..start], compression)?;
    check_blocks(&footer, compression)?;
    let mut plain = Vec::new();
    Decompressor::new(footer, compression, Vec::new())
        .read_to_end(&mut plain)
        .map_err(unreadable)?;
    let notes = Notes::of(&plain).filter(|_| has_tree_of_types(&plain) == Some(true));
    let notes = notes.ok_or_else(|| unreadable("its footer is damaged"))?;
    let file = read_metadata(&mut tail).map_err(unreadable)?;
    check_rows(&file)?;
    Ok((file, notes))
}

/// A file ends with its stripes' statistics, its footer, and this, which has their sizes.
struct Postscript {
    statistics: u64,
    footer: u64,
    own_bytes: u64,
    codec: u8,
    block_bytes: u64,
}

impl Postscript {
    fn parse(tail: &[u8]) -> Option<Self> {
        let (&length, rest) = tail.split_last()?;
        let fields = message(&rest[rest.len().checked_sub(usize::from(length))?..])?;
        let number = |id| last_number(&fields, id);
        let script = Self {
            statistics: number(5)?,
            footer: number(1)?,
            own_bytes: u64::from(length) + 1,
            codec: u8::try_from(number(2).unwrap_or(0)).ok()?,
            block_bytes: number(3).unwrap_or(DEFAULT_BLOCK_BYTES),
        };
        // Only LZ4 is decompressed into a block of that size.
        (script.codec != 4 || script.block_bytes <= MAX_BLOCK_BYTES).then_some(script)
    }

    fn tail_bytes(&self) -> u64 {
        let sections = self.statistics.saturating_add(self.footer);
        sections.saturating_add(self.own_bytes)
    }

    /// The library makes this value only by reading a file, so it is given the least one there is.
    fn compression(&self) -> Result<Option<Compression>> {
        /// One block, stored as it is, with a footer whose only type is an empty struct.
        const FOOTER: [u8; 7] = [9, 0, 0, 0x22, 2, 0x08, 12];
        match self.codec {
            0 => return Ok(None),
            1..=5 => {}
            other => return Err(unreadable(format_args!("its codec {other} is unknown"))),
        }
        let size = self.block_bytes;
        let group = |shift: u32| (size >> shift) as u8 | 0x80;
        let mut file = FOOTER.to_vec();
        file.extend([0x08, FOOTER.len() as u8, 0x10, self.codec, 0x28, 0]);
        file.extend([0x18, group(0), group(7), group(14), group(21) & 0x7F]);
        file.push((file.len() - FOOTER.len()) as u8);
        let least = read_metadata(&mut Bytes::from(file)).map_err(unreadable)?;
        Ok(least.compression())
    }
}

/// Whether every type of a footer comes before its children, so that none holds itself.
fn has_tree_of_types(footer: &[u8]) -> Option<bool> {
    let types = message(footer)?
        .into_iter()
        .filter_map(|field| field_bytes(&field, 4));
    for (index, bytes) in types.enumerate() {
        let mut children = Vec::new();
        for field in message(bytes)? {
            match field {
                (2, Field::Number(child)) => children.push(child),
                (2, Field::Bytes(mut packed)) => {
                    while !packed.is_empty() {
                        children.push(varint::unsigned(&mut packed)?);
                    }
                }
                _ => {}
            }
        }
        if children
            .iter()
            .any(|&child| (child as u32 as usize) <= index)
        {
            return Some(false);
        }
    }
    Some(true)
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

fn last_number(fields: &[(u64, Field<'_>)], wanted: u64) -> Option<u64> {
    fields.iter().rev().find_map(|field| match *field {
        (id, Field::Number(number)) if id == wanted => Some(number),
        _ => None,
    })
}

fn field_bytes<'a>(field: &(u64, Field<'a>), wanted: u64) -> Option<&'a [u8]> {
    match *field {
        (id, Field::Bytes(bytes)) if id == wanted => Some(bytes),
        _ => None,
    }
}

/// The fields of a Protocol Buffers message, with their ids.
fn message(mut bytes: &[u8]) -> Option<Vec<(u64, Field<'_>)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = varint::unsigned(&mut bytes)?;
        let field = match key & 7 {
            0 => Field::Number(varint::unsigned(&mut bytes)?),
            1 => Field::Bytes(bytes.split_off(..8)?),
            2 => {
                let length = usize::try_from(varint::unsigned(&mut bytes)?).ok()?;
                Field::Bytes(bytes.split_off(..length)?)
            }
            5 => Field::Bytes(bytes.split_off(..4)?),
            _ => return None,
        };
        fields.push((key >> 3, field));
    }
    Some(fields)
}

//! The bytes of a frame.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, Bytes};

/// The checksum, the length and the offset.
pub(super) const HEADER_BYTES: usize = 16;
pub(super) const ALIGNMENT: usize = 8;
const ROWS: u32 = 1;
const INTENT: u32 = 2;
const NULL: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Body {
    Rows {
        written: SystemTime,
        /// The new position of each stream that moved.
        positions: Vec<(String, String)>,
        groups: Vec<Group>,
    },
    /// Its writer was about to commit this version of history.
    Intent(u64),
}

/// One partition's rows from one append.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    /// The hash that names its columns.
    pub(crate) schema: u64,
    pub(crate) values: Vec<Option<String>>,
    /// A `u32` for each row.
    lengths: Bytes,
    pub(crate) data: Bytes,
}

impl Group {
    pub(crate) fn new<'a>(
        schema: u64,
        values: Vec<Option<String>>,
        rows: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        let (mut lengths, mut data) = (Vec::new(), Vec::new());
        for row in rows {
            lengths.put_u32_le(row.len() as u32);
            data.put_slice(row);
        }
        Self {
            schema,
            values,
            lengths: lengths.into(),
            data: data.into(),
        }
    }

    pub(crate) fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.lengths
            .chunks_exact(4)
            .map(|mut length| length.get_u32_le() as usize)
    }

    pub(crate) fn encode_all(groups: &[Self], into: &mut Vec<u8>) {
        into.put_u32_le(groups.len() as u32);
        for group in groups {
            into.put_u64_le(group.schema);
            into.put_u32_le(group.values.len() as u32);
            group
                .values
                .iter()
                .for_each(|value| put_text(value.as_deref(), into));
            into.put_u32_le(group.lengths().len() as u32);
            into.put_slice(&group.lengths);
            into.put_slice(&group.data);
        }
    }

    pub(crate) fn decode_all(bytes: &mut Bytes) -> Option<Vec<Self>> {
        list(bytes, |bytes| {
            let (schema, values) = (bytes.try_get_u64_le().ok()?, list(bytes, text)?);
            let count = bytes.try_get_u32_le().ok()? as usize;
            let mut group = Self {
                schema,
                values,
                lengths: take(bytes, count * 4)?,
                data: Bytes::new(),
            };
            group.data = take(bytes, group.lengths().sum())?;
            Some(group)
        })
    }
}

impl Body {
    /// The whole frame, of at `least` so many bytes. `seed` ties it to its log.
    pub(super) fn encode(&self, offset: u64, seed: u32, least: usize) -> Vec<u8> {
        let mut bytes = vec![0; HEADER_BYTES];
        match self {
            Self::Rows {
                written,
                positions,
                groups,
            } => {
                bytes.reserve(
                    groups
                        .iter()
                        .map(|group| group.lengths.len() + group.data.len() + 64)
                        .sum(),
                );
                bytes.put_u32_le(ROWS);
                bytes.put_u64_le(
                    written
                        .duration_since(UNIX_EPOCH)
                        .unwrap_or_default()
                        .as_millis() as u64,
                );
                bytes.put_u32_le(positions.len() as u32);
                for (stream, position) in positions {
                    put_text(Some(stream), &mut bytes);
                    put_text(Some(position), &mut bytes);
                }
                Group::encode_all(groups, &mut bytes);
            }
            Self::Intent(version) => {
                bytes.put_u32_le(INTENT);
                bytes.put_u64_le(*version);
            }
        }
        let length = bytes.len().max(least).next_multiple_of(ALIGNMENT);
        bytes.resize(length, 0);
        bytes[4..8].copy_from_slice(&(length as u32).to_le_bytes());
        bytes[8..16].copy_from_slice(&offset.to_le_bytes());
        let sum = checksum(&bytes[4..], seed);
        bytes[..4].copy_from_slice(&sum.to_le_bytes());
        bytes
    }

    /// The body of a frame that [`sound_length`] has passed.
    pub(super) fn decode(mut frame: Bytes) -> Option<Self> {
        let bytes = &mut frame;
        take(bytes, HEADER_BYTES)?;
        match bytes.try_get_u32_le().ok()? {
            ROWS => Some(Self::Rows {
                written: UNIX_EPOCH
                    .checked_add(Duration::from_millis(bytes.try_get_u64_le().ok()?))?,
                positions: list(bytes, |bytes| Some((text(bytes)??, text(bytes)??)))?,
                groups: Group::decode_all(bytes)?,
            }),
            INTENT => bytes.try_get_u64_le().ok().map(Self::Intent),
            _ => None,
        }
    }
}

/// The length of the frame that `bytes` start with, if it is whole and belongs at `offset`.
pub(super) fn sound_length(bytes: &[u8], offset: u64, seed: u32) -> Option<usize> {
    let mut header = bytes.get(..HEADER_BYTES)?;
    let (sum, length) = (header.get_u32_le(), header.get_u32_le() as usize);
    let is_placed =
        header.get_u64_le() == offset && length > HEADER_BYTES && length.is_multiple_of(ALIGNMENT);
    (is_placed && checksum(bytes.get(4..length)?, seed) == sum).then_some(length)
}

pub(super) fn checksum(bytes: &[u8], seed: u32) -> u32 {
    let mut sum = crc32fast::Hasher::new_with_initial(seed);
    sum.update(bytes);
    sum.finalize()
}

fn put_text(text: Option<&str>, into: &mut Vec<u8>) {
    into.put_u32_le(text.map_or(NULL, |text| text.len() as u32));
    into.put_slice(text.unwrap_or_default().as_bytes());
}

fn text(bytes: &mut Bytes) -> Option<Option<String>> {
    match bytes.try_get_u32_le().ok()? {
        NULL => Some(None),
        length => String::from_utf8(take(bytes, length as usize)?.to_vec())
            .ok()
            .map(Some),
    }
}

fn list<T>(bytes: &mut Bytes, mut element: impl FnMut(&mut Bytes) -> Option<T>) -> Option<Vec<T>> {
    (0..bytes.try_get_u32_le().ok()?)
        .map(|_| element(bytes))
        .collect()
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

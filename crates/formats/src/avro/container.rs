//! A container file: a header, and blocks of records that each end in the header's marker.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bytes::Bytes;
use lakehead_connector::{Error, Result};

use super::columns::AvroRecords;
use super::datum::{length, most_items, sized};
use super::schema::{Meaning, Names, Type};
use crate::text::MAX_WINDOW_KIB;
use crate::{RawRecord, RecordSchema};

/// What a file starts with. No block can.
pub const MAGIC: &[u8] = b"Obj\x01";
/// The length of the marker.
pub const SYNC_BYTES: usize = 16;
/// Writers make blocks of well under a megabyte.
pub(super) const MAX_BLOCK_BYTES: usize = 256 << 20;

/// What a file says of itself.
pub struct Header {
    notes: HashMap<String, Vec<u8>>,
    /// The type of its records.
    pub record: Type,
    pub(super) sync: [u8; SYNC_BYTES],
}

impl Header {
    /// Splits it off the start of a file.
    pub fn take(input: &mut &[u8]) -> Result<Self> {
        let unsound = || Error::damaged("it has no sound header of Avro");
        let (notes, sync) = take_notes(input).ok_or_else(unsound)?;
        let record = Names::default().parse(notes.get("avro.schema").ok_or_else(unsound)?)?;
        Ok(Self {
            notes,
            record,
            sync,
        })
    }

    /// What it says under this name.
    pub fn note(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.notes.get(name)?).ok()
    }

    /// Splits a block off, and gives the number of its records and their bytes.
    pub fn take_block(&self, input: &mut &[u8]) -> Result<(usize, Vec<u8>)> {
        let (count, stored, _) = take_stored(input)
            .filter(|(.., sync)| *sync == self.sync)
            .ok_or_else(broken)?;
        let block = self
            .decompress(stored)?
            .filter(|block| count <= most_items(block));
        Ok((count, block.ok_or_else(broken)?))
    }

    /// `None` is a block that is damaged.
    fn decompress(&self, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        let too_large = || {
            Error::unsupported(format!(
                "it has a block of over {} MiB",
                MAX_BLOCK_BYTES >> 20
            ))
        };
        let all = |decoder: &mut dyn Read| {
            let mut plain = Vec::new();
            match decoder
                .take(MAX_BLOCK_BYTES as u64 + 1)
                .read_to_end(&mut plain)
            {
                Ok(length) if length > MAX_BLOCK_BYTES => Err(too_large()),
                outcome => Ok(outcome.ok().map(|_| plain)),
            }
        };
        let snappy = || {
            let (data, checksum) = stored.split_last_chunk()?;
            snap::raw::decompress_len(data)
                .ok()
                .filter(|&length| length <= MAX_BLOCK_BYTES)?;
            let plain = snap::raw::Decoder::new().decompress_vec(data).ok()?;
            (crc32fast::hash(&plain).to_be_bytes() == *checksum).then_some(plain)
        };
        match self.note("avro.codec").unwrap_or("null") {
            "null" => Ok(Some(stored.to_vec())),
            "deflate" => all(&mut flate2::bufread::DeflateDecoder::new(stored)),
            "zstandard" => all(&mut zstd::Decoder::with_buffer(stored).map_err(|_| broken())?),
            "bzip2" => all(&mut bzip2::bufread::BzDecoder::new(stored)),
            "xz" => all(&mut lzma_rust2::XzReader::new_mem_limit(
                stored,
                false,
                MAX_WINDOW_KIB,
            )),
            "snappy" => Ok(snappy()),
            other => Err(Error::unsupported(format!(
                "it is compressed with {other:.40}"
            ))),
        }
    }
}

pub(super) fn broken() -> Error {
    Error::damaged("a block is cut short, or damaged")
}

type Notes = HashMap<String, Vec<u8>>;

fn take_notes(input: &mut &[u8]) -> Option<(Notes, [u8; SYNC_BYTES])> {
    let map = Type::map_of(Type::Bytes(Meaning::Plain(DataType::Binary)));
    let mut rest = input.strip_prefix(MAGIC)?;
    let pairs = map.take(&mut rest)?.pairs();
    let notes = pairs
        .map(|(name, value)| Some((name.text()?.to_owned(), value.bytes()?.to_vec())))
        .collect::<Option<_>>()?;
    let sync = rest.split_off(..SYNC_BYTES)?.try_into().ok()?;
    *input = &input[input.len() - rest.len()..];
    Some((notes, sync))
}

fn take_stored<'a>(input: &mut &'a [u8]) -> Option<(usize, &'a [u8], &'a [u8])> {
    Some((
        length(input)?,
        sized(input)?,
        input.split_off(..SYNC_BYTES)?,
    ))
}

/// Where each whole header or block of `bytes` ends, and how many records it has.
pub(crate) fn pieces(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let mut rest = bytes;
    let next = move || {
        let count = match rest.starts_with(MAGIC) {
            true => take_notes(&mut rest).map(|_| 0)?,
            false => take_stored(&mut rest)?.0,
        };
        Some((bytes.len() - rest.len(), count))
    };
    std::iter::from_fn(next).fuse()
}

/// The records of some whole `blocks`, of a file that starts with `head`. The first has the number `first`.
pub(crate) fn records(head: &[u8], mut blocks: &[u8], first: u64) -> Result<Vec<RawRecord>> {
    let mut header = Header::take(&mut &*head)?;
    if first == 1 && blocks.starts_with(MAGIC) {
        header = Header::take(&mut blocks)?;
    }
    let schema: Arc<dyn RecordSchema> = Arc::new(AvroRecords::new(header.record.clone()));
    let mut records = Vec::new();
    while !blocks.is_empty() {
        let (count, block) = header.take_block(&mut blocks)?;
        let block = Bytes::from(block);
        let mut rest = &block[..];
        for _ in 0..count {
            let start = block.len() - rest.len();
            header.record.take(&mut rest).ok_or_else(broken)?;
            records.push(RawRecord {
                bytes: Some(block.slice(start..block.len() - rest.len())),
                line: first + records.len() as u64,
                schema: Some(Arc::clone(&schema)),
            });
        }
        if !rest.is_empty() {
            return Err(broken());
        }
    }
    Ok(records)
}

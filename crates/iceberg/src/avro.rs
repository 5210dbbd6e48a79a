//! Avro's container files as manifests use them: whole in memory, with a checksum, and with an id for each field.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_formats::avro::{Datum, Header, MAGIC, Output, SYNC_BYTES};
use lakehead_store::unique_id;
use serde_json::{Value as Json, json};

use crate::error::{unreadable, unsupported};

/// The note in which Lakehead's own files have the CRC-32 of their schema and their blocks. The format has no checksum.
const CHECKSUM: &str = "lakehead.crc32";

/// A whole file.
pub(crate) struct Container<'a> {
    header: Header,
    blocks: &'a [u8],
}

impl<'a> Container<'a> {
    pub(crate) fn open(mut bytes: &'a [u8]) -> Result<Self> {
        let header = Header::take(&mut bytes).map_err(in_metadata)?;
        match header.note(CHECKSUM) {
            Some(noted)
                if noted != checksum(header.note("avro.schema").unwrap_or_default(), bytes) =>
            {
                Err(unreadable("it is cut short, or fails its checksum"))
            }
            _ => Ok(Self {
                header,
                blocks: bytes,
            }),
        }
    }

    /// What its header says under this name.
    pub(crate) fn note(&self, name: &str) -> Option<&str> {
        self.header.note(name)
    }

    /// Gives `each` every record in turn.
    pub(crate) fn read(&self, mut each: impl FnMut(Datum<'_>) -> Result<()>) -> Result<()> {
        let (mut rest, broken) = (self.blocks, || {
            unreadable("a block is cut short, or damaged")
        });
        while !rest.is_empty() {
            let (count, block) = self.header.take_block(&mut rest).map_err(in_metadata)?;
            let mut records = &block[..];
            for _ in 0..count {
                each(self.header.record.take(&mut records).ok_or_else(broken)?)?;
            }
            if !records.is_empty() {
                return Err(broken());
            }
        }
        Ok(())
    }
}

fn in_metadata(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Unsupported => unsupported(error.problem()),
        _ => unreadable(error.problem()),
    }
}

fn checksum(schema: &str, blocks: &[u8]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(schema.as_bytes());
    hasher.update(blocks);
    format!("{:08x}", hasher.finalize())
}

/// A field of a record, in a schema.
pub(crate) fn field(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

/// One that may be null.
pub(crate) fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

/// A whole file of `count` records, in one block. Every reader has its codec.
pub(crate) fn container(
    schema: &Json,
    notes: &[(&str, String)],
    count: usize,
    records: &Output,
) -> Result<Vec<u8>> {
    let (schema, sync, mut blocks) = (schema.to_string(), unique_id(), Output::default());
    let sync = &sync.as_bytes()[sync.len() - SYNC_BYTES..];
    if count > 0 {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        let packed = encoder
            .write_all(&records.0)
            .and_then(|()| encoder.finish());
        let packed = packed
            .map_err(|error| Error::invalid(format!("a manifest cannot be compressed: {error}")))?;
        blocks.integer(count as i64).bytes(packed).raw(sync);
    }
    let own = [
        (CHECKSUM, checksum(&schema, &blocks.0)),
        ("avro.codec", "deflate".to_owned()),
        ("avro.schema", schema),
    ];
    let mut file = Output(MAGIC.to_vec());
    file.array(own.iter().chain(notes), |file, (name, value)| {
        file.bytes(name).bytes(value)
    })
    .raw(sync)
    .raw(&blocks.0);
    Ok(file.0)
}

//! Values become Avro's bytes, and records a container file.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use lakehead_connector::{Error, Result};
use lakehead_store::unique_id;
use serde_json::{Value as Json, json};

use super::{CHECKSUM, Datum, MAGIC, SYNC_BYTES, Type, checksum};

/// Encoded values, one after another.
#[derive(Clone, Default)]
pub(crate) struct Output(pub(crate) Vec<u8>);

impl Output {
    /// An `int` or a `long`.
    pub(crate) fn integer(&mut self, number: i64) -> &mut Self {
        let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.raw(&[rest as u8])
    }

    /// `bytes` or a `string`.
    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.integer(bytes.as_ref().len() as i64)
            .raw(bytes.as_ref())
    }

    /// What has a fixed size, or is encoded already.
    pub(crate) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    /// The value of an [`optional`] field.
    pub(crate) fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self.integer(1), value),
            None => self.integer(0),
        }
    }

    pub(crate) fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            self.integer(items.len() as i64);
        }
        items.into_iter().fold(self, write).integer(0)
    }

    /// The value of an optional field as it was read. Nothing within it may be optional.
    pub(crate) fn copy(&mut self, datum: Datum<'_>) -> &mut Self {
        self.optional(Some(datum).filter(|datum| !datum.is_null()), Self::datum)
    }

    fn datum(&mut self, datum: Datum<'_>) -> &mut Self {
        match datum.kind {
            Type::Integer => self.integer(datum.integer().unwrap_or_default()),
            Type::Bytes => self.bytes(datum.bytes),
            Type::Array(_) => self.array(datum.items(), Self::datum),
            Type::Record(_) => datum
                .fields()
                .fold(self, |output, (_, field)| output.datum(field)),
            _ => self.raw(datum.bytes),
        }
    }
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

//! Some whole records of one file, as a split.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use futures::{StreamExt, stream};
use lakehead_connector::{
    DataFormat, Origin, ReadContext, Reader, ReaderFactory, Result, Row, Value,
};
use lakehead_formats::{Context, RawRecord, RecordDecoder, RecordFormat};
use lakehead_store::blocking;
use serde::{Deserialize, Deserializer, Serialize};

/// About how much text one split has.
pub(crate) const CHUNK_BYTES: usize = 2 << 20;
/// How much of a file's start is kept for CSV to learn its dialect from.
pub(crate) const HEAD_BYTES: usize = 64 << 10;

/// It holds its text, since the file may be rotated away before it is read.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) context: Arc<Context>,
    /// A hash of its file's first row and name, which a rotation does not change.
    pub(crate) file: u64,
    pub(crate) line: u64,
    #[serde(
        serialize_with = "serialize_text",
        deserialize_with = "deserialize_text"
    )]
    pub(crate) text: Bytes,
}

fn serialize_text<S: serde::Serializer>(text: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(text)
}

fn deserialize_text<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    serde_bytes::deserialize::<Vec<u8>, _>(from).map(Bytes::from)
}

impl Chunk {
    pub(crate) fn metadata() -> Fields {
        let own = [
            ("_file", DataType::Utf8View),
            ("_line", DataType::Int64),
            ("_file_hash", DataType::UInt64),
        ];
        own.map(|(name, data_type)| Field::new(name, data_type, true))
            .into_iter()
            .chain(RecordDecoder::metadata())
            .collect()
    }

    pub(crate) fn locate(Row(metadata): &Row) -> Option<Origin> {
        let [Value::Text(path), Value::Int(line), Value::UInt(file), ..] = &metadata[..] else {
            return None;
        };
        let unit = if path.ends_with(".avro") {
            "record"
        } else {
            "line"
        };
        Some(Origin::new(
            format!("{path}, {unit} {line}"),
            format!("{file:x}:{line}"),
        ))
    }

    /// Its text in parts of about `most` records.
    pub(crate) fn into_parts(mut self, most: usize) -> Vec<Self> {
        let mut parts = Vec::new();
        while let Some(part) = self.take_front(most) {
            parts.push(part);
        }
        parts.push(self);
        parts
    }

    /// Takes about `most` records from its start, if it has more.
    pub(crate) fn take_front(&mut self, most: usize) -> Option<Self> {
        let Context {
            format, options, ..
        } = self.context.as_ref();
        let text = self.text.split_to(format.front(&self.text, most, options)?);
        let front = Self {
            text,
            ..self.clone()
        };
        self.line += format.lines(&front.text);
        Some(front)
    }

    /// The columns that its records show. It blocks.
    pub(crate) fn infer(&self, cx: &ReadContext) -> Result<Fields> {
        // Avro's first block tells them, and all its blocks may inflate to any size.
        let is_avro = self.context.format == RecordFormat::Avro;
        let first = is_avro.then(|| self.clone().take_front(1)).flatten();
        self.context
            .infer(&first.as_ref().unwrap_or(self).records()?, cx)
    }

    /// Its rows. It blocks.
    pub(crate) fn decode(&self, decoder: &RecordDecoder, cx: &ReadContext) -> Result<RecordBatch> {
        let records = self.records()?;
        let metadata = |rows: &[usize]| {
            let path = StringViewArray::from(vec![self.context.path.as_str()]);
            let lines =
                Int64Array::from_iter_values(rows.iter().map(|&row| records[row].line as i64));
            let file = UInt64Array::from_value(self.file, rows.len());
            Ok(vec![
                take(&path, &UInt32Array::from_value(0, rows.len()), None)?,
                Arc::new(lines) as ArrayRef,
                Arc::new(file),
            ])
        };
        decoder.decode(&records, &self.context, metadata, cx)
    }

    fn records(&self) -> Result<Vec<RawRecord>> {
        self.context.records(&self.text, self.line)
    }
}

/// A share of one epoch of a [`FileStream`](crate::FileStream).
#[derive(Serialize, Deserialize)]
pub struct ChunkSplit {
    pub(crate) chunk: Chunk,
    pub(crate) decoder: Arc<RecordDecoder>,
}

impl ReaderFactory for ChunkSplit {
    fn open(self: Arc<Self>, _: DataFormat, cx: &ReadContext) -> Reader {
        let cx = cx.clone();
        Reader::Columnar(
            stream::once(blocking(move || self.chunk.decode(&self.decoder, &cx))).boxed(),
        )
    }
}

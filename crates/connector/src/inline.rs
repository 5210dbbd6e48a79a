//! A split that holds its rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, stream};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{DataFormat, ReadContext, Reader, ReaderFactory};

/// Rows that are at hand when a scan is planned. They travel to another process with the split.
#[derive(Clone, Debug)]
pub struct InlineRows(pub RecordBatch);

impl ReaderFactory for InlineRows {
    fn open(self: Arc<Self>, _: DataFormat, _: &ReadContext) -> Reader {
        Reader::Columnar(stream::iter([Ok(self.0.clone())]).boxed())
    }
}

impl Serialize for InlineRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut writer =
            StreamWriter::try_new(Vec::new(), self.0.schema_ref()).map_err(ser::Error::custom)?;
        writer.write(&self.0).map_err(ser::Error::custom)?;
        serde_bytes::serialize(writer.get_ref(), serializer)
    }
}

impl<'de> Deserialize<'de> for InlineRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = serde_bytes::deserialize(deserializer)?;
        let mut batches = StreamReader::try_new(&bytes[..], None).map_err(de::Error::custom)?;
        let batch = batches.next().ok_or_else(|| de::Error::custom("no rows"))?;
        batch.map(Self).map_err(de::Error::custom)
    }
}

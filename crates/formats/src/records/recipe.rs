//! What a record that is set aside keeps of its file, so that it can be read again alone.

use std::sync::Arc;

use bytes::Bytes;
use lakehead_connector::Result;
use serde::{Deserialize, Serialize};

use crate::avro::{AvroRecords, Header};
use crate::{Context, RawRecord, RecordFormat};

/// It is stored in files of rejects, so every later release must read it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    from: RecordFormat,
    /// The first lines of a CSV file, or the header of an Avro file in hexadecimal.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    head: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    partition: Vec<(String, Option<String>)>,
}

impl Context {
    pub(super) fn recipe(&self) -> Recipe {
        let head = match self.format {
            RecordFormat::Avro => hex::encode(
                &self.head[..crate::avro::pieces(&self.head).next().unwrap_or_default().0],
            ),
            format => {
                let end = format.through_first_row(&self.head.clone().into(), &self.options);
                String::from_utf8_lossy(&self.head[..end.unwrap_or(self.head.len())]).into_owned()
            }
        };
        Recipe {
            from: self.format,
            head,
            partition: self.constants.clone(),
        }
    }

    /// The same options and declared columns, for the records of `recipe`.
    #[must_use]
    pub fn following(&self, recipe: &Recipe) -> Self {
        let head = match recipe.from {
            RecordFormat::Avro => hex::decode(&recipe.head).unwrap_or_default(),
            _ if recipe.head.is_empty() => Vec::new(),
            _ => format!("{}\n", recipe.head).into_bytes(),
        };
        Self {
            format: recipe.from,
            head,
            constants: recipe.partition.clone(),
            ..self.clone()
        }
    }

    /// Records that came after the first lines of its file.
    pub fn later_records(&self, each: impl Iterator<Item = Bytes>) -> Result<Vec<RawRecord>> {
        let schema = match self.format {
            RecordFormat::Avro => {
                Some(Arc::new(AvroRecords::new(Header::take(&mut &self.head[..])?.record)) as _)
            }
            _ => None,
        };
        Ok(each
            .map(|bytes| RawRecord {
                bytes: Some(bytes),
                line: u32::MAX.into(),
                schema: schema.clone(),
            })
            .collect())
    }
}

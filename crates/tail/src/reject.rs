//! A line of a file of rejects, and the record that it holds.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use lakehead_connector::{CHANGE_TYPE, Error, Result};
use lakehead_formats::{Recipe, RecordSchema};
use lakehead_messages::MessageRecipe;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// A line of the file.
#[derive(Deserialize)]
pub(crate) struct Line {
    pub(crate) id: String,
    record: Json,
    record_hex: Option<String>,
    pub(crate) format: Option<Format>,
    pub(crate) metadata: Option<Map<String, Json>>,
    /// Whether its job had a query.
    #[serde(default)]
    select: bool,
    version: Option<u32>,
    #[serde(skip)]
    pub(crate) number: usize,
}

/// How a line's record is read. One that does not say is JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    File(Recipe),
    Message(MessageRecipe),
    /// JSON, with each column's type as Arrow spells it.
    Row(Map<String, Json>),
}

impl Line {
    /// Refuses one that would not land as its own job would have landed it.
    pub(crate) fn check(&self, has_query: bool, takes_changes: bool) -> Result<()> {
        let is_change = self
            .metadata
            .as_ref()
            .is_some_and(|metadata| metadata.contains_key(CHANGE_TYPE));
        let (problem, hint) = match self.version {
            Some(2..) => ("it was written by a later release.", "Upgrade Lakehead."),
            _ if self.select && !has_query => (
                "its job had a query, and this has none.",
                "Give the same --select.",
            ),
            _ if is_change && !takes_changes => (
                "it changes a row that the source may have changed again since, which it would undo.",
                "Write the row anew at the source. If it has not changed, add --option replay_changes=true.",
            ),
            _ => return Ok(()),
        };
        Err(Error::unsupported(problem).with_hint(hint))
    }

    pub(crate) fn bytes(&self) -> Bytes {
        match (
            self.record_hex
                .as_ref()
                .and_then(|digits| hex::decode(digits).ok()),
            &self.record,
        ) {
            // Once someone has corrected the text, that is the record.
            (Some(bytes), Json::String(text)) if String::from_utf8_lossy(&bytes) == *text => {
                bytes.into()
            }
            (_, Json::String(text)) => text.clone().into(),
            (_, other) => other.to_string().into(),
        }
    }
}

/// The `count` objects of `text`.
pub(crate) fn read_json(text: &[u8], count: usize, reader: ReaderBuilder) -> Result<RecordBatch> {
    let mut decoder = reader
        .with_batch_size(count + 1)
        .with_coerce_primitive(true)
        .build_decoder()?;
    decoder.decode(text)?;
    let rows = decoder.flush()?.filter(|rows| rows.num_rows() == count);
    rows.ok_or_else(|| Error::invalid("it is not one JSON object"))
}

/// Rows as a job has spelled them, which knew their types.
pub(crate) struct TypedJson(SchemaRef);

impl TypedJson {
    pub(crate) fn new(types: &Map<String, Json>) -> Result<Self> {
        let field = |(name, spelled): (&String, &Json)| {
            Ok(Field::new(
                name,
                spelled.as_str().unwrap_or_default().parse()?,
                true,
            ))
        };
        Ok(Self(Arc::new(Schema::new(
            types.iter().map(field).collect::<Result<Fields>>()?,
        ))))
    }
}

impl RecordSchema for TypedJson {
    fn columns(&self) -> &Fields {
        self.0.fields()
    }

    fn decode(&self, records: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let reader = ReaderBuilder::new(Arc::clone(&self.0)).with_strict_mode(true);
        Ok(read_json(&records.join(&b'\n'), records.len(), reader)?
            .columns()
            .to_vec())
    }
}

//! A stream's position, as a sink stores it.

use arrow::datatypes::{Field, Fields};
use lakehead_connector::{Error, Result, TableSchema};
use lakehead_planner::Offset;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Position {
    version: u32,
    /// The name of the source's connector, which alone can read the offset.
    source: String,
    pub(crate) offset: Offset,
    /// The inferred columns so far, so that a query finds a field that the next rows lack. A type
    /// is spelled as Arrow does. It is a hint: one that cannot be read is inferred again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<(String, String)>,
}

impl Position {
    pub(crate) fn new(source: &str, offset: Offset, schema: &TableSchema) -> Self {
        let inferred = schema
            .columns()
            .fields()
            .iter()
            .filter(|_| schema.is_provisional());
        let columns = inferred
            .map(|field| (field.name().clone(), field.data_type().to_string()))
            .collect();
        Self {
            version: VERSION,
            source: source.to_owned(),
            offset,
            columns,
        }
    }

    /// Reads what the sink has for the stream `name`, whose connector is `source`.
    pub(crate) fn parse(text: &str, name: &str, source: &str) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        if let Some(newer) = json["version"]
            .as_u64()
            .filter(|&version| version > VERSION.into())
        {
            return Err(Error::unsupported(format!(
                "the position of the stream {name} has version {newer}, and this Lakehead reads {VERSION}. Upgrade Lakehead."
            )));
        }
        serde_json::from_value::<Self>(json).ok().filter(|position| position.source == source).ok_or_else(|| {
            Error::invalid(format!("the table has a stream called {name} from another kind of source. Choose another --name."))
        })
    }

    pub(crate) fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(crate) fn columns(&self) -> Fields {
        self.columns
            .iter()
            .filter_map(|(name, spelled)| Some(Field::new(name, spelled.parse().ok()?, true)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arrow does not promise its spellings. If this fails, translate the old ones.
    #[test]
    fn types_as_they_were_first_spelled_are_read() {
        let spelled = r#"Struct("a": List(Int64), "b": Utf8View, "c": Timestamp(µs, "UTC"), "d": Date32, "e": Float64, "f": Boolean, "g": Null, "h": Decimal128(38, 0))"#;
        let stored = serde_json::json!(
            {"version": 1, "source": "files", "offset": 0, "columns": [["x", spelled]]}
        );
        let position = Position::parse(&stored.to_string(), "name", "files").unwrap();
        assert_eq!(position.columns()[0].data_type().to_string(), spelled);
    }
}

//! A file's statistics in the log, as bounds that can be trusted.

use arrow::array::StringArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use lakehead_connector::{Statistics, TableSchema, Value, Zone};
use serde_json::Value as Json;

/// The digits that survive the double which some writers pass a decimal through.
const TRUSTED_DECIMAL_DIGITS: u8 = 15;

pub(crate) struct FileStatistics<'a> {
    json: Json,
    table: &'a TableSchema,
    keys: &'a [Value],
}

impl<'a> FileStatistics<'a> {
    /// Statistics that are missing or malformed say nothing.
    pub(crate) fn new(json: Option<&str>, table: &'a TableSchema, keys: &'a [Value]) -> Self {
        let json = json.and_then(|it| serde_json::from_str(it).ok());
        Self {
            json: json.unwrap_or_default(),
            table,
            keys,
        }
    }
}

impl Zone for FileStatistics<'_> {
    fn statistics(&self, column: &str) -> Statistics {
        if let Some((level, _)) = self.table.keys().find(column) {
            return Statistics::constant(self.keys[level].clone());
        }
        let Ok(field) = self.table.columns().field_with_name(column) else {
            return Statistics::default();
        };
        let bound = |of: &str| value(&self.json[of][column], field.data_type()).unwrap_or_default();
        let min = match bound("minValues") {
            Value::Float(min) => Value::Float(min - slack(min)),
            min => min,
        };
        let max = match bound("maxValues") {
            // Writers cut timestamps to milliseconds, and text to a prefix.
            Value::Timestamp(max) => Value::Timestamp(max.saturating_add(1000)),
            Value::Text(max) => Value::Text(format!("{max}{}", char::MAX)),
            Value::Float(max) => Value::Float(max + slack(max)),
            max => max,
        };
        let mut known = Statistics::between(min, max);
        let nulls = self.json["nullCount"][column]
            .as_u64()
            .filter(|_| !field.data_type().is_nested());
        known.may_hold_null = nulls != Some(0);
        known.may_hold_value = nulls.is_none() || nulls != self.json["numRecords"].as_u64();
        known
    }
}

/// A bound may have been printed for a float, in a column that has since become a double.
fn slack(bound: f64) -> f64 {
    bound.abs() * f64::from(f32::EPSILON) + f64::from(f32::MIN_POSITIVE)
}

fn value(json: &Json, data_type: &DataType) -> Option<Value> {
    let text = match (json, data_type) {
        (_, DataType::Binary) => return None,
        (_, &DataType::Decimal128(digits, _)) if digits > TRUSTED_DECIMAL_DIGITS => return None,
        (Json::String(text), _) => text.clone(),
        (Json::Number(number), _) => number.to_string(),
        _ => return None,
    };
    Value::from_column(&cast(&StringArray::from(vec![text]), data_type).ok()?)
        .ok()?
        .pop()
}

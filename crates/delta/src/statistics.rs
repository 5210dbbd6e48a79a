//! A file's statistics in the log: read as bounds that can be trusted, and written for other readers.

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimestampMicrosecondType};
use arrow::temporal_conversions::timestamp_ms_to_datetime;
use arrow::util::display::array_value_to_string;
use lakehead_connector::{Statistics, Value};
use lakehead_table::{Bounds, DataFile, FileStatistics};
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// The digits that survive the double which some writers pass a decimal through.
const TRUSTED_DECIMAL_DIGITS: u8 = 15;

/// The rows of a file, deleted ones included, if its statistics tell.
pub(crate) fn row_count(statistics: &str) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    serde_json::from_str::<Count>(statistics)
        .ok()
        .map(|count| count.num_records)
}

/// What parsed statistics say of a stored column. Those that are missing or malformed say nothing.
pub(crate) fn of_column(json: &Json, field: &Field) -> Statistics {
    let column = field.name();
    let bound = |of: &str| value(&json[of][column], field.data_type()).unwrap_or_default();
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
    let nulls = json["nullCount"][column]
        .as_u64()
        .filter(|_| !field.data_type().is_nested());
    known.may_hold_null = nulls != Some(0);
    known.may_hold_value = nulls.is_none() || nulls != json["numRecords"].as_u64();
    known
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

/// A file's statistics. They are put together as text, since a decimal must not pass through a double.
pub(crate) fn spell(file: &DataFile) -> Option<String> {
    let text = match &file.statistics {
        FileStatistics::Unknown => return None,
        FileStatistics::Stored(text) => text.clone(),
        FileStatistics::Measured(columns) => measured(columns, file.whole().rows?),
    };
    if file.deletes.is_none() {
        return Some(text);
    }
    // Its bounds may be those of rows that are deleted.
    match serde_json::from_str::<Json>(&text).ok()?.get("tightBounds") {
        None => Some(text.replacen('{', r#"{"tightBounds":false,"#, 1)),
        Some(Json::Bool(false)) => Some(text),
        Some(_) => {
            let (before, after) = text.rsplit_once(r#""tightBounds""#)?;
            Some(format!(
                r#"{before}"tightBounds":false{}"#,
                &after[after.find([',', '}'])?..]
            ))
        }
    }
}

fn measured(columns: &[Bounds], rows: u64) -> String {
    let [mut least, mut greatest, mut nulls] = [const { Vec::new() }; 3];
    for bounds in columns {
        let name = json!(bounds.column);
        nulls.push(format!("{name}:{}", bounds.nulls));
        let spelled = || {
            let both = Value::to_column(bounds.extremes.as_ref()?, &bounds.data_type).ok()?;
            spell_bound(&both, false).zip(spell_bound(&both, true))
        };
        if let Some((min, max)) = spelled() {
            least.push(format!("{name}:{min}"));
            greatest.push(format!("{name}:{max}"));
        }
    }
    let [least, greatest, nulls] = [least, greatest, nulls].map(|parts| parts.join(","));
    format!(
        r#"{{"numRecords":{rows},"minValues":{{{least}}},"maxValues":{{{greatest}}},"nullCount":{{{nulls}}}}}"#
    )
}

/// One of two extremes as JSON, rounded outwards. `None` if JSON or other readers cannot hold it.
fn spell_bound(both: &ArrayRef, is_upper: bool) -> Option<String> {
    let row = usize::from(is_upper);
    let in_calendar = |text: String| {
        (text.find('-') == Some(4) && !text.starts_with("0000")).then(|| json!(text).to_string())
    };
    let text = || array_value_to_string(both, row).ok();
    match both.data_type() {
        DataType::Utf8 | DataType::Utf8View => Some(json!(text()?).to_string()),
        DataType::Timestamp(_, zone) => {
            let micros = both.as_primitive::<TimestampMicrosecondType>().value(row);
            let time = timestamp_ms_to_datetime(
                micros
                    .checked_add(if is_upper { 999 } else { 0 })?
                    .div_euclid(1000),
            )?;
            in_calendar(format!(
                "{}{}",
                time.format("%Y-%m-%dT%H:%M:%S%.3f"),
                if zone.is_some() { "Z" } else { "" }
            ))
        }
        DataType::Date32 => in_calendar(text()?),
        _ => text().filter(|number| number.parse().is_ok_and(f64::is_finite)),
    }
}

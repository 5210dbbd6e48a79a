//! Debezium's envelopes become upserts and deletes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, RecordBatch, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, UInt8Type};
use lakehead_connector::ChangeType;
use lakehead_formats::avro::Type;
use lakehead_formats::{RawRecord, RecordDecoder};

use crate::json::{member, members};
use crate::payload::{Failure, Payload, bad};

/// What stands for a large value that an update did not change, and that PostgreSQL has not sent.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// What stands for it as bytes in JSON, as an hstore, and in an array of UUIDs.
const SPELLINGS: [&str; 4] = [
    UNAVAILABLE,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];

const NO_ENVELOPE: &str = "it is not one of Debezium's envelopes, which has op, before and after";

/// What a message does, if anything. One with no `value` is a tombstone. `key` is asked for only to delete.
pub(crate) fn change(
    value: Option<Payload>,
    key: impl FnOnce() -> Result<Option<Payload>, Failure>,
) -> Result<Option<(ChangeType, RawRecord)>, Failure> {
    let Some(value) = value else {
        // The delete before it has named the row, if its key does not.
        let key = key()?.filter(|key| !field_names(key).is_empty());
        return Ok(key.map(|key| (ChangeType::Delete, key.into_record())));
    };
    let (operation, before, after) = open(&value)?;
    let (change, row) = match operation {
        b'c' | b'r' => (ChangeType::Insert, after),
        b'u' => (ChangeType::UpdatePostimage, after),
        b'd' => (
            ChangeType::Delete,
            key()?
                .filter(|key| !field_names(key).is_empty())
                .map(Payload::into_record)
                .or(before),
        ),
        b't' => (ChangeType::Truncate, Some(RawRecord::text(None))),
        // A message that a program has put in the source's log.
        b'm' => return Ok(None),
        _ => return bad("its op is none of c, r, u, d, t and m"),
    };
    row.map_or_else(|| bad("it has no row"), |row| Ok(Some((change, row))))
}

/// The row that an update replaces. Where messages have no key, a change of key is such an update, and no delete.
pub(crate) fn replaced(envelope: &Payload) -> Option<RawRecord> {
    open(envelope).ok()?.1
}

/// An envelope's `op`, `before` and `after`.
fn open(envelope: &Payload) -> Result<(u8, Option<RawRecord>, Option<RawRecord>), Failure> {
    match envelope {
        Payload::Json(text) => {
            let Some(parts) = members(text) else {
                return bad("it is not a JSON object");
            };
            let row = |name| member(&parts, name).map(|row| RawRecord::text(Some(row.clone())));
            match member(&parts, "op").map(|text| &text[..]) {
                Some(&[b'"', operation, b'"']) => Ok((operation, row("before"), row("after"))),
                _ => bad(NO_ENVELOPE),
            }
        }
        Payload::Avro(schema, bytes) => {
            let mut rest = &bytes[..];
            let Some(whole) = schema.kind.take(&mut rest).filter(|_| rest.is_empty()) else {
                return bad("it is cut short, or does not match its Avro schema");
            };
            let (mut operation, mut before, mut after) = (None, None, None);
            for (field, value) in whole.fields() {
                let row = || {
                    Some(RawRecord::of(
                        schema.row(value.kind),
                        bytes.slice_ref(value.encoded()?),
                    ))
                };
                match field.name.as_str() {
                    "op" => operation = value.bytes(),
                    "before" if !value.is_null() => before = row(),
                    "after" if !value.is_null() => after = row(),
                    _ => {}
                }
            }
            match operation {
                Some(&[operation]) => Ok((operation, before, after)),
                _ => bad(NO_ENVELOPE),
            }
        }
        Payload::Protobuf(..) => {
            bad("Debezium's envelopes are read in JSON and Avro, and it is in Protobuf")
        }
    }
}

/// The columns that a message's key has.
pub(crate) fn field_names(key: &Payload) -> Vec<String> {
    match key {
        Payload::Json(text) => members(text)
            .into_iter()
            .flatten()
            .map(|(name, _)| name)
            .collect(),
        Payload::Avro(schema, _) if let Type::Record(fields) = &schema.kind => {
            fields.iter().map(|field| field.name.clone()).collect()
        }
        _ => Vec::new(),
    }
}

/// Fills in the column [`UNCHANGED`](lakehead_connector::UNCHANGED), which comes just before the metadata of the `decoder` of `rows`.
pub fn with_unchanged(
    rows: &RecordBatch,
    decoder: &RecordDecoder,
) -> lakehead_connector::Result<RecordBatch> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in 0..rows.num_rows() {
        let columns = rows
            .schema_ref()
            .fields()
            .iter()
            .zip(rows.columns())
            .take(decoder.fields().len());
        lists.append_value(
            columns
                .filter(|(_, values)| is_unavailable(values, row))
                .map(|(column, _)| Some(column.name())),
        );
    }
    let mut columns = rows.columns().to_vec();
    columns[rows.num_columns() - RecordDecoder::metadata().len() - 1] = Arc::new(lists.finish());
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

fn is_unavailable(values: &ArrayRef, row: usize) -> bool {
    values.is_valid(row)
        && match values.data_type() {
            DataType::Utf8View => SPELLINGS.contains(&values.as_string_view().value(row)),
            DataType::Utf8 => SPELLINGS.contains(&values.as_string::<i32>().value(row)),
            DataType::Binary => values.as_binary::<i32>().value(row) == UNAVAILABLE.as_bytes(),
            DataType::List(_) => {
                let elements = values.as_list::<i32>().value(row);
                let spells_it = || {
                    let bytes = cast(&elements, &DataType::UInt8);
                    bytes.is_ok_and(|bytes| {
                        bytes
                            .as_primitive::<UInt8Type>()
                            .iter()
                            .eq(UNAVAILABLE.bytes().map(Some))
                    })
                };
                elements.len() == 1 && is_unavailable(&elements, 0)
                    || elements.len() == UNAVAILABLE.len()
                        && elements.data_type().is_integer()
                        && spells_it()
            }
            DataType::Map(..) => {
                let entries = values.as_map().value(row);
                entries.len() == 1 && is_unavailable(entries.column(0), 0)
            }
            _ => false,
        }
}

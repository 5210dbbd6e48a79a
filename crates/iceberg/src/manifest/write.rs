//! Entries become a manifest, and manifests a list, in version 2 of the format.

use std::cmp::Ordering;
use std::sync::Arc;

use lakehead_connector::{Result, Value};
use lakehead_formats::avro::Output;
use lakehead_table::partitioning::Transform;
use serde_json::{Value as Json, json};

use super::{Content, Entry, Manifest, Status};
use crate::avro::{container, field, optional};
use crate::schema::Schema;
use crate::spec::Level;
use crate::transform::{VOID, name_of};
use crate::values::Primitive;

/// A file on its way into a manifest.
pub(crate) struct Listed {
    pub(crate) status: Status,
    snapshot: Option<i64>,
    sequence: i64,
    file_sequence: Option<i64>,
    pub(crate) content: Content,
    pub(crate) spec: i32,
    partition: Vec<Value>,
    spelling: String,
    format: String,
    pub(crate) rows: u64,
    pub(crate) size: u64,
    /// The fields that follow its size.
    rest: Output,
}

/// What is known of a new file's columns, by their ids.
#[derive(Default)]
pub(crate) struct Measures {
    pub(crate) values: Vec<(i32, u64)>,
    pub(crate) nulls: Vec<(i32, u64)>,
    pub(crate) nans: Vec<(i32, u64)>,
    /// A bound below its values, and one above.
    pub(crate) bounds: Vec<(i32, [Vec<u8>; 2])>,
    /// The one data file that it deletes positions from, if it is a delete file.
    pub(crate) referenced: Option<String>,
}

impl Listed {
    /// A Parquet file that the snapshot with this `version` adds, to a partition of a spec.
    pub(crate) fn new(
        version: i64,
        spelling: String,
        (spec, partition): (i32, Vec<Value>),
        rows: u64,
        size: u64,
        measures: &Measures,
    ) -> Self {
        let (
            Measures {
                values,
                nulls,
                nans,
                bounds,
                referenced,
            },
            mut rest,
        ) = (measures, Output::default());
        rest.integer(0);
        for counts in [values, nulls, nans] {
            rest.integer(1).array(counts, |output, &(id, count)| {
                output.integer(id.into()).integer(count as i64)
            });
        }
        for side in 0..2 {
            rest.integer(1).array(bounds, |output, (id, both)| {
                output.integer((*id).into()).bytes(&both[side])
            });
        }
        rest.raw(&[0; 4])
            .optional(referenced.as_ref(), Output::bytes);
        Self {
            status: Status::Added,
            snapshot: Some(version),
            sequence: version,
            file_sequence: Some(version),
            content: if referenced.is_some() {
                Content::Positions
            } else {
                Content::Data
            },
            spec,
            partition,
            spelling,
            format: "PARQUET".to_owned(),
            rows,
            size,
            rest,
        }
    }

    /// A file that stays, or that the snapshot with some id `removes`.
    pub(crate) fn carried(entry: Entry<'_>, removes: Option<i64>) -> Self {
        let mut rest = Output::default();
        entry
            .file
            .get([108, 109, 110, 137, 125, 128, 131, 132, 135, 140, 143])
            .into_iter()
            .fold(&mut rest, Output::copy);
        Self {
            status: if removes.is_some() {
                Status::Deleted
            } else {
                Status::Existing
            },
            snapshot: removes.or(entry.snapshot),
            sequence: entry.sequence,
            file_sequence: entry.file_sequence,
            content: entry.content,
            spec: entry.spec,
            partition: entry
                .partition
                .into_iter()
                .map(Option::unwrap_or_default)
                .collect(),
            spelling: entry.spelling.to_owned(),
            format: entry.format.to_owned(),
            rows: entry.metrics.rows,
            size: entry.size,
            rest,
        }
    }

    /// Compares their partitions, which have one spec.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        let mut levels = self
            .partition
            .iter()
            .zip(&other.partition)
            .map(|(own, theirs)| order(own, theirs));
        levels
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    fn write(&self, levels: &[Level], output: &mut Output) {
        output
            .integer(self.status as i64)
            .optional(self.snapshot, Output::integer)
            .optional(Some(self.sequence), Output::integer)
            .optional(self.file_sequence, Output::integer);
        output
            .integer(self.content as i64)
            .bytes(&self.spelling)
            .bytes(&self.format);
        for (level, value) in levels.iter().zip(&self.partition) {
            output.optional(level.result.filter(|_| !value.is_null()), |output, kind| {
                write_value(output, kind, value)
            });
        }
        output
            .integer(self.rows as i64)
            .integer(self.size as i64)
            .raw(&self.rest.0);
    }
}

impl Manifest {
    /// The manifest of the snapshot with this `version` for `entries`, and its bytes. They are all of data or all of deletes,
    /// and are of the one spec that has these `levels`.
    pub(crate) fn encode(
        spelling: String,
        version: i64,
        schema: &Schema,
        levels: &[Level],
        entries: &[Listed],
    ) -> Result<(Self, Vec<u8>)> {
        let (spec, has_deletes, mut records) = (
            entries[0].spec,
            entries[0].content != Content::Data,
            Output::default(),
        );
        entries
            .iter()
            .for_each(|entry| entry.write(levels, &mut records));
        let spelled = |level: &Level| json!({"source-id": level.source, "field-id": level.id, "name": level.name, "transform": level.transform.map_or(VOID.to_owned(), name_of)});
        let notes = [
            ("schema", schema.json().to_string()),
            ("schema-id", schema.schema_id.to_string()),
            (
                "partition-spec",
                Json::from_iter(levels.iter().map(spelled)).to_string(),
            ),
            ("partition-spec-id", spec.to_string()),
            ("format-version", "2".to_owned()),
            (
                "content",
                if has_deletes { "deletes" } else { "data" }.to_owned(),
            ),
        ];
        let bytes = container(&entry_schema(levels), &notes, entries.len(), &records)?;
        let with = |status| entries.iter().filter(move |entry| entry.status == status);
        let (statuses, mut summaries) = (
            [Status::Existing, Status::Added, Status::Deleted],
            Output::default(),
        );
        summaries
            .integer(1)
            .array(levels.iter().enumerate(), |output, (place, level)| {
                summarize(
                    output,
                    level,
                    entries.iter().map(|entry| &entry.partition[place]),
                )
            });
        let manifest = Self {
            spelling,
            length: bytes.len() as i64,
            spec: Some(spec),
            has_deletes,
            snapshot: Some(version),
            sequence: version,
            least_sequence: with(Status::Existing)
                .map(|entry| entry.sequence)
                .min()
                .unwrap_or(version),
            counts: statuses.map(|status| Some(with(status).count() as u64)),
            rows: statuses.map(|status| Some(with(status).map(|entry| entry.rows).sum())),
            partitions: Vec::new(),
            summaries,
        };
        Ok((manifest, bytes))
    }

    /// The list of the snapshot with this `version`. Each manifest [is counted](Self::is_counted).
    pub(crate) fn encode_list(
        manifests: &[Arc<Self>],
        version: i64,
        parent: Option<i64>,
    ) -> Result<Vec<u8>> {
        let mut records = Output::default();
        for manifest in manifests {
            let Self {
                length,
                spec,
                has_deletes,
                sequence,
                least_sequence,
                snapshot,
                counts,
                rows,
                ..
            } = **manifest;
            let numbers = [
                length,
                spec.unwrap_or(0).into(),
                has_deletes.into(),
                sequence,
                least_sequence,
                snapshot.unwrap_or(0),
            ];
            let counts = [counts, rows]
                .into_iter()
                .flat_map(|[existing, added, deleted]| [added, existing, deleted]);
            let counts = counts.map(|count| count.unwrap_or(0) as i64);
            numbers
                .into_iter()
                .chain(counts)
                .fold(records.bytes(&manifest.spelling), Output::integer)
                .raw(&manifest.summaries.0)
                .integer(0);
        }
        let notes = [
            ("snapshot-id", version.to_string()),
            ("parent-snapshot-id", json!(parent).to_string()),
            ("sequence-number", version.to_string()),
            ("format-version", "2".to_owned()),
        ];
        container(&list_schema(), &notes, manifests.len(), &records)
    }
}

/// Nulls come first.
fn order(own: &Value, other: &Value) -> Ordering {
    match (own, other) {
        (Value::Float(own), Value::Float(other)) => own.total_cmp(other),
        _ => own
            .compare(other)
            .unwrap_or(other.is_null().cmp(&own.is_null())),
    }
}

fn summarize<'a, 'b>(
    output: &'a mut Output,
    level: &Level,
    values: impl Iterator<Item = &'b Value> + Clone,
) -> &'a mut Output {
    let is_nan = |value: &Value| matches!(value, Value::Float(float) if float.is_nan());
    let ordinary = values
        .clone()
        .filter(|value| !value.is_null() && !is_nan(value));
    let bounds = [
        ordinary.clone().min_by(|a, b| order(a, b)),
        ordinary.max_by(|a, b| order(a, b)),
    ];
    output
        .raw(&[values.clone().any(Value::is_null).into()])
        .integer(1)
        .raw(&[values.clone().any(is_nan).into()]);
    bounds.into_iter().fold(output, |output, bound| {
        output.optional(
            level
                .result
                .zip(bound)
                .and_then(|(kind, bound)| kind.to_bytes(bound)),
            Output::bytes,
        )
    })
}

fn write_value<'a>(output: &'a mut Output, kind: Primitive, value: &Value) -> &'a mut Output {
    match (kind, value) {
        (_, Value::Int(number) | Value::Timestamp(number)) => output.integer(*number),
        (_, Value::Date(day)) => output.integer((*day).into()),
        (Primitive::Decimal(precision, _), Value::Decimal(digits)) => {
            output.raw(&digits.to_be_bytes()[16 - decimal_size(precision)..])
        }
        (Primitive::String | Primitive::Binary, _) => {
            output.bytes(kind.to_bytes(value).unwrap_or_default())
        }
        _ => output.raw(&kind.to_bytes(value).unwrap_or_default()),
    }
}

/// The fewest bytes that hold so many digits and a sign.
pub(crate) fn decimal_size(precision: u8) -> usize {
    ((10_i128.pow(precision.into()) - 1).ilog2() as usize + 2).div_ceil(8)
}

fn value_schema(level: &Level) -> Json {
    let logical = |kind: &str, name: &str| json!({"type": kind, "logicalType": name});
    let fixed =
        |size: usize| json!({"type": "fixed", "name": format!("fixed_{}", level.id), "size": size});
    let with = |mut kind: Json, more: Json| {
        kind.as_object_mut()
            .into_iter()
            .zip(more.as_object())
            .for_each(|(kind, more)| kind.extend(more.clone()));
        kind
    };
    match level.result.or(level.source_type).unwrap_or(Primitive::Int) {
        _ if level.transform == Some(Transform::Day) => logical("int", "date"),
        Primitive::Unknown | Primitive::Int => "int".into(),
        Primitive::Boolean => "boolean".into(),
        Primitive::Long => "long".into(),
        Primitive::Float => "float".into(),
        Primitive::Double => "double".into(),
        Primitive::String => "string".into(),
        Primitive::Binary => "bytes".into(),
        Primitive::Date => logical("int", "date"),
        Primitive::Time => logical("long", "time-micros"),
        Primitive::Timestamp { is_instant, .. } => with(
            logical("long", "timestamp-micros"),
            json!({"adjust-to-utc": is_instant}),
        ),
        Primitive::Decimal(precision, scale) => with(
            fixed(decimal_size(precision)),
            json!({"logicalType": "decimal", "precision": precision, "scale": scale}),
        ),
        Primitive::Uuid => with(fixed(16), json!({"logicalType": "uuid"})),
        Primitive::Fixed(size) => fixed(size),
    }
}

/// A name that Avro allows, with other characters escaped as Iceberg's own library does.
fn avro_name(name: &str) -> String {
    let escaped = |(index, letter): (usize, char)| match letter {
        '0'..='9' if index == 0 => format!("_{letter}"),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => letter.to_string(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.char_indices().map(escaped).collect()
}

fn record(name: &str, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "record", "name": name, "fields": Json::from_iter(fields)})
}

fn list_of(id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": id})
}

fn entry_schema(levels: &[Level]) -> Json {
    let map = |id, name, key: i32, values: &str| {
        let pair = record(
            &format!("k{key}_v{}", key + 1),
            [field(key, "key", "int"), field(key + 1, "value", values)],
        );
        optional(
            id,
            name,
            json!({"type": "array", "logicalType": "map", "items": pair}),
        )
    };
    let partition = levels
        .iter()
        .map(|level| optional(level.id, &avro_name(&level.name), value_schema(level)));
    let file = [
        field(134, "content", "int"),
        field(100, "file_path", "string"),
        field(101, "file_format", "string"),
        field(102, "partition", record("r102", partition)),
        field(103, "record_count", "long"),
        field(104, "file_size_in_bytes", "long"),
        map(108, "column_sizes", 117, "long"),
        map(109, "value_counts", 119, "long"),
        map(110, "null_value_counts", 121, "long"),
        map(137, "nan_value_counts", 138, "long"),
        map(125, "lower_bounds", 126, "bytes"),
        map(128, "upper_bounds", 129, "bytes"),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list_of(133, "long")),
        optional(135, "equality_ids", list_of(136, "int")),
        optional(140, "sort_order_id", "int"),
        optional(143, "referenced_data_file", "string"),
    ];
    let entry = [
        field(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        field(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", entry)
}

fn list_schema() -> Json {
    let summary = [
        field(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let manifest = [
        field(500, "manifest_path", "string"),
        field(501, "manifest_length", "long"),
        field(502, "partition_spec_id", "int"),
        field(517, "content", "int"),
        field(515, "sequence_number", "long"),
        field(516, "min_sequence_number", "long"),
        field(503, "added_snapshot_id", "long"),
        field(504, "added_files_count", "int"),
        field(505, "existing_files_count", "int"),
        field(506, "deleted_files_count", "int"),
        field(512, "added_rows_count", "long"),
        field(513, "existing_rows_count", "long"),
        field(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list_of(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    record("manifest_file", manifest)
}

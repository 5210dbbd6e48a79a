//! A checkpoint's columns become actions. Writers differ in which they have, and in their types.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, RecordBatch, StringArray, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields, Int64Type};
use arrow::json::writer::{EncoderOptions, LineDelimitedWriter, make_encoder};
use lakehead_connector::{Result, same_name};

use crate::actions::{FileAction, Texts, unreadable};

/// The fields of `add` and `remove` that are read.
pub(super) const FILE_FIELDS: [&str; 8] = [
    "path",
    "partitionValues",
    "size",
    "modificationTime",
    "deletionTimestamp",
    "stats",
    "tags",
    "deletionVector",
];
/// What some writers have in place of `stats`.
pub(super) const PARSED_STATISTICS: &str = "stats_parsed";

/// Rows as the JSON of a commit.
pub(super) fn to_json(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(rows).map_err(unreadable)?;
    Ok(writer.into_inner())
}

/// The actions in a batch whose one column is `add` or `remove`.
pub(super) fn file_actions(rows: &RecordBatch) -> Result<Vec<FileAction>> {
    let files = only_struct(rows)?;
    let typed = |name, data_type| {
        files
            .column_by_name(name)
            .map(|column| cast(column, &data_type))
            .transpose()
    };
    let [paths, statistics] = [
        typed("path", DataType::Utf8)?,
        typed("stats", DataType::Utf8)?,
    ];
    let [sizes, modified, deleted] = [
        typed("size", DataType::Int64)?,
        typed("modificationTime", DataType::Int64)?,
        typed("deletionTimestamp", DataType::Int64)?,
    ];
    let [values, tags] = [
        TextMaps::of(files, "partitionValues")?,
        TextMaps::of(files, "tags")?,
    ];
    let (vectors, parsed) = (
        as_json(files, "deletionVector")?,
        as_json(files, PARSED_STATISTICS)?,
    );
    let text = |column: &Option<ArrayRef>, row| {
        Some(
            present(column, row)?
                .as_string::<i32>()
                .value(row)
                .to_owned(),
        )
    };
    let number = |column: &Option<ArrayRef>, row| {
        Some(present(column, row)?.as_primitive::<Int64Type>().value(row))
    };
    let action = |row| {
        Ok(FileAction {
            path: text(&paths, row).ok_or_else(|| unreadable("a file has no path"))?,
            partition_values: values.as_ref().and_then(|maps| maps.map(row)),
            size: number(&sizes, row).map(i64::unsigned_abs),
            modification_time: number(&modified, row),
            deletion_timestamp: number(&deleted, row),
            stats: text(&statistics, row).or_else(|| parsed.get(&row).cloned()),
            tags: tags.as_ref().and_then(|maps| maps.map(row)),
            deletion_vector: vectors
                .get(&row)
                .map(|json| serde_json::from_str(json))
                .transpose()
                .map_err(unreadable)?,
            ..FileAction::default()
        })
    };
    (0..files.len())
        .filter(|&row| files.is_valid(row))
        .map(action)
        .collect()
}

/// From a batch of `add.partitionValues`, which rows add a file, and the text of each of `keys`.
pub(super) fn partition_texts(
    rows: &RecordBatch,
    keys: &Fields,
) -> Result<(BooleanBuffer, Vec<StringArray>)> {
    let files = only_struct(rows)?;
    let maps = TextMaps::of(files, "partitionValues")?
        .ok_or_else(|| unreadable("its files have no partitions"))?;
    let texts = |key: &FieldRef| {
        (0..files.len())
            .map(|row| maps.value(row, key.name()))
            .collect()
    };
    Ok((
        BooleanBuffer::collect_bool(files.len(), |row| files.is_valid(row)),
        keys.iter().map(texts).collect(),
    ))
}

fn only_struct(rows: &RecordBatch) -> Result<&StructArray> {
    rows.columns()
        .first()
        .and_then(|column| column.as_struct_opt())
        .ok_or_else(|| unreadable("its files are no struct"))
}

fn present(column: &Option<ArrayRef>, row: usize) -> Option<&ArrayRef> {
    column.as_ref().filter(|column| column.is_valid(row))
}

/// The JSON of a field in each row that has it.
fn as_json(files: &StructArray, name: &str) -> Result<HashMap<usize, String>> {
    let Some((position, field)) = files.fields().find(name) else {
        return Ok(HashMap::new());
    };
    let (values, options) = (files.column(position), EncoderOptions::default());
    let mut encoder = make_encoder(field, values, &options).map_err(unreadable)?;
    let encode = |row| {
        let mut bytes = Vec::new();
        encoder.encode(row, &mut bytes);
        (row, String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok((0..values.len())
        .filter(|&row| files.is_valid(row) && values.is_valid(row))
        .map(encode)
        .collect())
}

/// A column of maps from text to text.
struct TextMaps<'a> {
    maps: &'a MapArray,
    names: StringArray,
    values: StringArray,
}

impl<'a> TextMaps<'a> {
    fn of(files: &'a StructArray, name: &str) -> Result<Option<Self>> {
        let Some(maps) = files
            .column_by_name(name)
            .and_then(|column| column.as_map_opt())
        else {
            return Ok(None);
        };
        let texts = |column| cast(column, &DataType::Utf8).map(|texts| texts.as_string().clone());
        Ok(Some(Self {
            maps,
            names: texts(maps.keys())?,
            values: texts(maps.values())?,
        }))
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = (&str, Option<&str>)> {
        let offsets = self.maps.value_offsets();
        let entry = |index| {
            (
                self.names.value(index),
                self.values
                    .is_valid(index)
                    .then(|| self.values.value(index)),
            )
        };
        (offsets[row] as usize..offsets[row + 1] as usize).map(entry)
    }

    fn map(&self, row: usize) -> Option<Texts> {
        let entries = self
            .entries(row)
            .map(|(name, value)| (name.to_owned(), value.map(str::to_owned)));
        self.maps.is_valid(row).then(|| entries.collect())
    }

    /// An empty one is null.
    fn value(&self, row: usize, name: &str) -> Option<&str> {
        let (_, value) = self.entries(row).find(|(own, _)| same_name(own, name))?;
        value.filter(|text| !text.is_empty())
    }
}

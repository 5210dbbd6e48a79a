//! Encodes a checkpoint that prunes well: its files are sorted by partition, in small row groups.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StructArray, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use lakehead_connector::{Error, Partition, Result};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::{GROUP_ROWS, PARSED_VALUES, SORTED, TABLE_ACTIONS};
use crate::actions::{Action, FileAction};

/// A checkpoint's bytes. `keys` are the table's partition columns, under the log's names.
pub(crate) fn encode(
    table_actions: &[Action],
    added: &[FileAction],
    removed: &[FileAction],
    keys: &Fields,
) -> Result<Vec<u8>> {
    let failed = |error: &dyn fmt::Display| {
        Error::invalid(format!("a checkpoint cannot be encoded: {error}"))
    };
    let partitions: Vec<_> = added
        .iter()
        .map(|file| Partition::new(file.values(keys)))
        .collect();
    let plain = |key: &FieldRef| {
        Field::new(
            key.name(),
            if key.data_type().is_string() {
                DataType::Utf8
            } else {
                key.data_type().clone()
            },
            true,
        )
    };
    let parsed: Fields = keys.iter().map(plain).collect();
    let values = Partition::to_columns(&partitions, &parsed)?;
    let by_key: Vec<_> = values
        .columns()
        .iter()
        .map(|values| SortColumn {
            values: Arc::clone(values),
            options: None,
        })
        .collect();
    let order = match keys.is_empty() {
        true => UInt32Array::from_iter_values(0..added.len() as u32),
        false => lexsort_to_indices(&by_key, None)?,
    };

    let schema = schema(&parsed);
    let options = ArrowWriterOptions::new()
        .with_properties(properties(&parsed))
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)
        .map_err(|error| failed(&error))?;
    let mut write = |rows: RecordBatch| {
        writer
            .write(&rows)
            .and_then(|()| writer.flush())
            .map_err(|error| failed(&error))
    };
    write(to_columns(table_actions, &schema)?)?;
    for start in (0..order.len()).step_by(GROUP_ROWS) {
        let group = order.slice(start, GROUP_ROWS.min(order.len() - start));
        let add = |&index: &u32| Action {
            add: Some(in_checkpoint(&added[index as usize])),
            ..Action::default()
        };
        let rows = to_columns(&Vec::from_iter(group.values().iter().map(add)), &schema)?;
        write(if keys.is_empty() {
            rows
        } else {
            with_parsed_values(&rows, take_record_batch(&values, &group)?)?
        })?;
    }
    for group in removed.chunks(GROUP_ROWS) {
        let remove = |file| Action {
            remove: Some(in_checkpoint(file)),
            ..Action::default()
        };
        write(to_columns(
            &Vec::from_iter(group.iter().map(remove)),
            &schema,
        )?)?;
    }
    writer.into_inner().map_err(|error| failed(&error))
}

fn in_checkpoint(file: &FileAction) -> FileAction {
    FileAction {
        data_change: false,
        ..file.clone()
    }
}

fn to_columns(actions: &[Action], schema: &SchemaRef) -> Result<RecordBatch> {
    let mut decoder = ReaderBuilder::new(Arc::clone(schema))
        .with_batch_size(actions.len())
        .build_decoder()?;
    decoder.serialize(actions)?;
    Ok(decoder
        .flush()?
        .unwrap_or_else(|| RecordBatch::new_empty(Arc::clone(schema))))
}

/// `add` is the first column, and the parsed values are its last field.
fn with_parsed_values(rows: &RecordBatch, values: RecordBatch) -> Result<RecordBatch> {
    let mut columns = rows.columns().to_vec();
    let (fields, mut children, nulls) = columns[0].as_struct().clone().into_parts();
    children[fields.len() - 1] = Arc::new(StructArray::from(values));
    columns[0] = Arc::new(StructArray::try_new(fields, children, nulls)?);
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

/// Statistics are kept only where a reader uses them, which keeps the footer small.
fn properties(parsed: &Fields) -> WriterProperties {
    let actions =
        TABLE_ACTIONS
            .into_iter()
            .chain([("add", "path"), ("add", "stats"), ("remove", "path")]);
    let values = parsed
        .iter()
        .map(|key| vec!["add", PARSED_VALUES, key.name()]);
    let measured = actions.map(|(kind, field)| vec![kind, field]).chain(values);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(vec![KeyValue::new(
            SORTED.to_owned(),
            true.to_string(),
        )]));
    let measure = |properties: parquet::file::properties::WriterPropertiesBuilder,
                   path: Vec<&str>| {
        let path = ColumnPath::new(path.into_iter().map(str::to_owned).collect());
        properties.set_column_statistics_enabled(path, EnabledStatistics::Chunk)
    };
    measured.fold(properties, measure).build()
}

fn schema(parsed: &Fields) -> SchemaRef {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name: &str, data_type| Field::new(name, data_type, true);
    let group = |name: &str, fields: &[Field]| Field::new_struct(name, fields.to_vec(), true);
    let texts = |name: &str| Field::new_list(name, field("element", Utf8), true);
    let map = |name: &str| {
        Field::new_map(
            name,
            "key_value",
            Field::new("key", Utf8, false),
            field("value", Utf8),
            false,
            true,
        )
    };
    let vector = [
        field("storageType", Utf8),
        field("pathOrInlineDv", Utf8),
        field("offset", Int32),
        field("sizeInBytes", Int32),
        field("cardinality", Int64),
    ];
    let file = [
        field("path", Utf8),
        map("partitionValues"),
        field("size", Int64),
        field("dataChange", Boolean),
        group("deletionVector", &vector),
    ];
    let mut add = [
        &file[..],
        &[
            field("modificationTime", Int64),
            field("stats", Utf8),
            map("tags"),
        ],
    ]
    .concat();
    add.extend(
        (!parsed.is_empty()).then(|| Field::new_struct(PARSED_VALUES, parsed.clone(), true)),
    );
    let remove = [
        &file[..],
        &[
            field("deletionTimestamp", Int64),
            field("extendedFileMetadata", Boolean),
        ],
    ]
    .concat();
    let metadata = [
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", &[field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        texts("partitionColumns"),
        field("createdTime", Int64),
        map("configuration"),
    ];
    Arc::new(Schema::new(vec![
        group("add", &add),
        group("remove", &remove),
        group("metaData", &metadata),
        group(
            "protocol",
            &[
                field("minReaderVersion", Int32),
                field("minWriterVersion", Int32),
                texts("readerFeatures"),
                texts("writerFeatures"),
            ],
        ),
        group(
            "txn",
            &[
                field("appId", Utf8),
                field("version", Int64),
                field("lastUpdated", Int64),
            ],
        ),
        group(
            "domainMetadata",
            &[
                field("domain", Utf8),
                field("configuration", Utf8),
                field("removed", Boolean),
            ],
        ),
    ]))
}

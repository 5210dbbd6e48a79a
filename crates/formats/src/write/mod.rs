//! Rows become the bytes of one file.

mod csv;
mod growing;
mod json;
mod parquet;

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit, TimestampNanosecondType,
};
use lakehead_connector::{Error, Result, type_name};
use serde::{Deserialize, Serialize};

pub use self::csv::CsvEncoder;
pub use self::growing::GrowingFile;
pub use self::json::JsonEncoder;
pub use self::parquet::ParquetEncoder;
use crate::field_ids::paths_by_id;
use crate::format::HEADLESS;
use crate::guard::refused;
use crate::options::Codec;
use crate::types::{conform, map_leaves, normalize};
use crate::{FileOptions, Format, orc};

/// Encodes whole files in one format, with one schema.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEncoder {
    format: Format,
    codec: Codec,
    options: FileOptions,
    /// The columns in the types that the format holds.
    stored: SchemaRef,
    /// The columns that get a bloom filter.
    sought: Vec<String>,
    /// Columns that a Parquet file declares so, for other tools to find them as in the files beside it.
    declared: Fields,
}

impl FileEncoder {
    /// Refuses, by name, a column or an option that the format cannot hold.
    pub fn new(format: Format, columns: &Fields, options: &FileOptions) -> Result<Self> {
        if format == Format::Avro {
            return Err(no_avro());
        }
        let codec = options.compression.unwrap_or(if format.is_text() {
            Codec::None
        } else {
            Codec::Snappy
        });
        if format.is_text() {
            options.check_writable(format)?;
        }
        let stored = normalize(columns)
            .iter()
            .map(|field| stored(field, format))
            .collect::<Result<Fields>>()?;
        Ok(Self {
            format,
            codec,
            options: options.clone(),
            stored: Arc::new(Schema::new(stored)),
            sought: Vec::new(),
            declared: Fields::empty(),
        })
    }

    /// Has a Parquet file hold the field ids that `columns`, which are its own, have as metadata.
    #[must_use]
    pub fn with_field_ids(mut self, columns: &Fields) -> Self {
        let stored = self.stored.fields().iter().zip(columns);
        let stored = stored.map(|(own, labelled)| {
            labelled.as_ref().clone().with_data_type(
                match matches!(labelled.data_type(), DataType::FixedSizeBinary(_))
                    || own.data_type().is_nested()
                {
                    true => labelled.data_type().clone(),
                    false => own.data_type().clone(),
                },
            )
        });
        self.stored = Arc::new(Schema::new(stored.collect::<Fields>()));
        self
    }

    /// Whether no field has another id in its files than in those of `other`, and no id another field.
    pub fn agrees_on_ids(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|encoder| paths_by_id(encoder.stored.fields(), &[]));
        let known: HashSet<_> = own.values().collect();
        theirs
            .iter()
            .all(|(id, path)| own.get(id).map_or(!known.contains(path), |own| own == path))
    }

    /// Has a Parquet file hold bloom filters for these columns, whose single values will be sought.
    #[must_use]
    pub fn with_bloom_filters(mut self, columns: Vec<String>) -> Self {
        self.sought = columns;
        self
    }

    /// Has a Parquet file declare its dictionaries and its lists of one length as another, which has `columns`, does.
    #[must_use]
    pub fn like(mut self, columns: &Fields) -> Self {
        let is_special = |column: &&FieldRef| {
            matches!(
                column.data_type(),
                DataType::Dictionary(..) | DataType::FixedSizeList(..)
            )
        };
        self.declared = columns
            .iter()
            .filter(is_special)
            .map(|column| column.as_ref().clone().with_nullable(true))
            .collect();
        self
    }

    /// The format of the files.
    pub fn format(&self) -> Format {
        self.format
    }

    /// What the files' names end in.
    pub fn extension(&self) -> String {
        let suffix = match self.codec {
            Codec::Gzip if self.format.is_text() => ".gz",
            Codec::Zstd if self.format.is_text() => ".zst",
            _ => "",
        };
        let is_headless = self.format == Format::Csv && !self.options.writes_header();
        format!(
            "{}{}{suffix}",
            if is_headless { HEADLESS } else { "" },
            self.format.to_string().to_lowercase()
        )
    }

    /// The columns as [`FileEncoder::prepare`] gives them.
    pub fn schema(&self) -> &SchemaRef {
        &self.stored
    }

    /// A batch in the types that the format holds. It no longer shares buffers of text with other
    /// batches, so holding it costs what it seems to.
    pub fn prepare(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        retyped(batch, &self.stored)
    }

    /// One file of prepared batches.
    pub fn encode(&self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        match self.format {
            Format::Parquet => self.parquet(batches),
            Format::Orc => orc::encode(&self.stored, self.codec, batches),
            Format::Avro => Err(no_avro()),
            Format::Csv | Format::Json => self.text(batches, true),
        }
    }

    /// Starts a Parquet file, for rows that are too many to hold until it is encoded.
    pub fn start_parquet(&self) -> ParquetEncoder {
        ParquetEncoder::new(Arc::clone(&self.stored), self.codec, &self.sought, None)
    }

    fn parquet(&self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        let declared = |own: &FieldRef| {
            Arc::clone(
                self.declared
                    .find(own.name())
                    .map_or(own, |(_, column)| column),
            )
        };
        let schema = without_idle_nanoseconds(&self.stored, &batches);
        let schema = Arc::new(Schema::new(
            schema.fields().iter().map(declared).collect::<Fields>(),
        ));
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let mut file = ParquetEncoder::new(schema, self.codec, &self.sought, Some(rows));
        batches
            .into_iter()
            .try_for_each(|batch| file.write(&batch))?;
        file.finish()
    }

    /// Pieces that are compressed apart make one file when they are joined.
    fn text(&self, batches: Vec<RecordBatch>, is_first: bool) -> Result<Vec<u8>> {
        let (csv, mut text) = (CsvEncoder::new(&self.options), String::new());
        if is_first && self.format == Format::Csv && self.options.writes_header() {
            csv.header(&self.stored, &mut text)?;
        }
        for batch in batches {
            match self.format {
                Format::Csv => csv.encode(&batch, &mut text)?,
                _ => JsonEncoder::LENIENT.encode(&batch, &mut text)?,
            }
        }
        match self.codec {
            Codec::Gzip => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                gzip.write_all(text.as_bytes())
                    .and_then(|()| gzip.finish())
                    .map_err(refused)
            }
            Codec::Zstd => zstd::encode_all(text.as_bytes(), 0).map_err(refused),
            Codec::None | Codec::Snappy => Ok(text.into_bytes()),
        }
    }
}

/// A normalized column in a type that `format` holds without loss.
fn stored(column: &FieldRef, format: Format) -> Result<FieldRef> {
    use DataType::*;
    let mut fits =
        !column.data_type().is_nested() || matches!(format, Format::Parquet | Format::Json);
    let stored = map_leaves(column, &mut |leaf| match (format, leaf) {
        (_, Utf8View) | (Format::Orc, Null) => Utf8,
        (Format::Orc, UInt8) => Int16,
        (Format::Orc, UInt16) => Int32,
        (Format::Orc, UInt32 | UInt64) => Int64,
        (Format::Orc, Timestamp(unit, Some(_))) => Timestamp(*unit, Some("UTC".into())),
        (Format::Parquet, Timestamp(TimeUnit::Second, zone)) => {
            Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        _ => {
            fits &= match leaf {
                Boolean | Utf8 | Date32 | Timestamp(..) | Null => true,
                Binary => !format.is_text(),
                Decimal128(..) | Decimal256(..) | Time32(_) | Time64(_) => format != Format::Orc,
                other => other.is_numeric(),
            };
            leaf.clone()
        }
    });
    if fits {
        return Ok(stored);
    }
    Err(Error::unsupported(format!(
        "column {} is {}, which cannot be written as {format}. Cast it{}.",
        column.name(),
        type_name(column.data_type()),
        if format == Format::Parquet {
            ""
        } else {
            ", or write Parquet"
        }
    )))
}

/// Spark cannot read nanoseconds, and the engine's functions give them whether they are needed or
/// not. A column whose values are all whole microseconds is therefore written as such.
fn without_idle_nanoseconds(schema: &SchemaRef, batches: &[RecordBatch]) -> SchemaRef {
    let field = |(index, field): (usize, &FieldRef)| {
        let values = batches.iter().filter_map(|batch| {
            batch
                .column(index)
                .as_primitive_opt::<TimestampNanosecondType>()
        });
        match field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, zone)
                if values.flatten().flatten().all(|nanos| nanos % 1000 == 0) =>
            {
                Field::new(
                    field.name(),
                    DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
                    true,
                )
            }
            _ => field.as_ref().clone(),
        }
    };
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .enumerate()
            .map(field)
            .collect::<Fields>(),
    ))
}

fn retyped(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| {
            conform(column, field.data_type())
                .map_err(|error| error.at(format_args!("column {}", field.name())))
        });
    Ok(RecordBatch::try_new(
        Arc::clone(schema),
        columns.collect::<Result<_>>()?,
    )?)
}

fn no_avro() -> Error {
    Error::unsupported("Avro is read, and is not written.")
        .with_hint("Write Parquet, to another table.")
}

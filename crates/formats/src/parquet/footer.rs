//! Reads a Parquet footer, and keeps those of large files.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use lakehead_connector::{Error, Estimate, Result};
use lakehead_store::Stamp;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::flat::Shape;
use super::{meaning, sizes};
use crate::fixes::{Fix, Fixes};
use crate::guard::unreadable;
use crate::input::Input;
use crate::types::map_leaves;
use crate::{FieldIds, FileOptions, FileSchema, Format};

const CACHE_BYTES: u64 = 128 << 20;
/// A smaller file is read whole to get its footer, and a lake of them would only churn the cache.
const MIN_CACHED_FILE_BYTES: u64 = 64 << 10;

/// A path, the content that it had, and whether the page index is included.
type Key = (String, Stamp, bool);

/// Expecting few entries keeps the cache in one shard, so that a large footer still fits.
static CACHE: LazyLock<Cache<Key, Arc<Footer>, ByMemory>> =
    LazyLock::new(|| Cache::with_weighter(32, CACHE_BYTES, ByMemory));

#[derive(Clone)]
struct ByMemory;

impl Weighter<Key, Arc<Footer>> for ByMemory {
    fn weight(&self, _: &Key, footer: &Arc<Footer>) -> u64 {
        footer.memory
    }
}

pub(super) struct Footer {
    pub(super) arrow: ArrowReaderMetadata,
    pub(super) schema: FileSchema,
    pub(super) estimate: OnceLock<Estimate>,
    /// For each column, its first leaf.
    leaves: Vec<usize>,
    memory: u64,
}

impl Footer {
    pub(super) async fn load(input: &Input) -> Result<Arc<Self>> {
        input.check_unchanged()?;
        cached(input, false, async {
            let (tail, size) = (input.tail().await?, input.size());
            if tail.ends_with(b"PARE") {
                return Err(Error::unsupported(
                    "it is encrypted. Rewrite it without encryption.",
                ));
            }
            if !tail.ends_with(b"PAR1") {
                return Err(Error::damaged(format!(
                    "{} is cut short, or is not Parquet: it has no footer.",
                    input.file().path
                ))
                .with_hint("Rewrite it, or filter out its partition.")
                .about(&input.file().path));
            }
            let decoder = ParquetMetaDataPushDecoder::try_new(size).map_err(unreadable)?;
            let decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
            decode(input, decoder, None).await
        })
        .await
    }

    /// This footer with the page index, if the file has one.
    pub(super) async fn with_page_index(&self, input: &Input) -> Result<Arc<Self>> {
        cached(input, true, async {
            let metadata = ParquetMetaData::clone(self.arrow.metadata());
            let decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(input.size(), metadata);
            let decoder = decoder.map_err(unreadable)?;
            let decoder = decoder.with_page_index_policy(PageIndexPolicy::Optional);
            decode(input, decoder, Some(self)).await
        })
        .await
    }

    /// `schema`, which is the file's, with its INT96 timestamps as instants if the `options` say so.
    pub(super) fn with_instants<'a>(
        &self,
        mut schema: Cow<'a, FileSchema>,
        options: &FileOptions,
    ) -> Cow<'a, FileSchema> {
        if options.int96_is_instant {
            let mut leaves = self.arrow.parquet_schema().columns().iter();
            let mut zoned =
                |leaf: &DataType| match (leaves.next().map(|leaf| leaf.physical_type()), leaf) {
                    (Some(Type::INT96), &DataType::Timestamp(unit, _)) => {
                        DataType::Timestamp(unit, Some("UTC".into()))
                    }
                    _ => leaf.clone(),
                };
            schema.to_mut().columns = schema
                .columns
                .iter()
                .map(|column| map_leaves(column, &mut zoned))
                .collect();
        }
        schema
    }

    /// The file's schema, with each field that has an id under the name for that id.
    pub(super) fn named_by_id(&self, ids: &FieldIds) -> Result<Cow<'_, FileSchema>> {
        if ids.names.is_empty() {
            return Ok(Cow::Borrowed(&self.schema));
        }
        let (mut schema, tree) = (self.schema.clone(), self.arrow.parquet_schema());
        if !ids.uuids.is_empty() {
            let (mut usual, mut leaves) =
                (meaning::fixes(self.arrow.metadata()), tree.columns().iter());
            (schema.fixes, schema.columns) = Fixes::choose(self.arrow.schema().fields(), |leaf| {
                let info = leaves.next().map(|leaf| leaf.self_type().get_basic_info());
                let is_uuid =
                    info.is_some_and(|info| info.has_id() && ids.uuids.contains(&info.id()));
                usual(leaf)
                    .or((is_uuid && *leaf == DataType::FixedSizeBinary(16)).then_some(Fix::Uuid))
            });
        }
        // The Arrow schema that a writer embeds need not have the ids.
        let written = parquet_to_arrow_schema(tree, None).map_err(unreadable)?;
        schema.columns = ids.rename(&schema.columns, written.fields())?;
        Ok(Cow::Owned(schema))
    }

    /// The leaf of the column at `position`, unless that is nested.
    pub(super) fn leaf(&self, position: usize) -> Option<usize> {
        let is_nested = self.arrow.schema().field(position).data_type().is_nested();
        self.leaves.get(position).copied().filter(|_| !is_nested)
    }

    /// The same, with its shape, if the column can be read without the library.
    pub(super) fn flat(&self, position: usize) -> Option<(usize, Shape)> {
        let (leaf, field) = (self.leaf(position)?, self.arrow.schema().field(position));
        Some((
            leaf,
            Shape::of(&self.arrow.parquet_schema().column(leaf), field.data_type())?,
        ))
    }

    fn new(metadata: Arc<ParquetMetaData>) -> parquet::errors::Result<Self> {
        let with = |options| ArrowReaderMetadata::try_new(Arc::clone(&metadata), options);
        // The Arrow schema that a writer embeds is a hint, and the file can be read without it.
        let written = with(ArrowReaderOptions::new())
            .or_else(|_| with(ArrowReaderOptions::new().with_skip_arrow_metadata(true)))?;
        let fields = decoded_types(&written);
        let arrow = match fields == *written.schema().fields() {
            true => written,
            false => with(ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))?,
        };
        let (fixes, columns) = Fixes::choose(arrow.schema().fields(), meaning::fixes(&metadata));
        let rows = u64::try_from(metadata.file_metadata().num_rows()).unwrap_or(0);
        let schema = FileSchema {
            rows,
            fixes,
            ..FileSchema::new(Format::Parquet, columns)
        };
        let memory = metadata.memory_size() as u64;
        Ok(Self {
            estimate: OnceLock::new(),
            leaves: first_leaves(&arrow),
            arrow,
            schema,
            memory,
        })
    }
}

fn first_leaves(footer: &ArrowReaderMetadata) -> Vec<usize> {
    let schema = footer.parquet_schema();
    let starts_column = |&leaf: &usize| {
        leaf == 0 || schema.get_column_root_idx(leaf) != schema.get_column_root_idx(leaf - 1)
    };
    (0..schema.num_columns()).filter(starts_column).collect()
}

async fn cached(
    input: &Input,
    indexed: bool,
    load: impl Future<Output = Result<Arc<Footer>>>,
) -> Result<Arc<Footer>> {
    if input.size() < MIN_CACHED_FILE_BYTES {
        return load.await;
    }
    let key = (input.file().path.clone(), input.file().stamp, indexed);
    CACHE.get_or_insert_async(&key, load).await
}

/// Decodes a footer, or the page index of one that is `known`.
async fn decode(
    input: &Input,
    mut decoder: ParquetMetaDataPushDecoder,
    known: Option<&Footer>,
) -> Result<Arc<Footer>> {
    loop {
        match decoder.try_decode().map_err(unreadable)? {
            DecodeResult::NeedsData(ranges) => {
                let bytes = input.read_all(&ranges).await?;
                for (range, part) in ranges.iter().zip(&bytes) {
                    match known {
                        Some(known) => {
                            sizes::check_index(part, range.start, known.arrow.metadata())?
                        }
                        // The file's last bytes only tell where the footer starts.
                        None if range.end == input.size() => {}
                        None => sizes::check_footer(part)?,
                    }
                }
                decoder.push_ranges(ranges, bytes).map_err(unreadable)?;
            }
            DecodeResult::Data(metadata) => {
                sizes::check_rows(&metadata)?;
                return meaning::for_decoding(metadata)
                    .and_then(|metadata| Footer::new(Arc::new(metadata)))
                    .map(Arc::new)
                    .map_err(unreadable);
            }
            DecodeResult::Finished => return Err(unreadable("its footer is empty")),
        }
    }
}

/// The types to decode into. Text becomes views of the pages, and INT96 timestamps become
/// microseconds, since nanoseconds reach only from 1677 to 2262.
fn decoded_types(written: &ArrowReaderMetadata) -> Fields {
    let mut physical = written
        .parquet_schema()
        .columns()
        .iter()
        .map(|column| column.physical_type());
    let field = |field: &FieldRef| {
        let is_top_level = !field.data_type().is_nested();
        map_leaves(field, &mut |leaf| match (physical.next(), leaf) {
            (Some(Type::INT96), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (_, DataType::Dictionary(_, text)) if is_top_level && text.is_string() => {
                DataType::Utf8View
            }
            (_, text) if is_top_level && text.is_string() => DataType::Utf8View,
            _ => leaf.clone(),
        })
    };
    written.schema().fields().iter().map(field).collect()
}

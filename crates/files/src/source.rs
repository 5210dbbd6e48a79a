//! The connector itself: opens a table, and hands out scans.

use std::sync::Arc;

use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Error, Inference, Measure, Partition, Predicate, ReadContext, Result, Scan, ScanRequest, Size,
    Source, Support, TableDefinition, TableSchema, find_field, same_name,
};
use lakehead_formats::{FileSplit, FileTable, Format, Naming, TextOptions};

use crate::contents;
use crate::layout::{Layout, settled, with_key};
use crate::sample::{self, Keys, MAX_FILES, MIN_TEXT_BYTES, Sample};
use crate::scan::FolderScan;
use crate::tree::{Root, Tree};

/// How much text a wide sample reads, shared among its files.
const WIDE_TEXT_BYTES: u64 = 128 << 20;
/// How many files of a wide sample are read at once.
const SAMPLING_FILES: usize = 8;

/// A table of Parquet, ORC, CSV or JSON files: a folder, a single file or a glob.
pub struct Files(Arc<Layout>);

impl Source for Files {
    const NAME: &str = "files";
    const ALIASES: &[&str] = &["parquet", "orc", "csv", "tsv", "json", "jsonl", "ndjson"];
    const OPTIONS: &[&str] = &[
        "format",
        "merge_schema",
        "header",
        "delimiter",
        "quote",
        "decimal",
        "null",
        "skip_rows",
        "encoding",
    ];

    type Split = FileSplit;

    /// Any location may hold files, so register this connector before those that are choosier.
    async fn recognizes(_: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(true)
    }

    async fn open(definition: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let options = TextOptions::new(&definition.options)?;
        let merge = definition.options.flag("merge_schema")? == Some(true);
        let format =
            definition
                .options
                .parse("format", "parquet, orc, csv or json", Format::named)?;
        let format = format.or_else(|| Format::named(definition.format.as_deref()?));
        let root = Arc::new(Root::find(&definition.location, format, cx).await?);
        let tree = Tree::new(&root, cx)?;

        let inferred = definition.columns.is_empty();
        let is_typed = |name: &str| declared_type(definition, name).is_some();
        let knows_keys =
            !definition.keys.is_empty() && definition.keys.iter().all(|it| is_typed(&it.name));
        let needs_file = inferred || format.is_none();
        let Sample {
            mut keys,
            naming,
            schema: file,
        } = match needs_file || !knows_keys {
            true => sample::descend(&tree, needs_file.then_some(&options)).await?,
            false => Sample::default(),
        };
        let found_format = file.as_ref().map(|it| it.format);
        let Some(format) = format
            .or(found_format)
            .filter(|_| file.is_some() || !inferred)
        else {
            return Err(Error::not_found(format!(
                "{} has no {} data. Check the path: empty files, and names that start with _ or . \
                 are skipped.",
                root.location,
                format.map_or("Parquet, ORC, CSV or JSON".to_owned(), |it| it.to_string())
            )));
        };
        let columns = match &file {
            Some(file) if inferred => &file.columns,
            _ => &definition.columns,
        };
        let mut layout = Layout {
            takes_any_text: format.is_text()
                && (root.format.is_some() || naming == Some(Naming::Text)),
            table: FileTable {
                schema: TableSchema::new(columns.clone()),
                inferred,
                format,
                options,
            },
            keys_inferred: definition.keys.is_empty(),
            untyped_keys: Vec::new(),
            root,
        };
        let is_open = inferred || !knows_keys;
        let schema = match &definition.inference {
            Inference::Known(schema) => schema.as_ref().clone(),
            effort => {
                if is_open && (merge || *effort == Inference::WideSample) {
                    layout.table.schema = widely(&tree, &layout, &mut keys, merge).await?;
                }
                with_keys(layout.table.schema, definition, &keys)?.provisional(is_open)
            }
        };
        layout.untyped_keys = schema
            .keys()
            .iter()
            .map(|it| it.name().clone())
            .filter(|it| !is_typed(it))
            .collect();
        layout.table.schema = schema;
        Ok(Self(Arc::new(layout)))
    }

    fn schema(&self) -> &TableSchema {
        self.0.schema()
    }

    fn support(&self, _: &Predicate) -> Support {
        match self.0.table.format.is_text() {
            true => Support::Unsupported,
            false => Support::Inexact,
        }
    }

    fn scan(&self, request: ScanRequest) -> Scan<FileSplit> {
        match FolderScan::new(&self.0, request) {
            Ok(scan) => Scan::Partitioned(Box::new(scan)),
            Err(error) => Scan::Whole(stream::iter([Err(error)]).boxed()),
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        vec![
            ("location".to_owned(), self.0.root.location.clone()),
            ("format".to_owned(), self.0.table.format.to_string()),
        ]
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self)
    }
}

impl Measure for Files {
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        cx: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>> {
        let tagged: Vec<_> = partitions
            .iter()
            .map(|it| it.location.clone())
            .zip(0_usize..)
            .collect();
        let measure = async move {
            let tree = Arc::new(Tree::new(&self.0.root, cx)?);
            let mut files =
                contents::files(tree, Arc::clone(&self.0), stream::iter([Ok(tagged)])).boxed();
            let mut sizes = vec![Size::default(); partitions.len()];
            while let Some((file, index)) = files.try_next().await? {
                sizes[index] += Size {
                    files: 1,
                    bytes: file.stamp.size,
                };
            }
            Ok(sizes)
        };
        measure.boxed()
    }
}

/// The layout's columns, widened by a sample of files from all over the table, or by `every` one.
async fn widely(tree: &Tree, layout: &Layout, keys: &mut Keys, every: bool) -> Result<TableSchema> {
    let width = if every { usize::MAX } else { MAX_FILES - 1 };
    let files = sample::survey(tree, keys, width, |it| layout.takes(it, &tree.cx)).await?;
    let FileTable {
        mut schema,
        inferred,
        format,
        options,
    } = layout.table.clone();
    let text_bytes = match every {
        true => u64::MAX,
        false => MIN_TEXT_BYTES.max(WIDE_TEXT_BYTES / files.len().max(1) as u64),
    };
    for round in files.chunks(SAMPLING_FILES).filter(|_| inferred) {
        let round: Vec<_> = round.iter().map(|it| it.clone().into_file()).collect();
        let schemas = round
            .iter()
            .map(|it| it.schema(Some(format), &options, text_bytes, &tree.cx));
        // A damaged file may lie in a partition that the query rules out.
        for file in futures::future::join_all(schemas)
            .await
            .into_iter()
            .flatten()
        {
            if file.format.mixes_with(format) {
                schema = file.widen(schema, |_| true);
            }
        }
    }
    Ok(schema)
}

/// Adds the keys that were declared, or else those that were `found`.
fn with_keys(
    schema: TableSchema,
    definition: &TableDefinition,
    found: &Keys,
) -> Result<TableSchema> {
    let names: Vec<&String> = match definition.keys.is_empty() {
        true => found.0.iter().map(|(name, _)| name).collect(),
        false => definition.keys.iter().map(|it| &it.name).collect(),
    };
    names.into_iter().try_fold(schema, |schema, name| {
        let inferred = || {
            found
                .0
                .iter()
                .find(|it| same_name(&it.0, name))
                .map(|it| &it.1)
        };
        let data_type = declared_type(definition, name).or_else(inferred);
        with_key(
            schema,
            name,
            settled(data_type.cloned().unwrap_or(DataType::Null)),
        )
    })
}

fn declared_type<'a>(definition: &'a TableDefinition, key: &str) -> Option<&'a DataType> {
    let with_key = definition.keys.iter().find(|it| same_name(&it.name, key));
    let with_columns = || Some(find_field(&definition.columns, key)?.1.data_type());
    with_key
        .and_then(|it| it.data_type.as_ref())
        .or_else(with_columns)
}

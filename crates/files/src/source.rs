//! The connector itself: opens a table, and hands out scans.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    EditRows, Error, Estimate, Export, Inference, Measure, Partition, Predicate, ReadContext,
    Result, Scan, ScanRequest, Size, Source, Support, TableDefinition, TableSchema, Value,
    find_field, same_name,
};
use lakehead_formats::{FileOptions, FileSplit, FileTable, Format, ListedFile, Naming};
use lakehead_store::{Access, option_names};
use lakehead_table::OpenFormat;

use crate::contents;
use crate::edit::Edited;
use crate::export::OneFile;
use crate::folder::Folder;
use crate::layout::{Layout, or_text, with_key};
use crate::sample::{self, Extent, Keys, MAX_FILES, MIN_TEXT_BYTES, Sample};
use crate::scan::FolderScan;
use crate::tree::Tree;

/// How much text a wide sample reads, shared among its files.
const WIDE_TEXT_BYTES: u64 = 128 << 20;
/// How many files of a wide sample are read at once.
const SAMPLING_FILES: usize = 8;

/// A table of Parquet, ORC, Avro, CSV or JSON files: a folder, a single file or a glob.
pub struct Files {
    layout: Arc<Layout>,
    sampled: Option<Extent>,
    edited: Option<Arc<Edited>>,
}

impl Source for Files {
    const NAME: &str = "files";
    const ALIASES: &[&str] = &[
        "parquet", "orc", "avro", "csv", "tsv", "json", "jsonl", "ndjson",
    ];
    const OPTIONS: &[&str] = option_names![
        [
            "format",
            "merge_schema",
            "compression",
            "partitions",
            "int96"
        ],
        FileOptions::TEXT_OPTIONS,
        Access::OPTIONS
    ];

    const SECRETS: &[&str] = &Access::SECRETS;

    type Split = FileSplit;

    /// Any location may hold files, so register this connector before those that are choosier.
    async fn recognizes(_: &TableDefinition, _: &ReadContext) -> Result<bool> {
        Ok(true)
    }

    async fn open(definition: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let options = FileOptions::new(&definition.options)?;
        let merge = definition.options.flag("merge_schema")? == Some(true);
        let (format, inferred) = (named_format(definition)?, definition.columns.is_empty());
        let in_catalog = definition.lists_partitions_in_catalog()?;
        let tree = Tree::find(
            &definition.location,
            format,
            in_catalog,
            &options.access,
            cx,
        )
        .await?;
        let root = Arc::clone(&tree.root);
        if inferred && !root.exists {
            return Err(Error::not_found(format!(
                "{} does not exist. Check the path.",
                root.location
            )));
        }

        let is_typed = |name: &str| declared_type(definition, name).is_some();
        let knows_keys =
            !definition.keys.is_empty() && definition.keys.iter().all(|key| is_typed(&key.name));
        let needs_file = inferred || format.is_none();
        let sample = match needs_file || !knows_keys {
            true => sample::descend(&tree, needs_file.then_some(&options), cx).await?,
            false => Sample::default(),
        };
        let sampled = sample.extent();
        let Sample {
            mut keys,
            naming,
            schema: file,
            siblings,
            ..
        } = sample;
        let found_format = file.as_ref().map(|file| file.format);
        if let Some((named, found)) = format
            .zip(found_format)
            .filter(|(named, found)| root.is_file() && !named.is_text() && found.is_text())
        {
            return Err(
                Error::invalid(format!("{} is {found}, and not {named}.", root.location))
                    .with_hint("Name its own format, or none."),
            );
        }
        let Some(format) = format
            .or(found_format)
            .or(Some(Format::Parquet).filter(|_| !inferred))
            .filter(|_| file.is_some() || !inferred)
        else {
            return Err(Error::not_found(format!(
                "{} has no {} data. Check the path: empty files, and names that start with _ or . \
                 are skipped.",
                root.location,
                format.map_or("Parquet, ORC, Avro, CSV or JSON".to_owned(), |format| {
                    format.to_string()
                })
            )));
        };
        let columns = match &file {
            Some(file) if inferred => &file.columns,
            _ => &definition.columns,
        };
        // `NOT NULL` binds writers. Any file may still lack a column.
        let columns: Fields = columns
            .iter()
            .map(|column| column.as_ref().clone().with_nullable(true))
            .collect();
        if let Some(nested) = columns
            .iter()
            .find(|column| format == Format::Csv && column.data_type().is_nested())
        {
            return Err(Error::unsupported(format!(
                "column {} is nested, which CSV cannot hold. Declare it as VARCHAR.",
                nested.name()
            )));
        }
        let mut layout = Layout {
            takes_any_text: root.format.is_some() || naming == Some(Naming::Text),
            table: FileTable {
                schema: TableSchema::new(columns),
                inferred,
                format,
                options,
                field_ids: Default::default(),
            },
            keys_inferred: definition.keys.is_empty(),
            untyped_keys: Vec::new(),
            siblings,
            tree,
            definition: definition.clone(),
        };
        let is_open = inferred || !knows_keys;
        let schema = match &definition.inference {
            Inference::Known(schema) => schema.as_ref().clone(),
            effort => {
                if is_open && (merge || *effort == Inference::WideSample) {
                    layout.table.schema = widely(&layout, &mut keys, merge, cx).await?;
                }
                with_keys(layout.table.schema, definition, &keys)?.provisional(is_open)
            }
        };
        layout.untyped_keys = schema
            .keys()
            .iter()
            .map(|key| key.name().clone())
            .filter(|name| !is_typed(name))
            .collect();
        layout.table.schema = schema;
        let edited = match definition.is_edited {
            true => Some(Arc::new(
                Edited::new(definition, &layout.tree, &layout.table, cx).await?,
            )),
            false => None,
        };
        Ok(Self {
            edited,
            layout: Arc::new(layout),
            sampled,
        })
    }

    fn schema(&self) -> &TableSchema {
        self.edited
            .as_ref()
            .map_or(self.layout.schema(), |edited| edited.editor.schema())
    }

    fn support(&self, _: &Predicate) -> Support {
        match self.layout.table.format.is_text() {
            true => Support::Unsupported,
            false => Support::Inexact,
        }
    }

    fn scan(&self, request: ScanRequest) -> Scan<FileSplit> {
        Scan::Partitioned(Box::new(FolderScan {
            layout: Arc::clone(&self.layout),
            edited: self.edited.clone(),
            request,
        }))
    }

    fn details(&self) -> Vec<(String, String)> {
        vec![
            (
                "location".to_owned(),
                self.layout.tree.root.location.clone(),
            ),
            ("format".to_owned(), self.layout.table.format.to_string()),
        ]
    }

    fn snapshot_id(&self) -> Option<String> {
        Some(self.layout.tree.view.head.number.to_string())
    }

    async fn estimate(&self, cx: &ReadContext) -> Result<Option<Estimate>> {
        let Layout { tree, table, .. } = self.layout.as_ref();
        let sampled = match &self.sampled {
            // Without partitions, there is nothing that a query could rule out.
            None if table.schema.keys().is_empty() => {
                let sample = sample::descend(tree, Some(&table.options), cx).await;
                sample.unwrap_or_default().extent()
            }
            sampled => sampled.clone(),
        };
        let Some(Extent {
            file,
            is_whole,
            rows,
        }) = sampled
        else {
            return Ok(None);
        };
        if file.format != Some(Format::Parquet) {
            return Ok(Some(Estimate::of_rows(rows)));
        }
        // What is wrong with the file is for its reader to say, if the query needs it.
        let mut estimate = file
            .estimate(&table.options, cx)
            .await
            .unwrap_or(Estimate::of_rows(rows));
        let is_as_stored = |name: &str, bound: &Value| {
            let column = table.schema.columns().field_with_name(name);
            column.is_ok_and(|column| match bound {
                _ if table.inferred => true,
                Value::Int(_) => column.data_type().is_signed_integer(),
                Value::Date(_) => *column.data_type() == DataType::Date32,
                _ => false,
            })
        };
        let has_all_rows = is_whole && table.schema.keys().is_empty();
        estimate
            .bounds
            .retain(|name, bounds| has_all_rows && is_as_stored(name, bounds.start()));
        estimate.rows = rows;
        Ok(Some(estimate))
    }

    fn edit(&self) -> Option<&dyn EditRows> {
        Some(&self.edited.as_ref()?.editor)
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self)
    }
}

impl OpenFormat for Folder {
    const NAME: &str = Files::NAME;
    const KEEPS_COLUMNS: bool = false;

    type Source = Files;

    async fn export(table: &TableDefinition, cx: &ReadContext) -> Result<Option<Box<dyn Export>>> {
        Ok(OneFile::named(table, named_format(table)?, cx)
            .await?
            .map(|file| Box::new(file) as _))
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Self::new(table, named_format(table)?, cx).await
    }
}

impl Measure for Files {
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        cx: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>> {
        let tagged: Vec<_> = partitions.iter().cloned().zip(0_usize..).collect();
        let measure = async move {
            let mut files = contents::files(
                Arc::clone(&self.layout),
                stream::iter([Ok(tagged)]),
                cx.clone(),
            )
            .boxed();
            let mut sizes = vec![Size::default(); partitions.len()];
            while let Some((file, index)) = files.try_next().await? {
                sizes[index] += Size::of_file(file.stamp.size);
            }
            Ok(sizes)
        };
        measure.boxed()
    }
}

/// The format that `STORED AS` names, or else the option `format`, which may be every table's.
fn named_format(definition: &TableDefinition) -> Result<Option<Format>> {
    let format =
        definition
            .options
            .parse("format", "parquet, orc, avro, csv or json", Format::named)?;
    Ok(definition
        .format
        .as_deref()
        .and_then(Format::named)
        .or(format))
}

/// The layout's columns, widened by a sample of files from all over the table, or by `every` one.
async fn widely(
    layout: &Layout,
    keys: &mut Keys,
    every: bool,
    cx: &ReadContext,
) -> Result<TableSchema> {
    let width = if every { usize::MAX } else { MAX_FILES - 1 };
    let files = sample::across(
        &layout.tree,
        keys,
        width,
        |file| layout.takes(file, cx).unwrap_or(false),
        cx,
    )
    .await?;
    let FileTable {
        mut schema,
        inferred,
        format,
        options,
        ..
    } = layout.table.clone();
    let text_bytes = match every {
        true => u64::MAX,
        false => MIN_TEXT_BYTES.max(WIDE_TEXT_BYTES / files.len().max(1) as u64),
    };
    for round in files.chunks(SAMPLING_FILES).filter(|_| inferred) {
        let round: Vec<_> = round.iter().map(|file| file.clone().into_file()).collect();
        let schemas = round
            .iter()
            .map(|file| file.schema(Some(format), &options, text_bytes, cx));
        // A damaged file may lie in a partition that the query rules out.
        for (file, ListedFile { path, .. }) in futures::future::join_all(schemas)
            .await
            .into_iter()
            .zip(&round)
        {
            if let Ok(file) = file
                && file.format.mixes_with(format)
            {
                file.check_header(schema.columns().fields(), &options)
                    .map_err(|error| error.at(path))?;
                schema = file.widen(schema, |_| true);
            }
        }
    }
    Ok(schema)
}

/// Adds the partition columns that were declared, or else those that were `found`.
fn with_keys(
    schema: TableSchema,
    definition: &TableDefinition,
    found: &Keys,
) -> Result<TableSchema> {
    let names: Vec<&String> = match definition.keys.is_empty() {
        true => found.0.iter().map(|(name, _)| name).collect(),
        false => definition.keys.iter().map(|key| &key.name).collect(),
    };
    names.into_iter().try_fold(schema, |schema, name| {
        let inferred = || {
            found
                .0
                .iter()
                .find(|found_key| same_name(&found_key.0, name))
                .map(|found_key| &found_key.1)
        };
        let data_type = declared_type(definition, name).or_else(inferred);
        with_key(
            schema,
            name,
            or_text(data_type.cloned().unwrap_or(DataType::Null)),
        )
    })
}

fn declared_type<'a>(definition: &'a TableDefinition, key: &str) -> Option<&'a DataType> {
    let with_key = definition
        .keys
        .iter()
        .find(|declared| same_name(&declared.name, key));
    let with_columns = || Some(find_field(&definition.columns, key)?.1.data_type());
    with_key
        .and_then(|declared| declared.data_type.as_ref())
        .or_else(with_columns)
}

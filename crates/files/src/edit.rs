//! Lets a statement edit the rows of a folder of Parquet, by writing the files that have them again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields};
use async_stream::try_stream;
use futures::StreamExt;
use lakehead_connector::{
    DataFormat, DataReader, Error, ReadContext, ReaderFactory, Result, ScanRequest,
    TableDefinition, Value, WriteMode, WriteRequest,
};
use lakehead_formats::{
    FileEncoder, FileScan, FileTable, Format, ListedFile, narrow_schema, normalize,
};
use lakehead_table::{At, DataFile, Editor, Pick, ReadFiles, Rules, TableFormat, Values};

use crate::folder::Folder;
use crate::sample;
use crate::tree::Tree;

/// The files that scans have come by, each with the values of its partition.
type Listed = Arc<Mutex<HashMap<String, (ListedFile, Arc<[Value]>)>>>;

pub(crate) struct Edited {
    pub(crate) editor: Editor,
    listed: Listed,
}

impl Edited {
    pub(crate) async fn new(
        definition: &TableDefinition,
        tree: &Tree,
        table: &FileTable,
        cx: &ReadContext,
    ) -> Result<Self> {
        let obstacle = match table.format {
            Format::Parquet if definition.lists_partitions_in_catalog()? => {
                Some("has its partitions in the catalog".to_owned())
            }
            Format::Parquet => None,
            other => Some(format!("is {other}")),
        };
        if let Some(obstacle) = obstacle {
            return Err(Error::unsupported(format!(
                "{} {obstacle}, and only the rows in a plain folder of Parquet can be changed.",
                definition.location
            ))
            .with_hint(
                "Replace its partitions with INSERT OVERWRITE, or copy it to another table.",
            ));
        }
        let folder = Folder::new(definition, Some(Format::Parquet), cx).await?;
        let base = folder.snapshot(At::Statement).await?;
        let request = WriteRequest::new(table.schema.clone(), WriteMode::ReplacePartitions);
        let (mut layout, listed) = (Arc::clone(&base).layout(&request).await?, Listed::default());
        if let Some((file, _)) = sample::descend(tree, Some(&table.options), cx).await?.found {
            layout.encoder = encoder_like(
                &file.written_columns(&table.options, cx).await?,
                &layout.encoder,
                table,
            )?;
        }
        let files = FolderFiles {
            table: table.clone(),
            listed: Arc::clone(&listed),
            cx: cx.clone(),
        };
        let editor = Editor::new(Arc::new(folder), base, files, layout)
            .with_rules(Rules::of_columns(&definition.columns));
        Ok(Self { editor, listed })
    }

    /// The id of a file's first row.
    pub(crate) fn first_id(
        &self,
        file: &ListedFile,
        partition: &Values,
        keys: &Arc<[Value]>,
    ) -> Result<i64> {
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        listed.insert(file.path.clone(), (file.clone(), Arc::clone(keys)));
        self.editor.ids().first_of(&DataFile {
            path: file.path.clone(),
            spelling: Some(file.path.clone()),
            size: file.stamp.size,
            partition: partition.clone(),
            ..DataFile::default()
        })
    }
}

/// `own`, changed to write files that other tools take for the like of one with these `columns`. Some tools
/// store partition columns in the files too.
fn encoder_like(columns: &Fields, own: &FileEncoder, table: &FileTable) -> Result<FileEncoder> {
    let is_alike = |a: &DataType, b: &DataType| {
        a == b || a.is_integer() && b.is_integer() || a.is_string() && b.is_string()
    };
    let mut stored = own.schema().fields().to_vec();
    for (position, column) in normalize(columns).iter().enumerate() {
        if table
            .schema
            .keys()
            .find(column.name())
            .is_some_and(|(_, key)| is_alike(key.data_type(), column.data_type()))
        {
            stored.insert(position.min(stored.len()), Arc::clone(column));
        }
    }
    Ok(FileEncoder::new(Format::Parquet, &stored.into(), &table.options)?.like(columns))
}

struct FolderFiles {
    table: FileTable,
    listed: Listed,
    cx: ReadContext,
}

impl ReadFiles for FolderFiles {
    fn read(&self, file: &DataFile, pick: Pick) -> DataReader<RecordBatch> {
        let listed = self
            .listed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&file.path)
            .cloned();
        let (table, cx) = (self.table.clone(), self.cx.clone());
        let rows = try_stream! {
            let (file, keys) = listed.ok_or_else(|| Error::invalid("a file to change is not from a scan of this table"))?;
            file.written_columns(&table.options, &cx).await?;
            let own = file.schema(None, &table.options, 0, &cx).await?;
            if let Some(column) = own.lost_in(&table.schema) {
                let (wider, finding) = (own.widen(table.schema.clone(), |_| true), format!("{} has more in its column {column} than the table's columns hold", file.path));
                Err(match table.inferred && wider != table.schema {
                    true => narrow_schema(wider, &finding),
                    false => Error::unsupported(format!("{finding}, and that would be lost with the file."))
                        .with_hint("Nothing was changed. Declare the column as the file has it, or name the folder by its path."),
                })?;
            }
            if matches!(&pick, Pick::Except(positions) if positions.len() as u64 == own.rows) {
                return;
            }
            let columns = Arc::clone(table.schema.columns());
            for split in FileScan::new(table, &ScanRequest::new(Arc::clone(&columns), &cx)).splits(file, &keys) {
                for await rows in Arc::new(pick.apply(split)).open(DataFormat::Columnar, &cx).into_columns(Arc::clone(&columns)) {
                    yield rows?;
                }
            }
        };
        rows.boxed()
    }
}

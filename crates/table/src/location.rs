//! Where a table is, and the means to reach it.

use std::sync::Arc;

use lakehead_connector::{
    CatalogEntry, CatalogRole, Error, Options, ReadContext, Result, TableDefinition,
};
use lakehead_formats::FileOptions;
use lakehead_store::{Access, Kind, Store, canonical, if_found};

/// The folder of the files of a table whose partitioning is hidden, below its own.
pub const DATA_FOLDER: &str = "data/";

/// A table's folder, with the store and the options that it was opened with.
#[derive(Clone)]
pub struct TableLocation {
    /// The folder: absolute, and ending in `/`.
    pub root: String,
    /// The table's options.
    pub options: Options,
    /// Those of them that say how files are reached and written.
    pub files: FileOptions,
    /// The store that holds the folder.
    pub store: Arc<dyn Store>,
    /// The context that it was opened in.
    pub cx: ReadContext,
    /// The catalog that commits for it, if one does.
    pub keeper: Option<CatalogEntry>,
}

impl TableLocation {
    /// The folder that a definition names, which need not exist.
    pub fn new(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let root = lakehead_store::folder(&table.location)?;
        let (mut files, keeper) = (
            FileOptions::new(&table.options)?,
            table
                .entry
                .clone()
                .filter(|_| table.role == CatalogRole::Commits),
        );
        files.access = keeper.iter().cloned().fold(files.access, Access::vended_by);
        let store = files.access.store(&root, cx)?;
        Ok(Self {
            root,
            options: table.options.clone(),
            files,
            store,
            cx: cx.clone(),
            keeper,
        })
    }

    /// Under what a statement keeps its snapshot. By its path alone, a catalog's table may be at another.
    pub fn identity(&self) -> String {
        let folder = canonical(&self.root);
        self.keeper.iter().fold(folder, |folder, entry| {
            format!("{folder} as {}", entry.name)
        })
    }

    /// Where a `folder` of Lakehead's own records is below the table's, and how their names end. A catalog's store may take
    /// only the files that Iceberg has, or else those in `data/` with no extension.
    pub fn own_records(&self, folder: &str) -> (String, &'static str) {
        match self.keeper {
            Some(_) => (format!("{DATA_FOLDER}{folder}"), ""),
            None => (folder.to_owned(), ".json"),
        }
    }

    /// The conflict for one who needs a version that the table has given up.
    pub fn expired(&self, version: u64) -> Error {
        Error::conflict(format!("version {version} of {} is gone.", self.root)).about(&self.root)
    }

    /// Whether there is a folder at this path below the table's.
    pub async fn has_folder(&self, folder: &str) -> Result<bool> {
        let kind = self.store.kind(&format!("{}{folder}", self.root)).await;
        Ok(if_found(kind)? == Some(Kind::Folder))
    }
}

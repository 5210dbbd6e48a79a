//! Where a table is, and the means to reach it.

use std::sync::Arc;

use lakehead_connector::{Options, ReadContext, Result, TableDefinition};
use lakehead_formats::FileOptions;
use lakehead_store::{Entry, Kind, Store, absolute, if_found, is_hidden};

use crate::{DataFile, Purpose};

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
}

impl TableLocation {
    /// The folder that a definition names, which need not exist.
    pub fn new(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let root = format!("{}/", absolute(&table.location)?.trim_end_matches('/'));
        let files = FileOptions::new(&table.options)?;
        let store = files.access.store(&root, cx)?;
        Ok(Self {
            root,
            options: table.options.clone(),
            files,
            store,
            cx: cx.clone(),
        })
    }

    /// Whether there is a folder at this path below the table's.
    pub async fn has_folder(&self, folder: &str) -> Result<bool> {
        let kind = self.store.kind(&format!("{}{folder}", self.root)).await;
        Ok(if_found(kind)? == Some(Kind::Folder))
    }

    /// Removes files that no commit names. What cannot be removed now goes once it is an orphan.
    pub async fn discard(&self, files: &[DataFile]) {
        let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
        if let Err(error) = self.store.remove(&paths, &self.root).await {
            tracing::debug!(table = self.root, %error, "unused files stay");
        }
    }

    /// Something in the folder that is not hidden, and is no file of a load that is to make a table.
    pub async fn stray_entry(&self) -> Result<Option<String>> {
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            let entries = if_found(self.store.list_one(&format!("{}{folder}", self.root)).await)?;
            for Entry { name, kind } in entries.unwrap_or_default() {
                if matches!(kind, Ok(Kind::Folder)) && name.contains('=') {
                    folders.push(format!("{folder}{name}/"));
                } else if !is_hidden(&name)
                    && !matches!(Purpose::of(&name), Some((Purpose::Load | Purpose::Keys, _)))
                {
                    return Ok(Some(folder + &name));
                }
            }
        }
        Ok(None)
    }
}

//! Where a table is, and the means to reach it.

use std::sync::Arc;

use lakehead_connector::{Error, Options, ReadContext, Result, TableDefinition};
use lakehead_delta::{Commits, Delta, FileAction};
use lakehead_formats::FileOptions;
use lakehead_store::{Kind, Store, if_found, is_url};

/// Where the log is unless the option `log` says otherwise, below the table's folder.
pub(crate) const OWN_LOG: &str = "_lakehead/log/";
/// Where the records of streams' positions are. Every live table has one.
pub(crate) const POSITIONS: &str = "_lakehead/positions/";

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) root: String,
    pub(crate) options: Options,
    pub(crate) files: FileOptions,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) commits: Commits,
    pub(crate) cx: ReadContext,
}

impl Site {
    pub(crate) fn new(table: &TableDefinition, cx: &ReadContext) -> Result<Arc<Self>> {
        let (root, files) = (Delta::root_of(table)?, FileOptions::new(&table.options)?);
        let store = files.access.store(&root, cx)?;
        let commits = Commits::new(&root, Arc::clone(&store));
        Ok(Arc::new(Self {
            root,
            options: table.options.clone(),
            files,
            store,
            commits,
            cx: cx.clone(),
        }))
    }

    /// Whether there is a folder at this path below the table's.
    pub(crate) async fn has(&self, folder: &str) -> Result<bool> {
        let kind = self.store.kind(&format!("{}{folder}", self.root)).await;
        Ok(if_found(kind)? == Some(Kind::Folder))
    }

    /// Removes files that no commit names. What cannot be removed now goes once it is an orphan.
    pub(crate) async fn discard(&self, files: &[FileAction]) {
        let paths: Vec<_> = files
            .iter()
            .filter_map(|it| it.path(&self.root).ok())
            .collect();
        let _ = self.store.remove(&paths, &self.root).await;
    }

    /// The folder that the option `log` names.
    pub(crate) fn chosen_log(&self) -> Result<Option<String>> {
        let Some(folder) = self.options.get("log") else {
            return Ok(None);
        };
        match lakehead_store::absolute(folder)? {
            url if is_url(&url) => Err(Error::invalid(
                "the option log must name a folder on a local disk",
            )),
            path => Ok(Some(format!("{}/", path.trim_end_matches('/')))),
        }
    }

    /// The folder of a log, given what the table's properties say.
    pub(crate) fn log_folder(&self, recorded: &str) -> String {
        match recorded.starts_with('/') {
            true => recorded.to_owned(),
            false => format!("{}{recorded}", self.root),
        }
    }

    /// The table's location as a log that lies elsewhere records it, whatever links lead there.
    pub(crate) fn canonical(&self) -> String {
        let resolved = (!is_url(&self.root))
            .then(|| std::fs::canonicalize(&self.root).ok())
            .flatten();
        resolved.map_or_else(|| self.root.clone(), |it| format!("{}/", it.display()))
    }
}

//! A folder as a table format: tasks stage whole files, and one numbered record commits them.

mod draft;
mod existing;
mod replaced;
mod snapshot;
mod walk;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{ReadContext, Result, TableDefinition};
use lakehead_formats::Format;
use lakehead_table::{At, Snapshot, TableFormat, TableLocation, rerun};

use self::snapshot::FolderSnapshot;
use crate::tree::{Root, Tree};

/// A folder of Parquet, ORC, CSV or JSON files that is to be written. It need not exist.
#[derive(Clone)]
pub struct Folder {
    location: Arc<TableLocation>,
    root: Arc<Root>,
    /// The format that the user named.
    format: Option<Format>,
    definition: Arc<TableDefinition>,
}

impl Folder {
    pub(crate) async fn new(
        table: &TableDefinition,
        format: Option<Format>,
        cx: &ReadContext,
    ) -> Result<Self> {
        let location = Arc::new(TableLocation::new(table, cx)?);
        let root = Arc::new(Root::for_writing(&table.location, &location.files.access, cx).await?);
        Ok(Self {
            location,
            root,
            format,
            definition: Arc::new(table.clone()),
        })
    }
}

impl TableFormat for Folder {
    fn location(&self) -> &TableLocation {
        &self.location
    }

    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>> {
        async move {
            let tree = match at {
                At::Statement => Tree::open(&self.root, &self.location.cx).await?,
                At::Latest | At::Version(_) => rerun(|| Tree::latest(&self.root)).await?,
            };
            if at == At::Statement {
                tree.view.head.remember_listings();
            }
            let number = match at {
                At::Version(version) => version.unwrap_or(0),
                At::Latest | At::Statement => tree.view.head.number,
            };
            Ok(Arc::new(FolderSnapshot::new(self.clone(), tree, number)) as _)
        }
        .boxed()
    }
}

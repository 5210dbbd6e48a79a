//! A table's folder, as the table layer sees it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result, TableDefinition, Version};
use lakehead_store::{Access, if_found, option_names, unique_id};
use lakehead_table::{
    At, ON_CHANGE, OpenFormat, Snapshot, TableFormat, TableLocation, Vacant, VersionedFormat,
    VersionedSnapshot, VersionedSource, numbered, pinned,
};

use crate::log::{FOLDER, Log};
use crate::new_table::NewDelta;
use crate::snapshot::DeltaSnapshot;

/// One Delta table, which need not exist.
pub struct Delta(Log);

impl OpenFormat for Delta {
    const NAME: &str = "delta";
    const OPTIONS: &[&str] = option_names![["compression", ON_CHANGE], Access::OPTIONS];

    type Source = VersionedSource<Self>;

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self(Log::new(TableLocation::new(table, cx)?)))
    }
}

impl TableFormat for Delta {
    fn location(&self) -> &TableLocation {
        &self.0.location
    }

    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>> {
        async move {
            let found = match at {
                At::Latest => if_found(self.load(None).await)?,
                At::Statement => if_found(pinned(self).await)?,
                At::Version(None) => None,
                At::Version(version) => Some(self.load(version).await?),
            };
            Ok(found.map_or_else(|| self.vacant(unique_id()), |snapshot| snapshot as _))
        }
        .boxed()
    }
}

impl VersionedFormat for Delta {
    fn exists(&self) -> BoxFuture<'_, Result<bool>> {
        self.0.location.has_folder(FOLDER).boxed()
    }

    fn load(&self, version: Option<u64>) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        async move {
            let missing = || {
                Error::not_found(format!(
                    "{} has no commit in {FOLDER}, so it is not a Delta table.",
                    self.0.location.root
                ))
                .with_hint("Check the path.")
            };
            let snapshot = match DeltaSnapshot::load(&self.0, version).await {
                // The checkpoint that was listed has given way to a later one.
                Err(error) if *error.kind() == ErrorKind::Conflict => {
                    DeltaSnapshot::load(&self.0, version).await
                }
                outcome => outcome,
            };
            Ok(Arc::new(snapshot?.ok_or_else(missing)?) as _)
        }
        .boxed()
    }

    fn as_of(&self, version: Version) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        numbered(self, version).boxed()
    }

    fn vacant(&self, id: String) -> Arc<dyn Snapshot> {
        Arc::new(Vacant(NewDelta {
            log: self.0.clone(),
            id,
        }))
    }
}

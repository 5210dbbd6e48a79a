//! A table's folder, or one of its metadata files, as the table layer sees it.

use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    Error, ErrorKind, PARTITIONING, REFERENCE, ReadContext, Result, TableDefinition, Version,
};
use lakehead_store::{Access, absolute, if_found, is_url, option_names, unique_id};
use lakehead_table::{
    At, ON_CHANGE, OpenFormat, Snapshot, TableFormat, TableLocation, Vacant, VersionedFormat,
    VersionedSnapshot, VersionedSource, pinned,
};

use crate::locate;
use crate::metadata::{MAIN, moment_of};
use crate::new_table::NewIceberg;
use crate::snapshot::IcebergSnapshot;
use crate::table::{Folder, Table};
use crate::timeline::Entry;

/// One Iceberg table, which need not exist.
pub struct Iceberg(Arc<Folder>);

impl Iceberg {
    /// The branch or the tag that it was opened at, unless that is the main branch.
    fn reference(&self) -> Option<&str> {
        self.0
            .location
            .options
            .get(REFERENCE)
            .filter(|&name| name != MAIN)
    }

    /// The snapshot of a version, or of the latest.
    async fn numbered(&self, version: Option<u64>) -> Result<IcebergSnapshot> {
        let mut table = self.0.latest().await?;
        loop {
            let failure = match (self.reference(), version) {
                (Some(name), _) => named(&table, name).await,
                (None, Some(version)) => IcebergSnapshot::at(&table, version).await,
                (None, None) => IcebergSnapshot::latest(&table).await,
            };
            let failure = match failure {
                Err(error) if *error.kind() == ErrorKind::Conflict && version.is_none() => error,
                outcome => return outcome,
            };
            // A manifest list is missing: a vacuum has overtaken the metadata file, unless that is still the latest.
            let earlier = std::mem::replace(&mut table, self.0.latest().await?);
            if earlier.file.path == table.file.path {
                return Err(failure.with_kind(ErrorKind::Damaged));
            }
        }
    }

    /// The snapshot that a user names.
    async fn chosen(&self, version: Version) -> Result<IcebergSnapshot> {
        let name = self
            .0
            .file
            .clone()
            .unwrap_or_else(|| self.0.location.identity());
        let table = &self.0.location.cx.snapshot(&name, self.0.latest()).await?;
        let entry = match (version, self.reference()) {
            (Version::Latest, None) => return IcebergSnapshot::latest(table).await,
            (Version::Latest, Some(name)) => return named(table, name).await,
            (Version::Number(number), None)
                if table.metadata().reference(&number.to_string()).is_ok() =>
            {
                return named(table, &number.to_string()).await;
            }
            (Version::Number(label), None) => table.labelled(label).await?,
            (Version::AsOf(time), None) => current_at(table, time).await?,
            _ => {
                return Err(
                    Error::invalid("a branch or a tag cannot be read as of a version.")
                        .with_hint("Name only one.")
                        .at(&table.file.path),
                );
            }
        };
        IcebergSnapshot::new(table, Some(Arc::clone(&entry)), entry.schema_id).await
    }
}

/// A tag in its own columns, or a branch in today's.
async fn named(table: &Arc<Table>, name: &str) -> Result<IcebergSnapshot> {
    let reference = table
        .metadata()
        .reference(name)
        .map_err(|error| error.at(&table.file.path))?;
    let entry = table.snapshot(reference.snapshot_id)?;
    IcebergSnapshot::new(
        table,
        Some(Arc::clone(&entry)),
        entry.schema_id.filter(|_| reference.is_tag()),
    )
    .await
}

async fn current_at(table: &Arc<Table>, time: SystemTime) -> Result<Entry> {
    let found = match table
        .metadata()
        .snapshot_log
        .iter()
        .rfind(|moment| moment_of(moment.timestamp_ms) <= time)
    {
        Some(moment) => table.file.timeline.snapshot(moment.snapshot_id).cloned(),
        None => table.find_archived(|entry| entry.time() <= time).await?,
    };
    found.ok_or_else(|| {
        Error::invalid("the table has no snapshot that is so old.")
            .with_hint("DESCRIBE HISTORY lists its snapshots.")
            .at(&table.file.path)
    })
}

impl OpenFormat for Iceberg {
    const NAME: &str = "iceberg";
    const OPTIONS: &[&str] = option_names![
        ["compression", ON_CHANGE, PARTITIONING, REFERENCE],
        Access::OPTIONS
    ];

    type Source = VersionedSource<Self>;

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (mut folder, path) = (table.clone(), absolute(&table.location)?);
        let file = (locate::stem(&path).is_some() && !path.contains('*')).then_some(path);
        if let Some(file) = &file {
            folder.location = format!("{}/", locate::root_of(file));
        }
        Ok(Self(Folder::new(TableLocation::new(&folder, cx)?, file)))
    }
}

impl TableFormat for Iceberg {
    fn location(&self) -> &TableLocation {
        &self.0.location
    }

    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>> {
        async move {
            let found = match at {
                At::Latest => self.load(None).await,
                At::Statement => self.as_of(Version::Latest).await,
                At::Version(None) => return Ok(self.vacant(unique_id())),
                At::Version(version) => self.load(version).await,
            };
            match found {
                Err(error) if *error.kind() == ErrorKind::NotFound && self.0.file.is_none() => {
                    Ok(self.vacant(unique_id()))
                }
                outcome => Ok(outcome? as _),
            }
        }
        .boxed()
    }
}

impl VersionedFormat for Iceberg {
    fn exists(&self) -> BoxFuture<'_, Result<bool>> {
        async {
            match &self.0.file {
                Some(path) => Ok(locate::is_metadata(path)),
                None if self.0.location.keeper.is_some() => {
                    Ok(if_found(self.0.latest().await)?.is_some())
                }
                None => locate::is_table(&self.0.location).await,
            }
        }
        .boxed()
    }

    fn is_found_by_listing(&self) -> bool {
        is_url(&self.0.location.root) && self.0.file.is_none() && self.0.location.keeper.is_none()
    }

    fn load(&self, version: Option<u64>) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        async move { Ok(Arc::new(self.numbered(version).await?) as _) }.boxed()
    }

    fn as_of(&self, version: Version) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        match (version, self.reference(), &self.0.file) {
            (Version::Latest, None, None) => pinned(self).boxed(),
            _ => async move { Ok(Arc::new(self.chosen(version).await?) as _) }.boxed(),
        }
    }

    fn vacant(&self, id: String) -> Arc<dyn Snapshot> {
        Arc::new(Vacant(NewIceberg {
            folder: Arc::clone(&self.0),
            id,
        }))
    }
}

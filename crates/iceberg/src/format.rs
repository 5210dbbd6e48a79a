//! A table's folder, or one of its metadata files, as the table layer sees it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{REFERENCE, ReadContext, Result, TableDefinition, Version};
use lakehead_store::{Access, absolute, blocking, canonical, option_names};
use lakehead_table::{
    At, OpenFormat, Snapshot, TableFormat, TableLocation, VersionedFormat, VersionedSnapshot,
    VersionedSource,
};

use crate::error::read_only;
use crate::locate;
use crate::metadata::TableMetadata;
use crate::snapshot::IcebergSnapshot;

/// One Iceberg table. Its versions are the ids of its snapshots.
pub struct Iceberg {
    location: TableLocation,
    /// The metadata file, if the path named one.
    file: Option<String>,
}

impl Iceberg {
    /// The path of its metadata file, and what that says.
    async fn metadata(&self) -> Result<(String, Arc<TableMetadata>)> {
        let path = match &self.file {
            Some(path) => path.clone(),
            None => locate::latest(&self.location).await?,
        };
        let bytes = self.location.store.read(&path).await?;
        blocking(move || match TableMetadata::parse(&path, &bytes) {
            Ok(table) => Ok((path, Arc::new(table))),
            Err(error) => Err(error.in_file(&path)),
        })
        .await
    }

    async fn snapshot_in(
        &self,
        (path, table): (String, Arc<TableMetadata>),
        version: Version,
    ) -> Result<Arc<dyn VersionedSnapshot>> {
        let (entry, schema) = table
            .choose(version, self.location.options.get(REFERENCE))
            .map_err(|error| error.at(&path))?;
        let id = entry.map(|entry| entry.snapshot_id);
        let mut snapshot = IcebergSnapshot::new(&self.location, &table, id, schema)
            .map_err(|error| error.at(&path))?;
        if let Some(entry) = entry {
            snapshot.load(entry, &path).await?;
        }
        Ok(Arc::new(snapshot))
    }
}

impl OpenFormat for Iceberg {
    const NAME: &str = "iceberg";
    const OPTIONS: &[&str] = option_names![[REFERENCE], Access::OPTIONS];

    type Source = VersionedSource<Self>;

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let (mut folder, path) = (table.clone(), absolute(&table.location)?);
        let file = (locate::stem(&path).is_some() && !path.contains('*')).then_some(path);
        if let Some(file) = &file {
            folder.location = format!("{}/", locate::root_of(file));
        }
        Ok(Self {
            location: TableLocation::new(&folder, cx)?,
            file,
        })
    }
}

impl TableFormat for Iceberg {
    fn location(&self) -> &TableLocation {
        &self.location
    }

    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>> {
        let snapshot = match at {
            At::Latest => self.load(None),
            At::Statement => self.as_of(Version::Latest),
            At::Version(version) => self.load(version),
        };
        snapshot.map(|snapshot| Ok(snapshot? as _)).boxed()
    }
}

impl VersionedFormat for Iceberg {
    fn exists(&self) -> BoxFuture<'_, Result<bool>> {
        async {
            let Some(path) = &self.file else {
                return locate::is_table(&self.location).await;
            };
            // Any JSON may have such a name.
            let name = path.rsplit('/').next().and_then(locate::stem);
            Ok(name.and_then(locate::number).is_some())
        }
        .boxed()
    }

    fn load(&self, version: Option<u64>) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        async move {
            self.snapshot_in(
                self.metadata().await?,
                version.map_or(Version::Latest, Version::Number),
            )
            .await
        }
        .boxed()
    }

    fn as_of(&self, version: Version) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        async move {
            let name = self
                .file
                .clone()
                .unwrap_or_else(|| canonical(&self.location.root));
            self.snapshot_in(
                self.location.cx.snapshot(&name, self.metadata()).await?,
                version,
            )
            .await
        }
        .boxed()
    }

    fn vacant(&self, _: String) -> Result<Arc<dyn Snapshot>> {
        Err(read_only(&self.location))
    }
}

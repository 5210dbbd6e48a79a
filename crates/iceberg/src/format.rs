//! A table's folder, or one of its metadata files, as the table layer sees it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use lakehead_connector::{
    Error, Inference, REFERENCE, ReadContext, Result, TableDefinition, Version,
};
use lakehead_store::{Access, absolute, blocking, canonical, is_url, option_names};
use lakehead_table::{
    At, OpenFormat, Snapshot, TableFormat, TableLocation, VersionedFormat, VersionedSnapshot,
    VersionedSource,
};

use crate::error::read_only;
use crate::locate::{self, Candidate};
use crate::metadata::TableMetadata;
use crate::paths::Paths;
use crate::snapshot::IcebergSnapshot;

/// One Iceberg table. Its versions are the ids of its snapshots.
pub struct Iceberg {
    location: TableLocation,
    /// The metadata file, if the path named one.
    file: Option<String>,
    /// Whether a look at its folder would cost a request, and the reader of plain folders is about to list that anyway.
    is_found_by_listing: bool,
}

impl Iceberg {
    /// The path of its metadata file, and what that says.
    async fn metadata(&self) -> Result<(String, Arc<TableMetadata>)> {
        if let Some(path) = &self.file {
            return Ok((path.clone(), self.read(path).await?));
        }
        let (root, candidates) = (
            &self.location.root,
            locate::candidates(&self.location).await?,
        );
        let tables = try_join_all(
            candidates
                .iter()
                .map(|candidate| self.read(&candidate.path)),
        )
        .await?;
        let Some((Candidate { path, is_hinted }, table)) = candidates
            .into_iter()
            .zip(tables)
            .max_by_key(|(_, table)| table.last_updated_ms)
        else {
            return Err(Error::not_found(format!(
                "{root} has no metadata file, so it is not an Iceberg table."
            ))
            .with_hint("Check the path."));
        };
        if !is_hinted {
            self.location.cx.warn(format!("reading {path}, which has the highest number. Only the table's catalog knows that it was committed."));
        }
        Ok((path, table))
    }

    async fn read(&self, path: &str) -> Result<Arc<TableMetadata>> {
        let (bytes, path) = (self.location.store.read(path).await?, path.to_owned());
        blocking(move || {
            TableMetadata::parse(&path, &bytes)
                .map(Arc::new)
                .map_err(|error| error.in_file(&path))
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
        let mut snapshot = IcebergSnapshot::new(
            Paths::new(&self.location, &table, &path),
            &table,
            id,
            schema,
        )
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
        let is_remote = is_url(&path);
        let file = (locate::stem(&path).is_some() && !path.contains('*')).then_some(path);
        if let Some(file) = &file {
            folder.location = format!("{}/", locate::root_of(file));
        }
        Ok(Self {
            location: TableLocation::new(&folder, cx)?,
            is_found_by_listing: is_remote
                && table.inference == Inference::Sample
                && table.columns.is_empty()
                && table.options.get(REFERENCE).is_none(),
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
            match &self.file {
                Some(path) => Ok(locate::is_metadata(path)),
                None if self.is_found_by_listing => Ok(false),
                None => locate::is_table(&self.location).await,
            }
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

//! S3, Azure and GCS. They differ only in how a client is set up, and in how they refuse.

mod aws;
#[cfg(feature = "azure")]
mod azure;
mod client;
mod errors;
#[cfg(feature = "gcs")]
mod gcs;
mod http;
mod object;
mod options;
mod s3;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::Result;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};
use tokio::runtime::{self, Handle};

pub use self::aws::Aws;
use self::client::{Client, Connection};
use self::errors::{explain, missing};
use self::object::Object;
use crate::location::Cloud;
use crate::{Access, Entry, FlatPage, Kind, OpenFile, Stamp, Store, if_found};

/// How many listings or copies are under way at once.
const REQUESTS: usize = 64;
/// The most keys that S3 deletes in one request.
const BATCH_KEYS: usize = 1000;
/// A larger file is uploaded in parts of this size.
const PART_BYTES: usize = 16 << 20;
/// The pauses between conditional writes that clash, each twice the last.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The most clients that are kept for their open connections.
const MAX_SHARED: usize = 64;

pub(crate) struct Bucket(Arc<Connection>);

impl Bucket {
    /// A client's connections belong to the runtime that made them, so each runtime has its own.
    pub(crate) fn shared(cloud: Cloud, name: &str, access: Access) -> Arc<Self> {
        type Key = (Option<runtime::Id>, Cloud, String, Access);
        static SHARED: LazyLock<Mutex<HashMap<Key, Arc<Bucket>>>> = LazyLock::new(Mutex::default);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.len() > MAX_SHARED {
            shared.clear();
        }
        let key = (
            Handle::try_current().ok().map(|runtime| runtime.id()),
            cloud,
            name.to_owned(),
            access.clone(),
        );
        let new = || Arc::new(Self(Arc::new(Connection::new(cloud, name, access))));
        Arc::clone(shared.entry(key).or_insert_with(new))
    }

    /// Runs a request on the key of `path`.
    async fn request<T, F>(&self, path: &str, send: impl FnOnce(Client, Path) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        send(self.0.client().await?, key(path)?)
            .await
            .map_err(|error| explain(path, &error))
    }

    async fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let list =
            |client: Client, key| async move { client.list_with_delimiter(Some(&key)).await };
        let (listed, own_key) = (self.request(folder, list).await?, key(folder)?);
        let entry = |key: &Path, kind| {
            Some(Entry {
                name: key.filename()?.to_owned(),
                kind: Ok(kind),
            })
        };
        // Consoles mark a folder with an empty object of its name.
        let files = listed
            .objects
            .iter()
            .filter(|object| object.location != own_key);
        let files = files.filter_map(|object| entry(&object.location, Kind::File(stamp(object))));
        let folders = listed
            .common_prefixes
            .iter()
            .filter_map(|prefix| entry(prefix, Kind::Folder));
        let mut entries: Vec<_> = folders.chain(files).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    async fn page(&self, folder: &str, max_keys: Option<usize>) -> Result<(FlatPage, bool)> {
        let own_key = key(folder)?;
        let prefix = if own_key.as_ref().is_empty() {
            String::new()
        } else {
            format!("{own_key}/")
        };
        let mut page_token = None;
        let page = loop {
            let options = PaginatedListOptions {
                max_keys,
                page_token,
                ..PaginatedListOptions::default()
            };
            let page = self
                .request(folder, async |client, _| {
                    client.list_paginated(Some(&prefix), options).await
                })
                .await?;
            // Among a versioned bucket's deleted keys, a page can be empty and not be the last.
            page_token = page.page_token.clone().filter(|token| !token.is_empty());
            if page_token.is_none() || !page.result.objects.is_empty() {
                break page;
            }
        };
        let below = |object: &ObjectMeta| {
            Some((
                object.location.as_ref().strip_prefix(&prefix)?.to_owned(),
                stamp(object),
            ))
        };
        let files = page.result.objects.iter().filter_map(below).collect();
        Ok((
            FlatPage {
                files,
                is_whole: page.page_token.is_none(),
            },
            !page.result.objects.is_empty(),
        ))
    }

    async fn upload(client: Client, key: Path, bytes: Bytes) -> object_store::Result<()> {
        if bytes.len() <= PART_BYTES {
            return client.put(&key, bytes.into()).await.map(drop);
        }
        let mut upload = client.put_multipart(&key).await?;
        let parts = bytes
            .chunks(PART_BYTES)
            .map(|part| upload.put_part(bytes.slice_ref(part).into()));
        let outcome = match futures::future::try_join_all(parts.collect::<Vec<_>>()).await {
            Ok(_) => upload.complete().await.map(drop),
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            // Parts that are left behind are billed. The first error is the one to report.
            let _ = upload.abort().await;
        }
        outcome
    }

    /// S3 answers 412 if the key is taken, and 409 if the request clashed with another, which may
    /// leave the key free. The library has one error for both, and only a 412's wraps a second.
    /// The other clouds refuse only a key that is taken.
    async fn create(&self, client: Client, key: Path, bytes: Bytes) -> object_store::Result<bool> {
        use object_store::Error as Failure;
        let mut pause = FIRST_PAUSE;
        loop {
            let put = client.put_opts(&key, bytes.clone().into(), PutMode::Create.into());
            match put.await {
                Err(Failure::AlreadyExists { source, .. })
                    if source.is::<Failure>() || self.0.cloud != Cloud::S3 =>
                {
                    return Ok(false);
                }
                Err(Failure::Precondition { .. }) => return Ok(false),
                Err(Failure::AlreadyExists { .. }) if pause <= LONGEST_PAUSE => {}
                outcome => return outcome.map(|_| true),
            }
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }

    async fn delete(&self, path: &str) -> Result<()> {
        unless_gone(
            self.request(path, |client, key| async move { client.delete(&key).await })
                .await,
        )
    }

    async fn delete_all(&self, paths: &[String]) -> Result<()> {
        // One batch at a time, since each of its keys counts towards the bucket's rate limit.
        for batch in paths.chunks(BATCH_KEYS) {
            let keys: Vec<Path> = batch.iter().map(|path| key(path)).collect::<Result<_>>()?;
            let keys = stream::iter(keys).map(Ok).boxed();
            let deleted = self.0.client().await?.delete_stream(keys);
            if deleted.try_collect::<Vec<_>>().await.is_err() {
                // Keys fail singly, and are not retried. Alone, one either goes or is named.
                let deletes: Vec<_> = batch.iter().map(|path| self.delete(path)).collect();
                all(deletes).await?;
            }
        }
        Ok(())
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        use object_store::Error as Failure;
        let from = key(from)?;
        let copy = async |client: Client, to| match client.copy(&from, &to).await {
            // On GCS the library never copies over a file. One that is there is from an earlier try of this move.
            Err(Failure::AlreadyExists { .. } | Failure::Precondition { .. })
                if self.0.cloud == Cloud::Gcs =>
            {
                Ok(())
            }
            outcome => outcome,
        };
        unless_gone(self.request(to, copy).await)
    }
}

impl Store for Bucket {
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>> {
        let listings: Vec<_> = folders.iter().map(|folder| self.entries(folder)).collect();
        stream::iter(listings).buffered(REQUESTS).collect().boxed()
    }

    fn list_flat<'a>(&'a self, folder: &'a str) -> Option<BoxFuture<'a, Result<FlatPage>>> {
        Some(async move { Ok(self.page(folder, None).await?.0) }.boxed())
    }

    /// A listing comes first: most paths are folders, and unlike `HEAD` it says why it failed.
    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        let find = async move {
            if self.page(path, Some(1)).await?.1 || key(path)?.as_ref().is_empty() {
                return Ok(Kind::Folder);
            }
            if path.ends_with('/') {
                return Err(missing(path));
            }
            let head = self.request(path, |client, key| async move { client.head(&key).await });
            Ok(Kind::File(stamp(&head.await?)))
        };
        find.boxed()
    }

    fn open<'a>(
        &'a self,
        path: &'a str,
        listed: Stamp,
    ) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        let open = async move {
            Ok(Box::new(Object {
                connection: Arc::clone(&self.0),
                key: key(path)?,
                path: path.to_owned(),
                listed,
            }) as _)
        };
        open.boxed()
    }

    fn read<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Bytes>> {
        self.request(path, |client, key| async move {
            client.get(&key).await?.bytes().await
        })
        .boxed()
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        self.request(path, |client, key| Self::upload(client, key, bytes))
            .boxed()
    }

    /// An upload in parts cannot be conditional, so it looks first.
    fn put_new<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        if bytes.len() <= PART_BYTES {
            return crate::store::create(self, path, bytes).boxed();
        }
        async move {
            match crate::if_found(self.kind(path).await)? {
                Some(_) => Err(crate::store::taken(path)),
                None => self.put(path, bytes).await,
            }
        }
        .boxed()
    }

    fn put_if_absent<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<bool>> {
        self.request(path, |client, key| self.create(client, key, bytes))
            .boxed()
    }

    fn rename<'a>(&'a self, moves: &'a [(String, String)]) -> BoxFuture<'a, Result<()>> {
        let rename = async move {
            for batch in moves.chunks(BATCH_KEYS) {
                let copies: Vec<_> = batch
                    .iter()
                    .map(|pair| self.copy(&pair.0, &pair.1))
                    .collect();
                all(copies).await?;
                let copied: Vec<_> = batch.iter().map(|pair| pair.0.clone()).collect();
                self.delete_all(&copied).await?;
            }
            Ok(())
        };
        rename.boxed()
    }

    fn remove<'a>(&'a self, paths: &'a [String], _: &'a str) -> BoxFuture<'a, Result<()>> {
        self.delete_all(paths).boxed()
    }

    fn list_after<'a>(
        &'a self,
        folder: &'a str,
        start: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let list = async move {
            let (own_key, offset) = (key(folder)?, key(&format!("{folder}{start}"))?);
            let listed = |client: Client, key| {
                client
                    .list_with_offset(Some(&key), &offset)
                    .try_collect::<Vec<_>>()
            };
            let entry = |object: &ObjectMeta| {
                let mut below = object.location.prefix_match(&own_key)?;
                let name = below.next()?.as_ref().to_owned();
                let kind = below
                    .next()
                    .map_or(Kind::File(stamp(object)), |_| Kind::Folder);
                Some(Entry {
                    name,
                    kind: Ok(kind),
                })
            };
            let mut entries: Vec<_> = self
                .request(folder, listed)
                .await?
                .iter()
                .filter_map(entry)
                .collect();
            // Not every server skips them.
            entries.retain(|entry| entry.name.as_str() > start);
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            entries.dedup_by(|a, b| a.name == b.name);
            Ok(entries)
        };
        list.boxed()
    }
}

async fn all(requests: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(requests)
        .buffer_unordered(REQUESTS)
        .try_collect()
        .await
}

fn unless_gone(outcome: Result<()>) -> Result<()> {
    if_found(outcome).map(drop)
}

/// The key in `s3://bucket/key`, exactly as it is written.
fn key(path: &str) -> Result<Path> {
    Path::parse(path.splitn(4, '/').nth(3).unwrap_or_default())
        .map_err(|error| explain(path, &error.into()))
}

fn stamp(object: &ObjectMeta) -> Stamp {
    match &object.e_tag {
        Some(tag) => Stamp::tagged(object.size, tag.trim_matches('"').as_bytes()),
        None => Stamp::of_size(object.size),
    }
}

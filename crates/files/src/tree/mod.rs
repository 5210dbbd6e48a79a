//! The folders and files that belong to a table, as one statement sees them.

mod flat;
mod frontier;
mod glance;
mod listing;
mod root;
mod spark_log;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future;
use lakehead_connector::{Counter, Error, ErrorKind, ReadContext, Result};
use lakehead_formats::{Format, Naming};
use lakehead_store::{Access, Entry, Glob, Kind, Store, absolute, canonical, if_found, is_url};
use lakehead_table::foreign;
use tokio::sync::OnceCell;

use self::flat::Prefetched;
pub(crate) use self::frontier::Frontier;
use self::glance::Glance;
pub(crate) use self::listing::{Candidate, Listing};
pub(crate) use self::root::Root;
use self::root::Scope;
use self::spark_log::SparkLog;
use crate::commit::{Head, Log, View};

/// Lists a table's folders as of one commit, and leaves out all that is not the table's.
pub(crate) struct Tree {
    pub(crate) root: Arc<Root>,
    pub(crate) log: Log,
    pub(crate) view: View,
    top: OnceCell<Top>,
    prefetched: Prefetched,
    /// How many rounds of listing have ended, and how many of them are confirmed.
    listed: AtomicU64,
    confirmed: AtomicU64,
}

/// The root folder, which says how to read the rest.
struct Top {
    entries: Vec<Entry>,
    spark_log: Option<SparkLog>,
}

impl Tree {
    /// The table as the statement of `cx` sees it.
    pub(crate) async fn open(root: &Arc<Root>, cx: &ReadContext) -> Result<Self> {
        let log = Log {
            store: Arc::clone(&root.store),
            root: root.folder.clone(),
        };
        let head = match root.is_file() {
            true => Arc::default(),
            false => {
                cx.snapshot(&canonical(&root.folder), Head::read(&log))
                    .await?
            }
        };
        Ok(Self {
            root: Arc::clone(root),
            view: View::new(head, &root.folder),
            log,
            top: OnceCell::new(),
            prefetched: Prefetched::default(),
            listed: 0.into(),
            confirmed: 0.into(),
        })
    }

    /// Finds a table and opens it. On a distant store, what is likely a folder is listed at once, unless a
    /// catalog lists its partitions.
    pub(crate) async fn find(
        location: &str,
        format: Option<Format>,
        in_catalog: bool,
        access: &Access,
        cx: &ReadContext,
    ) -> Result<Self> {
        let (path, name) = (
            absolute(location)?,
            location.rsplit('/').next().unwrap_or_default(),
        );
        let looks_like_a_folder =
            Glob::split(location).is_none() && Naming::of(name) == Naming::Silent;
        let glance = match is_url(&path) && looks_like_a_folder && !in_catalog {
            true => Glance::at(&path, access, cx).await?,
            false => Glance::Nothing,
        };
        let mut root = match glance {
            Glance::Nothing => Root::find(location, format, access, cx).await?,
            _ => Root::of_kind(location, Some(Kind::Folder), format, access, cx)?,
        };
        root.in_catalog = in_catalog;
        let tree = Self::open(&Arc::new(root), cx).await?;
        // A listing may come before the look at the log only if nothing was ever committed.
        if let (Glance::Entries(entries), 0) = (glance, tree.view.head.number) {
            cx.metrics().add(Counter::FoldersListed, 1);
            tree.prefetched.put(tree.root.folder.clone(), entries);
        }
        Ok(tree)
    }

    /// The table as it is now.
    pub(crate) async fn latest(root: &Arc<Root>) -> Result<Self> {
        Self::open(root, &ReadContext::default()).await
    }

    /// Says that everything under these folders is about to be listed.
    pub(crate) async fn prefetch(&self, folders: &[&str], cx: &ReadContext) -> Result<()> {
        if matches!(self.root.scope, Scope::Everything) {
            cx.metrics().add(
                Counter::FoldersListed,
                self.prefetched.fetch(self.store(), folders).await?,
            );
        }
        Ok(())
    }

    /// Lists folders that may be asked for soon, each with whether all that is under it will be. What fails
    /// here is for that later listing to report.
    pub(crate) async fn list_ahead(&self, mut folders: Vec<(String, bool)>, cx: &ReadContext) {
        folders.retain(|(folder, _)| !self.prefetched.has(folder));
        let (whole, plain): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| folder.1);
        let whole: Vec<_> = whole.iter().map(|folder| folder.0.as_str()).collect();
        let plain: Vec<_> = plain.into_iter().map(|folder| folder.0).collect();
        cx.metrics().add(Counter::FoldersListed, plain.len());
        let (_, listed) = future::join(self.prefetch(&whole, cx), self.store().list(&plain)).await;
        for (folder, entries) in plain.into_iter().zip(listed) {
            if let Ok(entries) = entries {
                self.prefetched.put(folder, entries);
            }
        }
    }

    /// Lists the folders concurrently. Their files count only once [`Tree::confirm`] has passed.
    pub(crate) async fn list(&self, folders: &[String], cx: &ReadContext) -> Result<Vec<Listing>> {
        // A table whose partitions a catalog lists never has its root listed.
        let top = match folders.contains(&self.root.folder) {
            true => Some(self.top.get_or_try_init(|| self.read_top(cx)).await?),
            false => self.top.get(),
        };
        let known = |folder: &String| match top {
            Some(top) if *folder == self.root.folder => Some(top.entries.clone()),
            _ => self.prefetched.take(folder),
        };
        let known: Vec<_> = folders.iter().map(known).collect();
        let unknown: Vec<_> = folders
            .iter()
            .zip(&known)
            .filter(|pair| pair.1.is_none())
            .map(|pair| pair.0.clone())
            .collect();
        cx.metrics().add(Counter::FoldersListed, unknown.len());
        let mut listed = self.list_anywhere(&unknown, cx).await?.into_iter();

        let mut listings = Vec::with_capacity(folders.len());
        for (folder, known) in folders.iter().zip(known) {
            let entries = known
                .map(Ok)
                .or_else(|| listed.next())
                .unwrap_or(Ok(Vec::new()));
            let mut entries = match entries {
                Ok(entries) => entries,
                Err(error) => self.missing(folder, error, cx).await?,
            };
            foreign::check_folder(self.root.store_of(folder, cx)?.as_ref(), folder, &entries)
                .await?;
            if let Some(log) = top.and_then(|top| top.spark_log.as_ref()) {
                entries = log.committed(folder, entries);
            }
            self.view.lay_over(folder, &mut entries);
            if let Some(below) = folder.strip_prefix(&self.root.folder) {
                self.view.head.note_listing(below, &entries);
            }
            listings.push(Listing::new(self, folder, entries)?);
        }
        self.listed.fetch_add(1, Ordering::SeqCst);
        Ok(listings)
    }

    /// Checks that no commit has taken files from under the listings so far, and leaves out of
    /// these what later commits added.
    pub(crate) async fn confirm(&self, listings: &mut [Listing]) -> Result<()> {
        let listed = self.listed.load(Ordering::SeqCst);
        let has_news = !listings.is_empty() || self.confirmed.load(Ordering::SeqCst) < listed;
        if has_news && !self.root.is_file() {
            let is_later = self.view.confirm(&self.log).await?;
            self.confirmed.fetch_max(listed, Ordering::SeqCst);
            listings
                .iter_mut()
                .for_each(|listing| listing.files.retain(|file| !is_later(file.name())));
        }
        Ok(())
    }

    /// The file at `path`, or `None` if that is a folder.
    pub(crate) async fn file(&self, path: &str, cx: &ReadContext) -> Result<Option<Candidate>> {
        let Kind::File(stamp) = self.root.store_of(path, cx)?.kind(path).await? else {
            return Ok(None);
        };
        let naming = self.root.naming(path.rsplit('/').next().unwrap_or(path));
        Ok(Some(Candidate {
            path: path.to_owned(),
            staged: None,
            stamp,
            naming,
        }))
    }

    /// Whether only the files in a log of Spark's count. It is known once the root was listed.
    pub(crate) fn follows_spark(&self) -> bool {
        self.top.get().is_some_and(|top| top.spark_log.is_some())
    }

    fn store(&self) -> &dyn Store {
        self.root.store.as_ref()
    }

    async fn list_anywhere(
        &self,
        folders: &[String],
        cx: &ReadContext,
    ) -> Result<Vec<Result<Vec<Entry>>>> {
        let mut listed = Vec::with_capacity(folders.len());
        for alike in folders.chunk_by(|a, b| lakehead_store::origin(a) == lakehead_store::origin(b))
        {
            listed.extend(self.root.store_of(&alike[0], cx)?.list(alike).await);
        }
        Ok(listed)
    }

    /// The entries of a folder that could not be listed.
    async fn missing(&self, folder: &str, error: Error, cx: &ReadContext) -> Result<Vec<Entry>> {
        match error.kind() {
            // The commit has yet to make the folder, or has emptied it.
            ErrorKind::NotFound if self.view.head.record.is_pending() => Ok(Vec::new()),
            ErrorKind::NotFound if self.root.in_catalog => {
                cx.warn(format!("the partition {folder} has no folder"));
                Ok(Vec::new())
            }
            ErrorKind::NotFound => {
                // A commit that emptied it is the better explanation.
                self.view.confirm(&self.log).await.map(drop)?;
                Err(Error::conflict(format!(
                    "{folder} was listed, and is gone. Run the query again."
                )))
            }
            _ => Err(error),
        }
    }

    async fn read_top(&self, cx: &ReadContext) -> Result<Top> {
        let (store, folder) = (self.store(), &self.root.folder);
        if let Scope::File(name, stamp) = &self.root.scope {
            let entries = vec![Entry {
                name: name.clone(),
                kind: Ok(Kind::File(*stamp)),
            }];
            return Ok(Top {
                entries,
                spark_log: None,
            });
        }
        let entries = match self.prefetched.take(folder) {
            Some(entries) => Ok(entries),
            None => {
                cx.metrics().add(Counter::FoldersListed, 1);
                store.list_one(folder).await
            }
        };
        let entries = match self.root.exists {
            true => entries?,
            false => if_found(entries)?.unwrap_or_default(),
        };
        foreign::check_above(store, folder).await?;
        let spark_log = SparkLog::read(store, folder, &entries).await?;
        Ok(Top { entries, spark_log })
    }
}

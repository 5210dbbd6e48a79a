//! A store that records what is touched, and fails on request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use lakehead_store::{Entry, Kind, LocalDisk, OpenFile, Store};

/// The local disk, watched. Clones share what they have seen.
#[derive(Clone, Default)]
pub struct WatchedStore(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    listed: Vec<String>,
    opened: Vec<String>,
    failing: Option<String>,
}

impl WatchedStore {
    /// A context in which this store stands in for every other.
    pub fn context(&self) -> ReadContext {
        ReadContext::default().with_resource::<Arc<dyn Store>>(Arc::new(self.clone()))
    }

    /// The folders that were listed since the last call, sorted, each once.
    pub fn take_listed(&self) -> Vec<String> {
        distinct(&mut self.seen().listed)
    }

    /// The files that were opened since the last call, sorted, each once.
    pub fn take_opened(&self) -> Vec<String> {
        distinct(&mut self.seen().opened)
    }

    /// From now on, every call on a path that holds `part` fails.
    pub fn fail_on(&self, part: &str) {
        self.seen().failing = Some(part.to_owned());
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, path: &str) -> Result<()> {
        match self
            .seen()
            .failing
            .as_ref()
            .is_some_and(|part| path.contains(part))
        {
            true => Err(Error::new(
                ErrorKind::Io,
                format!("cannot read {path}: the store was told to fail"),
            )),
            false => Ok(()),
        }
    }
}

fn distinct(paths: &mut Vec<String>) -> Vec<String> {
    let mut paths = std::mem::take(paths);
    paths.sort();
    paths.dedup();
    paths
}

impl Store for WatchedStore {
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>> {
        self.seen().listed.extend_from_slice(folders);
        let check = |(listing, folder): (Result<_>, &String)| self.check(folder).and(listing);
        LocalDisk
            .list(folders)
            .map(move |it| it.into_iter().zip(folders).map(check).collect())
            .boxed()
    }

    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        LocalDisk
            .kind(path)
            .map(|kind| self.check(path).and(kind))
            .boxed()
    }

    fn open<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        self.seen().opened.push(path.to_owned());
        LocalDisk
            .open(path)
            .map(|file| self.check(path).and(file))
            .boxed()
    }
}

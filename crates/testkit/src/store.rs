//! A store that records what is touched, and fails on request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Error, ErrorKind, ReadContext, Result};
use lakehead_store::{Entry, Kind, LocalDisk, OpenFile, Stamp, Store};

/// The local disk, watched. Clones share what they have seen.
#[derive(Clone, Default)]
pub struct WatchedStore(Arc<Mutex<Seen>>);

/// What goes wrong at one step. Each file that is written, moved or removed is a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The step is not taken, and fails.
    Refuse,
    /// The step is taken, and fails all the same, as when a reply is lost.
    LoseReply,
    /// The step is not taken, and every call fails from then on, as if the process had died.
    Stop,
    /// The step is taken, and every call fails from then on.
    StopAfter,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Self; 4] = [Self::Refuse, Self::LoseReply, Self::Stop, Self::StopAfter];
}

#[derive(Default)]
struct Seen {
    listed: Vec<String>,
    opened: Vec<String>,
    failing: Option<String>,
    steps: usize,
    fault: Option<(usize, Fault)>,
}

impl WatchedStore {
    /// A context in which this store stands in for every other.
    pub fn context(&self) -> ReadContext {
        ReadContext::default().with_resource::<Arc<dyn Store>>(Arc::new(self.clone()))
    }

    /// The folders that were listed since the last call, sorted, each once. Lakehead's own are
    /// left out.
    pub fn take_listed(&self) -> Vec<String> {
        distinct(&mut self.seen().listed)
    }

    /// The data files that were opened since the last call, sorted, each once.
    pub fn take_opened(&self) -> Vec<String> {
        distinct(&mut self.seen().opened)
    }

    /// From now on, every call on a path that holds `part` fails.
    pub fn fail_on(&self, part: &str) {
        self.seen().failing = Some(part.to_owned());
    }

    /// Has `fault` strike at the step with this number, counted from 0.
    pub fn fail_at(&self, step: usize, fault: Fault) {
        self.seen().fault = Some((step, fault));
    }

    /// How many steps were asked for.
    pub fn steps(&self) -> usize {
        self.seen().steps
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
            true => Err(told_to_fail(path)),
            false => Ok(()),
        }
    }

    async fn step<T>(&self, path: &str, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        self.check(path)?;
        let fault = {
            let mut seen = self.seen();
            seen.steps += 1;
            seen.fault.filter(|(step, _)| step + 1 == seen.steps)
        };
        let Some((_, fault)) = fault else {
            return work.await;
        };
        if matches!(fault, Fault::Stop | Fault::StopAfter) {
            self.fail_on("");
        }
        if matches!(fault, Fault::LoseReply | Fault::StopAfter) {
            work.await?;
        }
        Err(told_to_fail(path))
    }
}

fn told_to_fail(path: &str) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("{path}: the store was told to fail."),
    )
}

fn distinct(paths: &mut Vec<String>) -> Vec<String> {
    let mut paths = std::mem::take(paths);
    paths.retain(|path| !path.contains("/_lakehead/"));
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
            .map(move |listings| listings.into_iter().zip(folders).map(check).collect())
            .boxed()
    }

    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        LocalDisk
            .kind(path)
            .map(|kind| self.check(path).and(kind))
            .boxed()
    }

    fn open<'a>(
        &'a self,
        path: &'a str,
        listed: Stamp,
    ) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        self.seen().opened.push(path.to_owned());
        LocalDisk
            .open(path, listed)
            .map(|file| self.check(path).and(file))
            .boxed()
    }

    fn read<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Bytes>> {
        LocalDisk
            .read(path)
            .map(|bytes| self.check(path).and(bytes))
            .boxed()
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        self.step(path, LocalDisk.put(path, bytes)).boxed()
    }

    fn put_if_absent<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<bool>> {
        self.step(path, LocalDisk.put_if_absent(path, bytes))
            .boxed()
    }

    fn rename<'a>(&'a self, moves: &'a [(String, String)]) -> BoxFuture<'a, Result<()>> {
        let each = async move {
            for one in moves.chunks(1) {
                self.step(&one[0].1, LocalDisk.rename(one)).await?;
            }
            Ok(())
        };
        each.boxed()
    }

    fn remove<'a>(&'a self, paths: &'a [String], root: &'a str) -> BoxFuture<'a, Result<()>> {
        let each = async move {
            for one in paths.chunks(1) {
                self.step(&one[0], LocalDisk.remove(one, root)).await?;
            }
            Ok(())
        };
        each.boxed()
    }
}

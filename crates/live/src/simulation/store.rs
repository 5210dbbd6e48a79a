//! A store with the faults of a disk and of S3 together: a file can be seen before it is durable, a
//! reply can be lost, and a request that failed can land later.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::{self, BoxFuture};
use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::{Entry, Kind, OpenFile, Stamp, Store, if_found};

use super::machine::{Fate, Process};

pub(super) const BUCKET: &str = "s3://simulated/";

#[derive(Default)]
pub(super) struct Objects {
    all: BTreeMap<String, Bytes>,
    unsynced: BTreeSet<String>,
    /// Requests to create a file that are still on their way.
    delayed: Vec<(String, Bytes)>,
}

impl Objects {
    fn set(&mut self, path: &str, bytes: Option<Bytes>) {
        match bytes {
            Some(bytes) => self.all.insert(path.to_owned(), bytes),
            None => self.all.remove(path),
        };
    }

    pub(super) fn land_delayed(&mut self) {
        for (path, bytes) in std::mem::take(&mut self.delayed) {
            if !self.all.contains_key(&path) {
                self.set(&path, Some(bytes));
            }
        }
    }

    pub(super) fn cut_power(&mut self, rng: &mut Rng) {
        for path in std::mem::take(&mut self.unsynced)
            .into_iter()
            .filter(|_| rng.bool())
        {
            self.set(&path, None);
        }
    }
}

impl Process {
    async fn create(&self, path: &str, bytes: Bytes, may_replace: bool) -> Result<bool> {
        let named = self.step(|machine, fate| {
            let (objects, is_taken) = (
                &mut machine.objects,
                fate == Fate::Done || machine.rng.bool(),
            );
            let is_new = !objects.all.contains_key(path);
            if is_taken && (is_new || may_replace) {
                objects.set(path, Some(bytes));
                objects.unsynced.extend(is_new.then(|| path.to_owned()));
            } else if !is_taken && !may_replace && machine.rng.bool() {
                objects.delayed.push((path.to_owned(), bytes));
            }
            Ok(is_new)
        });
        let is_new = named.await.map_err(failed)?;
        if is_new {
            self.sync(&[path[..=path.rfind('/').unwrap()].to_owned()])
                .await?;
        }
        Ok(is_new)
    }

    fn object(&self, path: &str) -> Result<Bytes> {
        let bytes = Process::read(self, |machine| Ok(machine.objects.all.get(path).cloned()))
            .map_err(failed)?;
        bytes.ok_or_else(|| Error::not_found(format!("{path} does not exist")))
    }

    fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let entry = |(path, bytes): (&String, &Bytes)| {
            Some(match path.strip_prefix(folder)?.split_once('/') {
                Some((name, _)) => (name.to_owned(), Kind::Folder),
                None => (
                    path[folder.len()..].to_owned(),
                    Kind::File(Stamp::of_size(bytes.len() as u64)),
                ),
            })
        };
        let entries: BTreeMap<_, _> = Process::read(self, |machine| {
            Ok(machine.objects.all.iter().filter_map(entry).collect())
        })
        .map_err(failed)?;
        Ok(entries
            .into_iter()
            .map(|(name, kind)| Entry {
                name,
                kind: Ok(kind),
            })
            .collect())
    }
}

impl Store for Process {
    fn list<'a>(&'a self, folders: &'a [String]) -> BoxFuture<'a, Vec<Result<Vec<Entry>>>> {
        future::ready(folders.iter().map(|folder| self.entries(folder)).collect()).boxed()
    }

    fn kind<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Kind>> {
        let kind = || match if_found(self.object(path))? {
            Some(bytes) => Ok(Kind::File(Stamp::of_size(bytes.len() as u64))),
            None if self
                .entries(&format!("{}/", path.trim_end_matches('/')))?
                .is_empty() =>
            {
                Err(Error::not_found(path))
            }
            None => Ok(Kind::Folder),
        };
        future::ready(kind()).boxed()
    }

    fn open<'a>(&'a self, path: &'a str, _: Stamp) -> BoxFuture<'a, Result<Box<dyn OpenFile>>> {
        future::ready(self.object(path).map(|bytes| Box::new(Object(bytes)) as _)).boxed()
    }

    fn read<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Bytes>> {
        future::ready(self.object(path)).boxed()
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        self.create(path, bytes, true)
            .map(|outcome| outcome.map(drop))
            .boxed()
    }

    fn put_if_absent<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<bool>> {
        self.create(path, bytes, false).boxed()
    }

    fn put_staged<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<()>> {
        let put = self.step(move |machine, fate| {
            let written = match fate {
                Fate::Done => bytes.len(),
                _ => machine.rng.usize(..=bytes.len()),
            };
            machine.objects.set(path, Some(bytes.slice(..written)));
            machine.objects.unsynced.insert(path.to_owned());
            Ok(())
        });
        put.map(|outcome| outcome.map_err(failed)).boxed()
    }

    /// As on S3, it copies and then removes. A copy is one step, as `docs/internals/commits.md` assumes.
    fn rename<'a>(&'a self, moves: &'a [(String, String)]) -> BoxFuture<'a, Result<()>> {
        let each = async move {
            for (from, to) in moves {
                let copy = self.step(|machine, fate| {
                    if let Some(bytes) = machine.objects.all.get(from).cloned()
                        && (fate == Fate::Done || machine.rng.bool())
                    {
                        machine.objects.set(to, Some(bytes));
                    }
                    Ok(())
                });
                copy.await.map_err(failed)?;
                self.remove(std::slice::from_ref(from), BUCKET).await?;
            }
            Ok(())
        };
        each.boxed()
    }

    fn remove<'a>(&'a self, paths: &'a [String], _: &'a str) -> BoxFuture<'a, Result<()>> {
        let each = async move {
            for path in paths {
                let remove = self.step(|machine, fate| {
                    if fate == Fate::Done || machine.rng.bool() {
                        machine.objects.set(path, None);
                    }
                    Ok(())
                });
                remove.await.map_err(failed)?;
            }
            Ok(())
        };
        each.boxed()
    }

    fn sync<'a>(&'a self, paths: &'a [String]) -> BoxFuture<'a, Result<()>> {
        let sync = self.step(move |machine, fate| {
            for folder in paths {
                if fate == Fate::Done && machine.syncs(folder) {
                    machine
                        .objects
                        .unsynced
                        .retain(|path| !path.starts_with(folder));
                }
            }
            Ok(())
        });
        sync.map(|outcome| outcome.map_err(failed)).boxed()
    }
}

struct Object(Bytes);

impl OpenFile for Object {
    fn is_as_listed(&self) -> bool {
        true
    }

    fn read<'a>(&'a self, ranges: &'a [Range<u64>]) -> BoxFuture<'a, Result<Vec<Bytes>>> {
        future::ok(
            ranges
                .iter()
                .map(|range| self.0.slice(range.start as usize..range.end as usize))
                .collect(),
        )
        .boxed()
    }
}

fn failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

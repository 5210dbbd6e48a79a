//! The files that a source's location names just now.

use std::sync::Arc;

use lakehead_connector::{Error, ReadContext, Result};
use lakehead_formats::{Format, Naming, RecordFormat};
use lakehead_store::{Access, Entry, Glob, Kind, Stamp, Store, if_found, is_hidden, is_url};
use lakehead_table::foreign::{check_above, check_folder};
use lakehead_table::hive::Segment;

use crate::rotation;

/// Links can make a folder hold itself.
const MAX_DEPTH: usize = 32;

/// The folders beside a log in which it is looked for, once it has been moved.
const ARCHIVES: [&str; 5] = ["archive", "archived", "backup", "old", "rotated"];

pub(crate) struct Location {
    pub(crate) folder: String,
    scope: Scope,
    chosen: Option<RecordFormat>,
    store: Arc<dyn Store>,
}

enum Scope {
    Everything,
    /// One file, and its rotations.
    Log(String),
    Matching(Glob, String),
}

#[derive(Clone, Debug)]
pub(crate) struct Listed {
    /// Below the location's folder.
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
    pub(crate) format: RecordFormat,
    /// If it is not, it is read only if it proves to be a file that was, under another name.
    pub(crate) is_wanted: bool,
    /// The path of its open handle, if it has been moved out of sight.
    pub(crate) held: Option<String>,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// In the order of their paths.
    pub(crate) files: Vec<Listed>,
    /// Those whose names say that they are something else.
    pub(crate) skipped: Vec<String>,
}

impl Location {
    pub(crate) async fn find(
        location: &str,
        chosen: Option<RecordFormat>,
        access: &Access,
        cx: &ReadContext,
    ) -> Result<Self> {
        let path = lakehead_store::absolute(location)?;
        let store = access.store(&path, cx)?;
        let kind = if_found(store.kind(&path).await)?;
        let (folder, scope) = match (kind, Glob::split(location), path.rsplit_once('/')) {
            (None, Some((folder, pattern)), _) => (
                lakehead_store::absolute(folder)?,
                Scope::Matching(Glob::new(pattern)?, pattern.to_owned()),
            ),
            (Some(Kind::File(_)) | None, _, Some((folder, name))) if !name.is_empty() => {
                (folder.to_owned(), Scope::Log(name.to_owned()))
            }
            _ => (path.clone(), Scope::Everything),
        };
        let resolved = (!is_url(&folder)).then(|| {
            std::fs::canonicalize(&folder)
                .ok()?
                .into_os_string()
                .into_string()
                .ok()
        });
        let folder = format!(
            "{}/",
            resolved.flatten().unwrap_or(folder).trim_end_matches('/')
        );
        let found = Self {
            folder,
            scope,
            chosen,
            store,
        };
        // A log may be missing for a moment while it is rotated.
        let is_there = |listing: Listing| {
            matches!(found.scope, Scope::Matching(..))
                || listing.files.iter().any(|file| file.is_wanted)
        };
        if kind.is_none() && !if_found(found.list().await)?.is_some_and(is_there) {
            return Err(Error::not_found(format!(
                "{path} does not exist. Check the path."
            )));
        }
        Ok(found)
    }

    pub(crate) fn name(&self) -> String {
        match &self.scope {
            Scope::Everything => self.folder.clone(),
            Scope::Log(rest) | Scope::Matching(_, rest) => format!("{}{rest}", self.folder),
        }
    }

    pub(crate) async fn list(&self) -> Result<Listing> {
        let (mut listing, mut folders) = (Listing::default(), vec![self.folder.clone()]);
        for depth in 0..MAX_DEPTH {
            let level = std::mem::take(&mut folders);
            for (folder, entries) in level.iter().zip(self.store.list(&level).await) {
                let entries = if depth == 0 {
                    entries?
                } else {
                    if_found(entries)?.unwrap_or_default()
                };
                if !matches!(self.scope, Scope::Log(_)) {
                    check_folder(self.store.as_ref(), folder, &entries).await?;
                    if depth == 0 {
                        check_above(self.store.as_ref(), folder).await?;
                    }
                }
                for Entry { name, kind } in entries {
                    let path = format!("{}{name}", &folder[self.folder.len()..]);
                    match kind {
                        Ok(Kind::Folder) if self.enters(&path, &name) => {
                            folders.push(format!("{folder}{name}/"))
                        }
                        Ok(Kind::File(stamp)) => self.sort(path, &name, stamp, &mut listing)?,
                        _ => {}
                    }
                }
            }
            if folders.is_empty() {
                listing.files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
                return Ok(listing);
            }
        }
        Err(Error::invalid(format!(
            "{} is over {MAX_DEPTH} folders deep. Look for a link that leads in a circle.",
            folders[0]
        )))
    }

    fn enters(&self, path: &str, name: &str) -> bool {
        let is_shown = !is_hidden(name) || !name.starts_with('.') && Segment::parse(name).is_some();
        match &self.scope {
            Scope::Everything => is_shown,
            Scope::Log(_) => ARCHIVES.contains(&path),
            Scope::Matching(glob, _) => is_shown && glob.after(path).is_alive(),
        }
    }

    fn sort(&self, path: String, name: &str, stamp: Stamp, listing: &mut Listing) -> Result<()> {
        let (mut is_wanted, is_picked, name) = match &self.scope {
            Scope::Log(log) if name.contains(log.split('.').next().unwrap_or(log)) => (
                path == *log || rotation::follows(&path, log),
                true,
                log.as_str(),
            ),
            Scope::Log(_) => return Ok(()),
            _ if is_hidden(name) => return Ok(()),
            Scope::Everything => (true, false, name),
            Scope::Matching(glob, _) => {
                let is_matched = |name: &str| glob.after(name).is_complete();
                (
                    is_matched(&path) || is_matched(rotation::original(&path)),
                    glob.picks(rotation::original(name)),
                    name,
                )
            }
        };
        let named = match Naming::of(rotation::original(name)) {
            Naming::Says(Format::Json) => Some(RecordFormat::Json),
            Naming::Says(Format::Csv) => Some(RecordFormat::Csv),
            Naming::Says(Format::Avro) => Some(RecordFormat::Avro),
            Naming::Says(binary) if is_wanted => {
                return Err(Error::unsupported(format!(
                    "{}{path} is {binary}, and ingest reads JSON lines, CSV, text and Avro. Load it with \
                     INSERT INTO or COPY, or name only the other files with a glob.",
                    self.folder
                )));
            }
            // It may be a rotation, such as `a.csv.old`.
            Naming::Doubtful | Naming::Unknown if !is_picked => {
                listing
                    .skipped
                    .extend(std::mem::take(&mut is_wanted).then(|| path.clone()));
                let is_csv = name
                    .split('.')
                    .any(|part| Format::named(part) == Some(Format::Csv));
                is_csv.then_some(RecordFormat::Csv)
            }
            Naming::Says(_) | Naming::Other if !is_picked => {
                listing.skipped.extend(is_wanted.then_some(path));
                return Ok(());
            }
            _ => None,
        };
        match (self.chosen, named) {
            (Some(chosen), Some(named))
                if chosen != named && chosen != RecordFormat::Text && !is_picked =>
            {
                listing.skipped.extend(is_wanted.then_some(path))
            }
            (chosen, named) => listing.files.push(Listed {
                path,
                stamp,
                format: chosen.or(named).unwrap_or(RecordFormat::Json),
                is_wanted,
                held: None,
            }),
        }
        Ok(())
    }
}

/// The partition columns that the folders of a path name, each with its value.
pub(crate) fn keys_of(path: &str) -> Vec<(String, Option<String>)> {
    let segments = folder_of(path).split('/').filter_map(Segment::parse);
    segments
        .map(|segment| {
            (
                segment.key.clone(),
                segment
                    .value(&arrow::datatypes::DataType::Utf8)
                    .filter(|value| !value.is_empty())
                    .map(str::to_owned),
            )
        })
        .collect()
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

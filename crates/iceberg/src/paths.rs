//! Where the files lie that the metadata names. It spells their paths in full, as they were when it was written.

use std::ops::Range;

use bytes::Bytes;
use lakehead_connector::{Error, Result};
use lakehead_store::{Stamp, absolute, canonical, from_hadoop, is_url};
use lakehead_table::{DataFile, TableLocation};

use crate::error::{if_gone, unreadable};
use crate::locate::FOLDER;
use crate::metadata::TableMetadata;
use crate::properties::METADATA_PATH;

#[derive(Clone)]
pub(crate) struct Paths {
    pub(crate) location: TableLocation,
    /// The folder in which the table was written, and the one in which all that now lies.
    moved: Option<(String, String)>,
    /// The first as the metadata spells it.
    spelled: String,
}

impl Paths {
    /// Those of the table whose metadata `file` this is. The table lies around that file, if it did when that was written.
    pub(crate) fn new(location: &TableLocation, table: &TableMetadata, file: &str) -> Self {
        let (recorded, folder) = (
            as_folder(&table.location),
            &file[..file.rfind('/').map_or(0, |slash| slash + 1)],
        );
        let below = match table.properties.get(METADATA_PATH) {
            Some(path) => as_folder(path).strip_prefix(&recorded).map(str::to_owned),
            None => Some(format!("{FOLDER}/")),
        };
        let root = below
            .and_then(|below| folder.strip_suffix(&below))
            .filter(|root| root.ends_with('/') && location.keeper.is_none());
        Self {
            location: location.clone(),
            moved: root.map(|root| (recorded, root.to_owned())),
            spelled: table.location.trim_end_matches('/').to_owned(),
        }
    }

    /// Whether the metadata has the table in the folder that it was opened at.
    pub(crate) fn is_at_home(&self) -> bool {
        absolute(&as_folder(&self.spelled)).is_ok_and(|folder| folder == self.location.root)
    }

    /// New files are spelled like the old, so that all stay below one folder.
    pub(crate) fn warn_if_moved(&self) {
        if let Some((from, to)) = self
            .moved
            .as_ref()
            .filter(|(from, to)| canonical(from) != canonical(to))
        {
            self.location.cx.warn(format!("{to} was made at {from}, where other engines will look for its files. For them, COPY it to a new table."));
        }
    }

    /// How the metadata is to spell a path.
    pub(crate) fn spell(&self, path: &str) -> String {
        let below = path.strip_prefix(&self.location.root);
        below.map_or_else(
            || path.to_owned(),
            |below| format!("{}/{below}", self.spelled),
        )
    }

    /// How it spells that of a file, or is to.
    pub(crate) fn spelling_of(&self, file: &DataFile) -> String {
        file.spelling
            .clone()
            .unwrap_or_else(|| self.spell(&file.path))
    }

    pub(crate) fn resolve(&self, spelling: &str) -> Result<String> {
        let (path, root) = (from_hadoop(spelling), &self.location.root);
        match self.moved.as_ref().and_then(|(from, to)| Some((to, path.strip_prefix(from)?))) {
            Some((to, below)) => Ok(format!("{to}{}", below.trim_start_matches('/'))),
            None if is_url(&path) || path.starts_with('/') && !is_url(root) => absolute(&path),
            None => Err(Error::invalid(format!("the table {root} names {spelling}, which is neither in its folder nor in a store that it can reach."))
                .with_hint("Read the table where it was written.")),
        }
    }

    /// The whole of the file at a path that was resolved.
    pub(crate) async fn read(&self, path: &str) -> Result<Bytes> {
        let store = self.location.files.access.store(path, &self.location.cx)?;
        let root = &self.location.root;
        store
            .read(path)
            .await
            .map_err(|error| match path.starts_with(root) {
                true => if_gone(error, path),
                // Its path does not tell whose it is.
                false => if_gone(error, path).at(root),
            })
    }

    /// A part of one that has `size` bytes.
    pub(crate) async fn read_part(&self, path: &str, size: u64, part: Range<u64>) -> Result<Bytes> {
        if part.end > size {
            return Err(unreadable("the manifest names bytes past its end").in_file(path));
        }
        let store = self.location.files.access.store(path, &self.location.cx)?;
        let read = async {
            store
                .open(path, Stamp::of_size(size))
                .await?
                .read(&[part])
                .await
        };
        Ok(read
            .await
            .map_err(|error| if_gone(error, path))?
            .pop()
            .unwrap_or_default())
    }
}

fn as_folder(path: &str) -> String {
    format!("{}/", from_hadoop(path).trim_end_matches('/'))
}
